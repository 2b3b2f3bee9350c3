"""Reading new training rows under a trained model's `TableSchema`.

The columns keep their order, kinds and category indices, so the weights and the signatures stay
valid. New categories are appended, and the ranges are those of the new rows.
"""

from dataclasses import replace

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.column_names import format_list
from nice_tf.data.columns import Column
from nice_tf.data.schema import TableSchema
from nice_tf.data.source import TableSource
from nice_tf.tabular.frame_codec import match_source_columns
from nice_tf.tabular.schema_builder import TableSchemaBuilder


def _make_mismatch_error(problem: str) -> InputError:
    return InputError(
        f"The model of {format_option('init_from')} {problem}. To change its columns, train a "
        "new model."
    )


class TableSchemaExtender(TableSchemaBuilder):
    """A `TableSchemaBuilder` for new rows with the columns of `base`. It ignores any others.

    Raises:
        InputError: If `source` lacks one of those columns, or `options` contradict `base`.
    """

    def __init__(self, source: TableSource, options: TrainOptions, base: TableSchema) -> None:
        self._base = base
        super().__init__(source, options)

    def _create_columns(self, kinds: dict[str, str]) -> list[Column]:
        base, source = self._base, self._source
        columns = dict(zip(match_source_columns(base, source), base.columns, strict=True))
        for name, column in columns.items():
            if name not in self._names and name not in source.index_names:
                raise _make_mismatch_error(f"needs the column {name!r}")
            if kinds.get(name, column.kind) != column.kind:
                raise _make_mismatch_error(f"has {format_option('kind', {name: column.kind})}")
        for name in self._condition_names:
            if name not in columns or columns[name].name not in base.condition_names:
                raise _make_mismatch_error(f"has no {format_option('condition', name)}")
        if extra := [name for name in self._names if name not in [*columns, *base.header]]:
            source.notes.append(f"Ignored columns that the model lacks: {format_list(extra)}.")
        self._names = list(columns)
        sample = self._read_sample()
        return [
            column.extend(sample[name], self._contexts[name]) for name, column in columns.items()
        ]

    def list_notes(self) -> list[str]:
        return super().list_notes() + [
            f"Column {old.name!r} has new categories: {format_list(added, 6)}."
            for new, old in zip(self._columns, self._base.columns, strict=True)
            if (added := new.categories[len(old.categories) :])
        ]

    def _get_current_schema(self) -> TableSchema:
        pairs = zip(self._columns, self._base.columns, strict=True)
        return replace(self._base, columns=tuple(new.finalize_extension(old) for new, old in pairs))
