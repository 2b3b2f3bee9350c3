"""The queries on NumPy arrays, whether the model is in this process or behind a server."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from nice_tf.core.errors import InputError
from nice_tf.core.row_seeds import list_row_seeds
from nice_tf.queries.declarations import QUERIES, Query

type Arrays = dict[str, np.ndarray]


class Predictor(ABC):
    """Has a method for each declared query, which takes arrays of any length and the options.

    It returns the output, or an object with an attribute for each of several outputs.

    Attributes:
        query_names: The queries that the model supports.
    """

    query_names: Collection[str]

    @abstractmethod
    def _compute_outputs(self, query: Query, inputs: Arrays, options: Mapping[str, Any]) -> Arrays:
        """Return the outputs by key, for all `inputs` by key and the caller's `options`."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in QUERIES:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return partial(self._run_query, QUERIES[name])

    def _run_query(self, query: Query, *arrays: Any, **options: Any) -> Any:
        if query.name not in self.query_names:
            raise InputError(
                f"This model has no query {query.name!r}. If an earlier release trained it, train "
                "it again."
            )
        inputs = dict(zip(query.inputs, map(np.asarray, arrays), strict=True))
        if query.fills_missing:
            return self._fill_missing_values(query, inputs, options)
        outputs = self._compute_outputs(query, inputs, options)
        return SimpleNamespace(outputs) if len(query.outputs) > 1 else outputs[query.outputs[0]]

    def _fill_missing_values(
        self, query: Query, inputs: Arrays, options: Mapping[str, Any]
    ) -> np.ndarray:
        """Only the rows that have a missing value reach the model."""
        x = inputs["x"]
        filled, is_missing = x.copy(), np.isnan(x)
        if (rows := is_missing.any(1)).any():
            incomplete = {key: values[rows] for key, values in inputs.items()}
            filled[rows] = self._compute_outputs(query, incomplete, options)["x"]
        return np.where(is_missing, filled, x)

    def sample_with_conditions(
        self, conditions: np.ndarray, count: int, temperature: float = 1.0
    ) -> np.ndarray:
        """Return `count` samples with fixed seeds, cycling through the rows of `conditions`."""
        seeds, condition = list_row_seeds(0, count), conditions[np.arange(count) % len(conditions)]
        return self.sample_tempered(seeds, np.full(count, temperature), condition)

    def sample_imputations(
        self,
        x: np.ndarray,
        condition: np.ndarray,
        seeds: np.ndarray,
        draw_count: int,
        temperature: float = 1.0,
    ) -> np.ndarray:
        """Return `[row_count, draw_count, column_count]` rows with their missing cells drawn."""
        if "draw_jointly" in self.query_names:
            return self.draw_jointly(x, condition, seeds, draw_count=draw_count)
        rows, draws = np.divmod(np.arange(len(x) * draw_count), draw_count)
        filled = self.sample_missing(
            x[rows],
            condition[rows],
            np.stack([seeds[rows], draws], 1),
            np.full(len(rows), temperature),
        )
        return filled.reshape(len(x), draw_count, x.shape[1])

    def sample_marginals(
        self, x: np.ndarray, condition: np.ndarray, seeds: np.ndarray, draw_count: int
    ) -> np.ndarray:
        """Like `sample_imputations`, but the missing cells of a row need not agree."""
        if "draw_marginals" in self.query_names:
            return self.draw_marginals(x, draw_count=draw_count)
        return self.sample_imputations(x, condition, seeds, draw_count)
