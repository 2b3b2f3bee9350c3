"""Inferring a `TableSchema` while the training rows are read."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import TrainOptions
from nice_tf.data.column_names import match_column_names
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns import COLUMN_CLASSES, Column, InferenceContext, infer_column_class
from nice_tf.data.row_weights import WEIGHT_KEY
from nice_tf.data.schema import Batch, TableSchema
from nice_tf.data.shuffled_store import WeightedBatch
from nice_tf.data.source import CHUNK_VALUE_COUNT, FrameFactory, TableSource
from nice_tf.tabular.frame_codec import validate_conditions


def _validate_header(source: TableSource) -> None:
    if len(source.header) > limits.MAX_COLUMN_COUNT:
        raise InputError(
            f"{source.name} has over {limits.MAX_COLUMN_COUNT:,} columns, which is the limit."
        )
    if duplicates := [name for name, count in Counter(source.header).items() if count > 1]:
        raise InputError(f"{source.name} has several columns named {duplicates[0]!r}. Rename one.")


def _concatenate_frames(first: pd.DataFrame | None, second: pd.DataFrame) -> pd.DataFrame:
    """Keep the Categoricals whose categories differ between chunks, as in a Parquet file."""
    frame = pd.concat([first, second])
    for name, dtype in second.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and frame[name].dtype != "category":
            frame[name] = frame[name].astype("category")
    return frame


def _sample_rows(
    source: TableSource, column_names: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return a reservoir sample of `source`, and its only chunk if it has just one."""
    rng = np.random.default_rng(0)
    sample_size = CHUNK_VALUE_COUNT // max(1, len(column_names))
    sample, only_chunk, sort_keys = None, None, np.empty(0)
    for index, frame in enumerate(source.iter_chunks()):
        only_chunk = frame if index == 0 else None
        sample = _concatenate_frames(sample, frame[column_names])
        sort_keys = np.concatenate([sort_keys, rng.random(len(frame))])
        selected_rows = np.sort(np.argsort(sort_keys)[:sample_size])
        sample, sort_keys = sample.iloc[selected_rows], sort_keys[selected_rows]
    if sample is None or sample.empty:
        raise InputError(f"{source.name} has no rows of data, or every column is dropped.")
    return sample, only_chunk


class TableSchemaBuilder:
    """Reads a training table twice: a sample to infer the columns, and then every row.

    The constructor makes the first pass, and `iter_batches` the second.

    Args:
        source: The table.
        options: The user's options.
    """

    def __init__(self, source: TableSource, options: TrainOptions) -> None:
        _validate_header(source)
        self._incomplete_row_count = self._empty_row_count = 0
        self._source = source
        self._parser = ColumnParser(source.name, source.separator, options)
        unused_names = [*options.drop, *([options.weight] if options.weight else [])]
        dropped_names = match_column_names(unused_names, source.header, source.name)
        self._names = [name for name in source.header if name not in dropped_names]
        self._condition_names = tuple(dict.fromkeys(self._match_names(options.condition)))
        column_kinds = options.column_kinds
        kinds = dict(zip(self._match_names(list(column_kinds)), column_kinds.values(), strict=True))
        unused_index_names = set(source.index_names) - {*kinds, *self._condition_names}
        self._header = tuple(name for name in source.header if name not in unused_index_names)
        self._names = [name for name in self._names if name not in unused_index_names]
        self._contexts = {name: InferenceContext(self._parser, options) for name in source.header}
        self._kind_notes: list[str] = []
        self._columns = self._create_columns(kinds)

    def _read_sample(self) -> pd.DataFrame:
        sample, self._only_chunk = _sample_rows(self._source, self._names)
        for _, values in sample.items():
            self._parser.validate_scalars(values)
        self._parser.numbers.detect_decimal_separators(sample)
        return sample

    def _create_columns(self, kinds: dict[str, str]) -> list[Column]:
        sample, columns = self._read_sample(), []
        for name in self._names:
            if name in kinds:
                cls = COLUMN_CLASSES[kinds[name]]
            else:
                cls, notes = infer_column_class(
                    sample[name], self._parser, has_named_columns=self._source.has_named_columns
                )
                self._kind_notes += notes
            columns.append(cls.infer(sample[name], self._contexts[name]))
        return columns

    def iter_batches(
        self, iter_chunks: FrameFactory | None = None
    ) -> Iterator[Batch | WeightedBatch]:
        """Yield every row that has a value, of the source or of its split `iter_chunks`."""
        if iter_chunks is None and self._only_chunk is not None:
            chunks = iter([self._only_chunk])
        else:
            chunks = (iter_chunks or self._source.iter_chunks)()
        for chunk in chunks:
            frame = chunk[self._names]
            cells = np.empty(frame.shape)
            for index, name in enumerate(self._names):
                column, context = self._columns[index], self._contexts[name]
                self._columns[index], cells[:, index] = column.update(frame[name], context)
            has_value = ~np.isnan(cells).all(axis=1)
            frame, cells = frame[has_value], cells[has_value]
            self._empty_row_count += int(np.sum(~has_value))
            self._incomplete_row_count += int(np.isnan(cells).any(axis=1).sum())
            schema = self._get_current_schema()
            validate_conditions(schema, frame, cells, self._parser)
            batch = schema.to_batch(cells)
            if WEIGHT_KEY in chunk:
                yield WeightedBatch(*batch, chunk[WEIGHT_KEY].to_numpy()[has_value])
            else:
                yield batch

    def list_notes(self) -> list[str]:
        """Return messages on what was assumed or skipped, once `iter_batches` is exhausted."""
        notes = list(self._kind_notes)
        for name, column in zip(self._names, self._columns, strict=True):
            notes += column.list_notes(self._contexts[name])
        if self._empty_row_count:
            notes.append(f"Skipped {self._empty_row_count:,} rows in which every value is missing.")
        if self._incomplete_row_count:
            notes.append(
                f"{self._incomplete_row_count:,} rows have missing values; they are not dropped."
            )
        return notes

    def build_schema(self) -> TableSchema:
        """Return the schema, once `iter_batches` is exhausted.

        Raises:
            InputError: If a column has no value, or no column is left to model.
        """
        schema = self._get_current_schema()
        for column in schema.columns:
            if column.minimum > column.maximum:
                raise InputError(
                    f"Column {column.name!r} is empty in every row. "
                    f"Exclude it with {format_option('drop', column.name)}."
                )
        if not schema.event_size:
            raise InputError(
                f"Every column of {self._source.name} is constant or a condition, so there is "
                "nothing to model."
            )
        return schema

    def _match_names(self, names: Sequence[str]) -> list[str]:
        return match_column_names(names, self._names, self._source.name)

    def _get_current_schema(self) -> TableSchema:
        has_text = any(column.is_text for column in self._columns)
        return TableSchema(
            columns=tuple(self._columns),
            header=self._header,
            condition_names=self._condition_names,
            has_named_columns=self._source.has_named_columns or has_text,
        )
