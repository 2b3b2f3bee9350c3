"""The density model on tensors: what training, `Flow` and the signatures call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions, Coupling, PyramidFlow
from nice_tf.bijectors.base import NamedWeights
from nice_tf.core import stateless_random
from nice_tf.core.errors import InputError
from nice_tf.data.schema import Batch, Schema
from nice_tf.data.shuffled_store import ShuffledRowStore
from nice_tf.models.architecture import Architecture, Cost
from nice_tf.models.base_distributions import build_standard_distribution
from nice_tf.models.conditioning import is_known_value
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.masked_map import select_rows
from nice_tf.models.tracing import Tracer

type Arrays = dict[str, np.ndarray]

INVALID_LOG_PROB = -1e30
"""The `log_prob` that `score` gives where there is no finite one."""
MAX_ANOMALY_SCORE = 1e30

_TIE_TOLERANCE = 1e-5
"""Relative. Matrix products round differently in batches of different sizes."""


class Scores(NamedTuple):
    """The outputs of `score`, each `[batch_size]`."""

    log_prob: tf.Tensor
    quantile: tf.Tensor
    valid: tf.Tensor
    estimated: tf.Tensor
    anomaly_score: tf.Tensor


class Loss(NamedTuple):
    """A training loss, in nats.

    Attributes:
        terms: `[batch_size, group_count]`, with a column for each of the model's weight groups.
        log_prob: `[batch_size]`, the log-likelihood to report. A training step may give NaN where
            it would cost too much, and that of the monitoring batch is reported instead.
    """

    terms: tf.Tensor
    log_prob: tf.Tensor


def compute_quantile(anomaly_score: tf.Tensor, reference_scores: tf.Tensor) -> tf.Tensor:
    """Return the fraction of `reference_scores` that are at least `anomaly_score`.

    Args:
        anomaly_score: float32 `[batch_size]`.
        reference_scores: float32 `[reference_count]`, sorted ascending.
    """
    threshold = anomaly_score - _TIE_TOLERANCE * (1 + tf.abs(anomaly_score))
    reference_count = tf.size(reference_scores)
    return tf.cast(reference_count - tf.searchsorted(reference_scores, threshold), tf.float32) / (
        tf.cast(reference_count, tf.float32)
    )


def _create_reference_scores() -> tf.Variable:
    return tf.Variable([0.0], trainable=False, shape=[None])


@dataclass(kw_only=True, eq=False)
class FlowModel:
    """One `FlowDistribution`, and the queries that are answered with it.

    Every method takes a batch and `condition`, float64 `[batch_size, condition_count]` cells. Row
    `i` of a result depends on row `i` of the arguments alone, and no value raises an error.

    Attributes:
        statistics: What was computed from the training rows before training.
        cost: The size of the networks.
        cond_dim: The width of `encode_condition`'s result.
        reference_scores: The sorted anomaly scores of the validation rows.
    """

    dtype: ClassVar[tf.DType]
    """The dtype of `x`."""
    score_names: ClassVar[tuple[str, ...]]
    """The fields of `Scores` that `Flow.score` shows."""
    min_validation_row_count: ClassVar[int] = 0
    """Fewer validation rows are repeated, where the loss of a row is noisy."""

    schema: Schema
    architecture: Architecture
    statistics: Arrays
    distribution: FlowDistribution
    cost: Cost
    cond_dim: int
    reference_scores: tf.Variable = field(default_factory=_create_reference_scores)
    tracer: Tracer = field(default_factory=Tracer)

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

    def get_coupling_layers(self) -> list[Any]:
        """Return the Keras layers that are only called inside the traced functions."""
        modules = [
            module for flow in self.get_distributions() for module in flow.bijector.submodules
        ]
        holders = [step.conditioner for step in modules if isinstance(step, Coupling)]
        for step in modules:
            holders += step.networks.values() if isinstance(step, PyramidFlow) else ()
        return [holder.get_layer() for holder in holders]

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

    # The distribution's three functions, each traced once

    def trace_with_condition(self, method: Callable[..., tf.Tensor], spec: tf.TensorSpec) -> Any:
        """Return `method` as a `tf.function` of a batch of `spec` and its condition features."""
        return self.tracer.trace(
            lambda value, features: method(value, options=CallOptions(features)),
            [spec, tf.TensorSpec([None, self.cond_dim])],
        )

    @property
    def event_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec([None, *self.distribution.event_shape], self.dtype)

    @cached_property
    def traced_log_prob(self) -> Any:
        return self.trace_with_condition(self.distribution.log_prob, self.event_spec)

    @cached_property
    def traced_inverse(self) -> Any:
        return self.trace_with_condition(self.distribution.bijector.inverse, self.event_spec)

    @cached_property
    def traced_forward(self) -> Any:
        latent_spec = tf.TensorSpec([None, self.schema.event_size])
        return self.trace_with_condition(self.distribution.bijector.forward, latent_spec)

    # Queries

    def has_missing_values(self, x: np.ndarray) -> bool:
        """Return whether scoring `x` needs `allow_missing=True`."""
        return False

    def is_condition_valid(self, condition: tf.Tensor) -> tf.Tensor:
        """Return bool `[batch_size]`: whether the model can be conditioned on each row's cells."""
        return tf.reduce_all(is_known_value(condition, self.schema.conditions), 1)

    def mask_invalid_conditions(self, condition: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
        """Return `result` with NaN in the rows whose condition is not valid."""
        if not self.cond_dim:
            return result
        return select_rows(self.is_condition_valid(condition), result, np.nan)

    def sample(self, seeds: tf.Tensor, temperature: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return one quantized sample for each int64 seed and float32 temperature."""
        uniform = stateless_random.sample_uniform(seeds, self.schema.event_size)
        z = build_standard_distribution(self.architecture.latent).quantile(uniform)
        return self.quantize_samples(self.decode(z * temperature[:, None], condition))

    def score(self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool = True) -> Scores:
        """Return finite scores. `allow_missing=False` promises that no value is missing."""
        log_prob, quantile, valid, estimated, anomaly_score = self.compute_raw_scores(
            x, condition, allow_missing=allow_missing
        )
        has_log_prob = valid & (log_prob > INVALID_LOG_PROB) & tf.math.is_finite(log_prob)
        has_score = anomaly_score < MAX_ANOMALY_SCORE  # False for NaN.
        return Scores(
            tf.where(has_log_prob, log_prob, INVALID_LOG_PROB),
            tf.where(has_score, quantile, 0.0),
            valid,
            estimated,
            tf.where(has_score, anomaly_score, MAX_ANOMALY_SCORE),
        )

    def encode_condition(self, condition: tf.Tensor) -> tf.Tensor:
        """Return the float32 `[batch_size, cond_dim]` features that the distribution takes."""
        raise NotImplementedError

    def dequantize(self, x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Move each stored value to a uniform point of the interval that it stands for."""
        raise NotImplementedError

    def quantize_samples(self, x: tf.Tensor) -> tf.Tensor:
        """Return the nearest values that the data could hold."""
        raise NotImplementedError

    def log_prob(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool = True
    ) -> tf.Tensor:
        """Return each row's log-density in nats, float32 `[batch_size]`."""
        raise NotImplementedError

    def compute_raw_scores(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool
    ) -> Scores:
        """Return scores that may be NaN or infinite."""
        raise NotImplementedError

    def encode(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return the latents, float32 `[batch_size, event_size]`."""
        raise NotImplementedError

    def decode(self, z: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return the `x` that encodes to `z`, neither rounded nor clipped."""
        raise NotImplementedError

    def inpaint(
        self, x: tf.Tensor, mask: tf.Tensor, condition: tf.Tensor, seeds: tf.Tensor, method: str
    ) -> tf.Tensor:
        """Return images with the pixels in the bool `mask` filled."""
        raise NotImplementedError

    def impute(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return rows with the conditional mean, or likeliest category, in each missing cell."""
        raise NotImplementedError

    def explain(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return float32 `[batch_size, event_size]`: each modeled cell's score in nats."""
        raise NotImplementedError

    def sample_missing(self, x: tf.Tensor, seeds: tf.Tensor, temperature: tf.Tensor) -> tf.Tensor:
        """Return rows with their missing cells drawn, each from its int64 seed as it is."""
        raise NotImplementedError

    def sample_imputations(
        self,
        x: tf.Tensor,
        condition: tf.Tensor,
        seeds: tf.Tensor,
        temperature: tf.Tensor,
        draw_count: int,
    ) -> tf.Tensor:
        """Return `[batch_size, draw_count, column_count]` rows with their missing cells drawn."""
        raise NotImplementedError

    def sample_marginals(
        self, x: tf.Tensor, condition: tf.Tensor, seeds: tf.Tensor, draw_count: int
    ) -> tf.Tensor:
        """Like `sample_imputations`, but the missing cells of a row need not agree."""
        temperature = tf.ones_like(seeds, tf.float32)
        return self.sample_imputations(x, condition, seeds, temperature, draw_count)

    # Training

    def initialize(self, batch: Batch) -> None:
        """Set the weights that depend on the data, from a batch of training rows."""
        raise NotImplementedError

    def fit_anomaly_score(self, rows: ShuffledRowStore) -> None:
        """Fit what the anomaly score needs from the trained weights and the training `rows`.

        It must precede the first trace of `score`.
        """

    def compute_lr_multipliers(
        self, scale_multiplier: float, output_multiplier: float | None
    ) -> dict[str, np.ndarray | float]:
        """Return multiples of the learning rate by weight key. See `TrainingConfig`."""
        return {}

    def get_max_weight_decays(self) -> dict[str, float]:
        """Return upper limits on the weight decay by weight key."""
        return {}

    def prepare_batch(self, x: Any, condition: Any, seed: int, first_row: int) -> Sequence[Any]:
        """Return the `batch` argument of `compute_loss`, which may depend on the current weights.

        Args:
            x: Stored values.
            condition: Their condition cells.
            seed: For any random draws.
            first_row: The index of the first row in the stream of all rows.
        """
        return x, condition

    def compute_loss(
        self,
        batch: Sequence[tf.Tensor],
        seeds: tf.Tensor,
        options: CallOptions,
        noise_stddev: tf.Tensor | None,
    ) -> Loss:
        """Return the loss of a batch from `prepare_batch`.

        Args:
            batch: Stored values, which are dequantized here.
            seeds: int64 `[batch_size]`, for all noise.
            options: The precision of the networks.
            noise_stddev: The scalar strength of any activation noise.
        """
        raise NotImplementedError
