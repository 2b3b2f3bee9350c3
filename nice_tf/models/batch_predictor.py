"""Running a model on NumPy arrays of any length, in compiled passes of bounded size."""

import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.core.runtime import ALIGNMENT
from nice_tf.data.source import iter_chunk_slices
from nice_tf.models.flow_model import FlowModel
from nice_tf.queries.declarations import Query, list_queries
from nice_tf.queries.predictor import Arrays, Predictor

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


class BatchPredictor(Predictor):
    """Calls the methods of `model`, each traced on first use."""

    def __init__(self, model: FlowModel) -> None:
        self.model, self.query_names = model, {query.name for query in list_queries(model)}
        self._functions: dict[Hashable, Any] = {}
        self._tracing_lock = threading.Lock()

    def run_in_passes(
        self,
        key: Hashable,
        function: Callable[..., Any],
        arrays: Sequence[np.ndarray],
        dtypes: Sequence[Any],
        activation_count: int | None = None,
    ) -> Any:
        """Call `function` on `arrays`, cast to the NumPy `dtypes`. Each `key` is traced once.

        `activation_count` is the most that a row holds at a time; by default the whole model's.
        """
        pairs = list(zip(arrays, dtypes, strict=True))
        with self._tracing_lock:
            if key not in self._functions:
                specs = [tf.TensorSpec([None, *a.shape[1:]], dtype) for a, dtype in pairs]
                traced = tf.function(function, specs, autograph=False)
                self._functions[key] = traced.get_concrete_function()

        def run_pass(rows: slice) -> Any:
            return self._functions[key](
                *(tf.constant(np.asarray(array[rows], dtype)) for array, dtype in pairs)
            )

        max_row_count = _MAX_ACTIVATIONS_PER_PASS // (
            activation_count or self.model.cost.activation_count
        )
        passes = split_into_passes(len(arrays[0]), min(max(max_row_count, 1), _MAX_ROWS_PER_PASS))
        if len(passes) == 1:
            results = [run_pass(passes[0])]
        else:  # One pass is a sequence of small operations, which leaves cores idle.
            with ThreadPoolExecutor(2) as pool:
                results = list(pool.map(run_pass, passes))
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *results)

    def _compute_outputs(self, query: Query, inputs: Arrays, options: Mapping[str, Any]) -> Arrays:
        options = {**query.options, **options}
        if "allow_missing" in options:  # That graph takes seconds to build, so it waits for a need.
            options["allow_missing"] = self.model.has_missing_values(inputs["x"])
        result = self.run_in_passes(
            (query.name, *options.items()),
            partial(getattr(self.model, query.name), **options),
            list(inputs.values()),
            [self.model.layout.fields[key].dtype for key in inputs],
            self.model.count_live_activations(query.name),
        )
        return result._asdict() if len(query.outputs) > 1 else {query.outputs[0]: result}
