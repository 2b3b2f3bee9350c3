"""What a model of a table does with its rows, whatever its density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf

from nice_tf.core import stateless_random
from nice_tf.data.schema import Batch, TableSchema
from nice_tf.models.conditioning import is_known_value, mark_new_categories
from nice_tf.models.generative_model import GenerativeModel
from nice_tf.models.masked_map import select_rows

NAN = np.float64(np.nan)


def gather_columns(x: tf.Tensor, indices: list[int] | np.ndarray) -> tf.Tensor:
    """Return these indices of the last axis. All of them in order take no operation."""
    if list(indices) == list(range(x.shape[-1])):
        return x
    return tf.gather(x, np.asarray(indices, np.int32), axis=-1)


@dataclass(kw_only=True, eq=False)
class BaseTableModel(GenerativeModel):
    """`x` is float64 `[batch_size, column_count]` cells, including constants and conditions."""

    score_names = ("log_prob", "quantile", "valid", "estimated", "anomaly_score")

    schema: TableSchema

    @cached_property
    def minimums(self) -> np.ndarray:
        return np.array([column.minimum for column in self.schema.columns])

    @cached_property
    def maximums(self) -> np.ndarray:
        return np.array([column.maximum for column in self.schema.columns])

    @cached_property
    def resolutions(self) -> np.ndarray:
        return np.array([column.resolution for column in self.schema.columns])

    def get_unknown_mask(self, x: tf.Tensor) -> tf.Tensor:
        """Return which cells are missing, infinite or of an unseen category."""
        return ~is_known_value(x, self.schema.columns)

    def is_valid(self, x: tf.Tensor) -> tf.Tensor:
        """Return bool `[batch_size]`: whether every cell is either known or missing."""
        return ~tf.reduce_any(self.get_unknown_mask(x) & ~tf.math.is_nan(x), 1)

    def is_incomplete(self, x: tf.Tensor) -> tf.Tensor:
        """Return bool `[batch_size]`: whether a modeled cell is unknown."""
        return tf.reduce_any(self.select_modeled_columns(self.get_unknown_mask(x)), 1)

    def select_modeled_columns(self, x: tf.Tensor) -> tf.Tensor:
        return gather_columns(x, self.schema.modeled_indices)

    def to_event(self, x: tf.Tensor) -> tf.Tensor:
        """Return the distribution's argument. An unknown cell gets its column's minimum."""
        return self.select_modeled_columns(tf.where(self.get_unknown_mask(x), self.minimums, x))

    def from_event(self, values: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return whole rows: the modeled `values`, the conditions and the constants."""
        indices = self.schema.modeled_indices + self.schema.condition_indices
        constant_indices = np.setdiff1d(np.arange(len(self.minimums)), indices)
        constants = tf.tile(self.minimums[None, constant_indices], [tf.shape(values)[0], 1])
        order = np.argsort([*indices, *constant_indices])
        return gather_columns(tf.concat([values, condition, constants], 1), order)

    def dequantize(self, x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        uniform = tf.cast(stateless_random.sample_uniform(seeds, len(self.minimums)), tf.float64)
        return x + (uniform - 0.5) * self.resolutions

    def quantize_samples(self, x: tf.Tensor) -> tf.Tensor:
        resolutions = self.resolutions
        origins = np.array([column.origin for column in self.schema.columns])
        # Dividing by 100 gives the float that "0.07" parses to. Multiplying by 0.01 may not.
        divisors = np.rint(1 / resolutions)
        has_divisor = np.isclose(divisors * resolutions, 1, 1e-12, 0)
        steps = tf.math.rint((x - origins) / resolutions)
        offsets = tf.where(has_divisor, tf.math.divide_no_nan(steps, divisors), steps * resolutions)
        clipped = tf.clip_by_value(origins + offsets, self.minimums, self.maximums)
        return tf.where(tf.math.is_nan(x), NAN, clipped)

    def fill_missing_values(self, x: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """Return `x` with its missing cells, and no others, taken from `rows` and quantized."""
        return tf.where(tf.math.is_nan(x), self.quantize_samples(rows), x)

    def has_missing_values(self, x: np.ndarray) -> bool:
        return bool(np.any(self.get_unknown_mask(tf.constant(x, tf.float64))))

    def mark_unknown_categories(self, batch: Batch) -> Batch:
        return self.schema.to_batch(mark_new_categories(batch.x, self.schema.columns))

    def encode(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        z = self.traced_inverse(self.to_event(x), self.encode_condition(condition))
        return self.mask_invalid_conditions(
            condition, select_rows(~self.is_incomplete(x), z, np.nan)
        )

    def decode(self, z: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        values = self.traced_forward(z, self.encode_condition(condition))
        return self.mask_invalid_conditions(condition, self.from_event(values, condition))
