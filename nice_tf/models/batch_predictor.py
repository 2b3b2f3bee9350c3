"""Running a model on NumPy arrays of any length, in compiled passes of bounded size."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions
from nice_tf.core.runtime import ALIGNMENT
from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.data.source import iter_chunk_slices
from nice_tf.models.flow_model import FlowModel, Loss, Scores

_MAX_ACTIVATIONS_PER_PASS = 2**24
_MAX_ROWS_PER_PASS = 16_384
_MIN_FRACTION_FOR_TWO_THREADS = 0.125
"""Of a full pass. Less work than this gains nothing from a second thread."""


def split_into_passes(row_count: int, max_row_count: int) -> list[slice]:
    """Return slices of about equal length, in pairs so that two threads finish together."""
    max_row_count = max_row_count // ALIGNMENT * ALIGNMENT or max_row_count
    is_large = row_count > _MIN_FRACTION_FOR_TWO_THREADS * max_row_count
    pair_count = math.ceil(row_count / max_row_count / 2) if is_large else 0
    size = math.ceil(row_count / max(1, 2 * pair_count) / ALIGNMENT) * ALIGNMENT
    return list(iter_chunk_slices(row_count, 1, min(size, max_row_count))) or [slice(0)]


class BatchPredictor:
    """Each method is the `FlowModel` method of that name on NumPy arrays, traced on first use."""

    def __init__(self, model: FlowModel) -> None:
        self.model = model
        self._functions: dict[Any, Any] = {}

    def _run(
        self,
        method: Callable[..., Any],
        inputs: Sequence[tuple[Any, tf.DType]],
        /,
        **constants: Any,
    ) -> Any:
        """Call `method` on `(array, dtype)` inputs. It is traced once for each `constants`."""
        arrays = [np.asarray(array) for array, _ in inputs]
        dtypes = [dtype for _, dtype in inputs]
        key = (method.__name__, *constants.items())
        if key not in self._functions:
            specs = [
                tf.TensorSpec([None, *array.shape[1:]], dtype)
                for array, dtype in zip(arrays, dtypes, strict=True)
            ]
            function = tf.function(partial(method, **constants), specs, autograph=False)
            self._functions[key] = function.get_concrete_function()

        def run_pass(rows: slice) -> Any:
            pairs = zip(arrays, dtypes, strict=True)
            return self._functions[key](
                *(tf.constant(np.asarray(a[rows], dtype.as_numpy_dtype)) for a, dtype in pairs)
            )

        max_row_count = _MAX_ACTIVATIONS_PER_PASS // self.model.cost.activation_count
        passes = split_into_passes(len(arrays[0]), min(max(max_row_count, 1), _MAX_ROWS_PER_PASS))
        if len(passes) == 1:
            results = [run_pass(passes[0])]
        else:  # One pass is a sequence of small operations, which leaves cores idle.
            with ThreadPoolExecutor(2) as pool:
                results = list(pool.map(run_pass, passes))
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *results)

    def _pair_rows(self, x: np.ndarray, condition: np.ndarray) -> list[tuple[Any, tf.DType]]:
        return [(x, self.model.dtype), (condition, tf.float64)]

    def _run_scoring(self, method: Callable[..., Any], x: np.ndarray, condition: np.ndarray) -> Any:
        """The graph for missing values takes seconds to build, so it waits until one comes."""
        allow_missing = self.model.has_missing_values(x)
        return self._run(method, self._pair_rows(x, condition), allow_missing=allow_missing)

    def log_prob(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self._run_scoring(self.model.log_prob, x, condition)

    def score(self, x: np.ndarray, condition: np.ndarray) -> Scores:
        return self._run_scoring(self.model.score, x, condition)

    def dequantize(self, x: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self._run(self.model.dequantize, [(x, self.model.dtype), (seeds, tf.int64)])

    def encode(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self._run(self.model.encode, self._pair_rows(x, condition))

    def decode(self, z: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self._run(self.model.decode, [(z, tf.float32), (condition, tf.float64)])

    def sample(
        self, seeds: np.ndarray, temperature: np.ndarray, condition: np.ndarray
    ) -> np.ndarray:
        inputs = [(seeds, tf.int64), (temperature, tf.float32), (condition, tf.float64)]
        return self._run(self.model.sample, inputs)

    def sample_with_conditions(
        self, conditions: np.ndarray, count: int, temperature: float = 1.0
    ) -> np.ndarray:
        """Return `count` samples with fixed seeds, cycling through the rows of `conditions`."""
        condition = conditions[np.arange(count) % len(conditions)]
        return self.sample(make_row_seeds(0, count), np.full(count, temperature), condition)

    def inpaint(
        self,
        x: np.ndarray,
        mask: np.ndarray,
        condition: np.ndarray,
        seeds: np.ndarray,
        method: str = "latent",
    ) -> np.ndarray:
        inputs = [(x, tf.float32), (mask, tf.bool), (condition, tf.float64), (seeds, tf.int64)]
        return self._run(self.model.inpaint, inputs, method=method)

    def impute(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self._run(self.model.impute, self._pair_rows(x, condition))

    def explain(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self._run(self.model.explain, self._pair_rows(x, condition))

    def sample_imputations(
        self,
        x: np.ndarray,
        condition: np.ndarray,
        seeds: np.ndarray,
        draw_count: int,
        temperature: float = 1.0,
    ) -> np.ndarray:
        inputs = self._pair_rows(x, condition)
        inputs += [(seeds, tf.int64), (np.full(len(x), temperature), tf.float32)]
        return self._run(self.model.sample_imputations, inputs, draw_count=draw_count)

    def sample_marginals(
        self, x: np.ndarray, condition: np.ndarray, seeds: np.ndarray, draw_count: int
    ) -> np.ndarray:
        inputs = [*self._pair_rows(x, condition), (seeds, tf.int64)]
        return self._run(self.model.sample_marginals, inputs, draw_count=draw_count)

    def compute_loss(self, batch: Sequence[Any], seeds: np.ndarray) -> Loss:
        """Return the loss in float32 and without activation noise."""

        def compute_loss(seeds: tf.Tensor, *batch: tf.Tensor) -> Loss:
            return self.model.compute_loss(batch, seeds, CallOptions(), None)

        arrays = [np.asarray(part) for part in batch]
        inputs = [(array, tf.as_dtype(array.dtype)) for array in arrays]
        return self._run(compute_loss, [(seeds, tf.int64), *inputs])
