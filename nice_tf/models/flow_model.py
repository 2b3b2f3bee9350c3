"""What every model has: one distribution, its weights, and the queries on its density."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions
from nice_tf.bijectors.base import NamedWeights
from nice_tf.core.errors import InputError
from nice_tf.data.schema import Batch, Schema
from nice_tf.models.architecture import Architecture, Cost
from nice_tf.models.conditioning import is_known_value, mark_new_categories
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.layer_description import describe_couplings
from nice_tf.models.masked_map import select_rows
from nice_tf.models.scores import Scores, make_finite
from nice_tf.models.tracing import Tracer
from nice_tf.queries.layout import TensorLayout

type Arrays = dict[str, np.ndarray]


def _create_reference_scores() -> tf.Variable:
    return tf.Variable([0.0], trainable=False, shape=[None])


@dataclass(kw_only=True, eq=False)
class FlowModel(ABC):
    """One `FlowDistribution`, and the queries that are answered with it.

    A subclass adds each query of `nice_tf.queries` that it supports as a method. `condition` is
    float64 `[batch_size, condition_count]` cells.

    Attributes:
        statistics: What was computed from the training rows before training.
        layout: The dtypes, shapes and tensor names of the queries' inputs and outputs.
        cost: The size of the networks.
        cond_dim: The width of `encode_condition`'s result.
        reference_scores: The sorted anomaly scores of the validation rows.
    """

    score_names: ClassVar[tuple[str, ...]]
    """The fields of `Scores` that `Flow.score` shows."""

    schema: Schema
    architecture: Architecture
    statistics: Arrays
    distribution: FlowDistribution
    layout: TensorLayout
    cost: Cost
    cond_dim: int
    reference_scores: tf.Variable = field(default_factory=_create_reference_scores)
    tracer: Tracer = field(default_factory=Tracer)

    def describe_layers(self) -> str:
        """Return what was built, for the training log and the report."""
        return describe_couplings(self.distribution.bijector)

    def count_live_activations(self, query_name: str) -> int:
        """Return about how many activations one row of the query holds at a time."""
        return self.cost.activation_count

    # Weights

    def get_weight_groups(self) -> list[NamedWeights]:
        """Return the trainable variables, in groups whose losses do not depend on each other."""
        return [self.distribution.bijector.get_named_weights()]

    @property
    def trainable_weights(self) -> NamedWeights:
        return {key: weight for group in self.get_weight_groups() for key, weight in group.items()}

    def get_distributions(self) -> list[FlowDistribution]:
        """Return `distribution`, and any other flow that answers a query."""
        return [self.distribution]

    def get_stored_variables(self) -> NamedWeights:
        """Return every variable that a run stores, by key."""
        return self.trainable_weights | {"reference_scores": self.reference_scores}

    def get_weights(self) -> Arrays:
        return {key: variable.numpy() for key, variable in self.get_stored_variables().items()}

    def set_weights(self, weights: Arrays) -> None:
        """Assign what `get_weights` returned. Raises `InputError` if keys or shapes differ."""
        variables = self.get_stored_variables()
        if unmatched := variables.keys() ^ weights.keys():
            raise InputError(f"The weights do not match the architecture, at {min(unmatched)!r}.")
        for key, variable in variables.items():
            if not variable.shape.is_compatible_with(weights[key].shape):
                raise InputError(
                    f"The weights do not match the architecture: {key!r} has shape "
                    f"{weights[key].shape}, expected {variable.shape}."
                )
            variable.assign(weights[key])

    # Tracing

    def trace_with_condition(self, method: Callable[..., tf.Tensor], spec: tf.TensorSpec) -> Any:
        """Return `method` as a `tf.function` of a batch of `spec` and its condition features."""
        return self.tracer.trace(
            lambda value, features: method(value, options=CallOptions(features)),
            [spec, tf.TensorSpec([None, self.cond_dim])],
        )

    @property
    def event_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec([None, *self.distribution.event_shape], self.distribution.dtype)

    @cached_property
    def traced_log_prob(self) -> Any:
        return self.trace_with_condition(self.distribution.log_prob, self.event_spec)

    # Queries

    def has_missing_values(self, x: np.ndarray) -> bool:
        """Return whether scoring `x` needs `allow_missing=True`."""
        return False

    def mark_unknown_categories(self, batch: Batch) -> Batch:
        """Return rows that were encoded for a retrained model, as this model would encode them."""
        return Batch(batch.x, mark_new_categories(batch.condition, self.schema.conditions))

    def is_condition_valid(self, condition: tf.Tensor) -> tf.Tensor:
        """Return bool `[batch_size]`: whether the model can be conditioned on each row's cells."""
        return tf.reduce_all(is_known_value(condition, self.schema.conditions), 1)

    def mask_invalid_conditions(self, condition: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
        """Return `result` with NaN in the rows whose condition is not valid."""
        if not self.cond_dim:
            return result
        return select_rows(self.is_condition_valid(condition), result, np.nan)

    def score(self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool = True) -> Scores:
        """Return finite scores. `allow_missing=False` promises that no value is missing."""
        return make_finite(self.compute_raw_scores(x, condition, allow_missing=allow_missing))

    @abstractmethod
    def encode_condition(self, condition: tf.Tensor) -> tf.Tensor:
        """Return the float32 `[batch_size, cond_dim]` features that the distribution takes."""

    @abstractmethod
    def dequantize(self, x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Move each stored value to a uniform point of the interval that it stands for."""

    @abstractmethod
    def log_prob(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool = True
    ) -> tf.Tensor:
        """Return each row's log-density in nats, float32 `[batch_size]`."""

    @abstractmethod
    def compute_raw_scores(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool
    ) -> Scores:
        """Return scores that may be NaN or infinite."""
