"""The queries on arrays, DataFrames and files, which `Flow` and `Client` have in common."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import INPAINTING_METHODS, ReadOptions, validate_choice, validate_range
from nice_tf.core.row_seeds import list_row_seeds
from nice_tf.data.schema import Batch, Schema
from nice_tf.data.source import Given, InputChunk, Source, TableSource, iter_chunk_slices
from nice_tf.frontend.adapters import ADAPTERS
from nice_tf.images.masks import resolve_mask
from nice_tf.images.pixels import validate_pixels
from nice_tf.queries.predictor import Predictor
from nice_tf.tabular.frame_codec import TableReader
from nice_tf.tabular.imputed_frames import ImputeOptions, iter_imputed_frames
from nice_tf.tabular.inputs import reject_given
from nice_tf.tabular.predicted_frames import iter_predicted_frames
from nice_tf.tabular.score_frames import iter_score_frames


def convert_given(given: Given) -> dict[str, Any]:
    """Return `given` as a dict. It may also be a DataFrame, or one row as a Series."""
    return {
        str(name): value.to_numpy(object) if isinstance(value, pd.Series) else value
        for name, value in (() if given is None else given.items())
    }


def _join_frames(frames: Iterable[pd.DataFrame], data: Any) -> pd.DataFrame:
    """Concatenate results, under the index of `data` if it is a DataFrame."""
    joined = pd.concat(frames, ignore_index=True)
    return joined.set_axis(data.index) if isinstance(data, pd.DataFrame) else joined


class Queries:
    """Reads users' data for a `predictor`, and presents its answers.

    Wherever a method takes data, it takes what `fit` does: an array, a DataFrame, a
    `tf.data.Dataset` or a path. `given` maps each condition's name to one value, or to one for
    each row, as a DataFrame does. Results are NumPy arrays and DataFrames.

    Attributes:
        read_options: How to read files that are ambiguous, as in their decimal separator.
        notes: What reading the latest data skipped or assumed.
    """

    def __init__(
        self,
        schema: Schema,
        predictor: Predictor,
        score_names: Sequence[str],
        read_options: ReadOptions,
    ) -> None:
        self.schema, self.predictor, self.read_options = schema, predictor, read_options
        self.notes: list[str] = []
        self._score_names, self._adapter = score_names, ADAPTERS[schema.kind]

    def _require_feature(self, name: str, label: str | None = None) -> Any:
        """Return the schema, unless its adapter refuses `name`. The error calls that `label`."""
        if reason := self._adapter.refusals.get(name):
            raise InputError(reason.format(label or name))
        return self.schema

    def open_input(self, data: Any, *, find_splits: bool = False) -> Source:
        """Open `data` for this model, and collect its notes in `notes`."""
        source = self._adapter.open_input(
            self.schema, data, self.read_options, find_splits=find_splits
        )
        self.notes = source.notes
        return source

    def _iter_chunks(
        self, source: Source, given: Given, validation: str | None = "range"
    ) -> Iterator[InputChunk]:
        row_count = 0
        for chunk in self._adapter.iter_input_chunks(
            self.schema, source, self.read_options, convert_given(given), validation=validation
        ):
            row_count += len(chunk.batch.x)
            yield chunk
        if not row_count:
            raise InputError(f"{source.name} has no rows.")

    def log_prob(self, x: Any, *, given: Given = None) -> np.ndarray:
        """Return each row's log-density in nats, without noise. An unseen category gives -inf."""
        chunks = self._iter_chunks(self.open_input(x), given)
        return np.concatenate([self.predictor.log_prob(*chunk.batch) for chunk in chunks])

    def _compute_scores(self, batch: Batch) -> pd.DataFrame:
        scores = self.predictor.score(*batch)
        return pd.DataFrame({name: getattr(scores, name) for name in self._score_names})

    def iter_scores(
        self, x: Any, *, given: Given = None, explain: bool = False, keep: str | Sequence[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """Yield the result of `score` in parts. `x` may also be the result of `open_input`."""
        source = x if isinstance(x, Source) else self.open_input(x)
        keep = [keep] if isinstance(keep, str) else list(map(str, keep))
        if not explain and not keep:
            for batch, file_names in self._iter_chunks(source, given):
                scores = self._compute_scores(batch)
                if file_names:
                    scores.insert(0, "file", file_names)
                yield scores
            return
        option_name = "explain" if explain else "keep"
        schema = self._require_feature(option_name, format_option(option_name))
        assert isinstance(source, TableSource)
        reject_given(convert_given(given))
        reader = TableReader(schema, source, self.read_options)
        explainer = self.predictor if explain else None
        yield from iter_score_frames(self._compute_scores, reader, keep=keep, explainer=explainer)

    def score(
        self, x: Any, *, given: Given = None, explain: bool = False, keep: str | Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return `log_prob`, `quantile` and `anomaly_score` for each row.

        A table also gets `valid` and `estimated`, and a directory of images gets `file`.

        Args:
            x: Images or a table.
            given: The label of a conditional model of images.
            explain: For a table, add three columns of text: the most unusual cell's `top_column`,
                its `observed_value`, and the `expected_value` given the rest of the row.
            keep: The columns of a table to copy to the front of the result, such as an ID.
        """
        return _join_frames(self.iter_scores(x, given=given, explain=explain, keep=keep), x)

    def explain(self, x: Any) -> pd.DataFrame:
        """Return how unusual each modeled cell of a table is, given the rest of its row.

        Returns:
            `[row_count, event_size]` scores in nats, under the columns' names. A missing value
            has 0, and an impossible value or an unseen category has at least 10,000.
        """
        names = [column.name for column in self._require_feature("explain").modeled_columns]
        chunks = self._iter_chunks(self.open_input(x), None)
        frames = (pd.DataFrame(self.predictor.explain(*c.batch), columns=names) for c in chunks)
        return _join_frames(frames, x)

    def predict(self, frame: Any, target: str, interval: float | None = None) -> pd.DataFrame:
        """Return the conditional mean, on the column's grid, or likeliest category of `target`.

        Args:
            frame: A table, which may have missing values. Any column `target` is ignored.
            target: The name of any column of the model.
            interval: Add `TARGET_low` and `TARGET_high` with this coverage, such as 0.9.
        """
        schema, source = self._require_feature("predict"), self.open_table(frame)
        frames = iter_predicted_frames(
            self.predictor, schema, source, self.read_options, target, interval
        )
        return _join_frames(frames, frame)

    def _iter_sample_arrays(
        self, count: int, seed: int, temperature: float, given: Given
    ) -> Iterator[np.ndarray]:
        validate_range("count", count, 1, limits.MAX_SAMPLE_COUNT)
        validate_range("seed", seed, 0, limits.MAX_SEED)
        validate_range("temperature", temperature, 0.0, limits.MAX_TEMPERATURE)
        given = convert_given(given)
        given_count = count if any(np.size(value) > 1 for value in given.values()) else 1
        condition, partial_rows = self._adapter.parse_sample_given(self.schema, given, given_count)
        for rows in iter_chunk_slices(count, self.schema.event_size, 2**21):
            indices = np.arange(rows.start, rows.stop) % given_count
            seeds = list_row_seeds(seed, len(indices), rows.start)
            if partial_rows is None:
                temperatures = np.full(len(indices), temperature)
                x = self.predictor.sample_tempered(seeds, temperatures, condition[indices])
            else:
                batch = partial_rows[indices], condition[indices]
                x = self.predictor.sample_imputations(*batch, seeds, 1, temperature)[:, 0]
            if np.isnan(x).any():
                raise InputError(
                    f"Samples overflow at {format_option('temperature', temperature)}. Lower it."
                )
            yield x

    def iter_samples(
        self, count: int, seed: int = 0, *, temperature: float = 1.0, given: Given = None
    ) -> Iterator[Any]:
        """Yield the result of `sample` in parts, for more than fits in memory."""
        arrays = self._iter_sample_arrays(count, seed, temperature, given)
        return (self._adapter.format_output(self.schema, x) for x in arrays)

    def sample(
        self,
        count: int | None = None,
        seed: int = 0,
        *,
        temperature: float = 1.0,
        given: Given = None,
    ) -> Any:
        """Draw images or rows, rounded and clipped to values that the data could hold.

        Args:
            count: The number of samples. By default, one for each row of `given`, or else 1.
            seed: Row `i` has the `sample` signature's seed `seed + i * 2**32`.
            temperature: Multiplies the latents. Below 1 gives more typical samples.
            given: The model's conditions, and for a table any other columns to fix.

        Returns:
            A DataFrame for a table with named columns, and otherwise `[count, *shape]`.
        """
        if count is None:
            count = max(map(np.size, convert_given(given).values()), default=1)
        validate_range("count", count, 1, limits.MAX_SAMPLE_COUNT)
        if 8 * count * int(np.prod(self.schema.shape)) > limits.MAX_SAMPLE_BYTES_IN_MEMORY:
            raise InputError(
                f"count={count:,} would take over {limits.MAX_SAMPLE_BYTES_IN_MEMORY >> 30} GiB. "
                "Use iter_samples."
            )
        x = np.concatenate(list(self._iter_sample_arrays(count, seed, temperature, given)))
        samples = self._adapter.format_output(self.schema, x)
        is_frame = isinstance(samples, pd.DataFrame)
        if isinstance(given, pd.DataFrame) and len(given) == count and is_frame:
            return samples.set_axis(given.index)
        return samples

    def inpaint(
        self, x: Any, mask: Any, *, seed: int = 0, method: str = "latent", given: Given = None
    ) -> np.ndarray:
        """Fill the masked pixels of images. The others come back unchanged.

        Args:
            x: Images, whose masked pixels are never read.
            mask: A mask's name, a file, or an array with 1 for the pixels to fill.
            seed: For the noise, and for a random mask.
            method: `latent`, or `paper` for the paper's noisy gradient ascent.
            given: The label of a conditional model.
        """
        schema = self._require_feature("inpaint")
        validate_range("seed", seed, 0, limits.MAX_SEED)
        validate_choice("method", method, INPAINTING_METHODS)
        chunks = self._iter_chunks(self.open_input(x), given, validation=None)
        pixels, condition = Batch.concatenate([chunk.batch for chunk in chunks])
        mask = resolve_mask(mask, pixels.shape, seed)
        validate_pixels(schema, np.where(mask, 0, pixels), "The data")
        seeds = list_row_seeds(seed, len(pixels))
        return self.predictor.inpaint(pixels, mask, condition, seeds, method=method)

    def open_table(self, data: Any) -> TableSource:
        """Open `data` for `iter_imputed`."""
        self._require_feature("impute")
        return cast(TableSource, self.open_input(data))

    def iter_imputed(
        self, source: TableSource, options: ImputeOptions, *, escape_formulas: bool = False
    ) -> Iterator[pd.DataFrame]:
        """Yield the result of `impute` in parts, for data larger than memory."""
        reader = TableReader(self._require_feature("impute"), source, self.read_options)
        return iter_imputed_frames(self.predictor, reader, options, escape_formulas=escape_formulas)

    def impute(
        self, frame: Any, *, interval: float | None = None, draws: int | None = None, seed: int = 0
    ) -> Any:
        """Return a copy with the conditional mean, or likeliest category, in each missing cell.

        Args:
            frame: A table.
            interval: Add the columns `NAME_low` and `NAME_high` with this coverage, such as 0.9.
            draws: Instead of the mean, repeat each row this many times with random values, and
                count them in the column `draw`.
            seed: For the draws.
        """
        options = ImputeOptions(interval, draws, seed)
        filled = pd.concat(self.iter_imputed(self.open_table(frame), options), ignore_index=True)
        if isinstance(frame, pd.DataFrame):
            columns = [*frame.columns, *filled.columns[frame.shape[1] :]]
            return filled.set_axis(frame.index.repeat(draws or 1)).set_axis(columns, axis=1)
        is_plain_array = isinstance(frame, np.ndarray) and not options.draw_count
        return filled.to_numpy() if is_plain_array else filled
