"""A flow over all columns, whose conditional queries are answered by importance sampling."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions, Chain, MarginalGaussianization
from nice_tf.bijectors.base import NamedWeights
from nice_tf.core import stateless_random
from nice_tf.data.schema import TableSchema
from nice_tf.models.architecture import Architecture, estimate_cost
from nice_tf.models.base_distributions import build_base_distribution
from nice_tf.models.build_bijectors import build_coupling_stack
from nice_tf.models.conditioning import count_one_hot_features, encode_one_hot
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.flow_model import Arrays
from nice_tf.models.masked_map import map_masked_rows
from nice_tf.models.scores import Scores
from nice_tf.tabular.base_model import NAN, BaseTableModel
from nice_tf.tabular.inputs import build_layout
from nice_tf.tabular.legacy.proposal import GaussianMixtureProposal
from nice_tf.tabular.legacy.regressors import NetworkRegressor, predict_with_trees

_SCORING_PROPOSAL_COUNT = 128
_IMPUTING_PROPOSAL_COUNT = 256
_FLOW_EXPONENT = 0.6
"""An unconditional model imputes the mean of `flow^0.6 proposal^0.4`."""


class ImportanceSamples(NamedTuple):
    """Weighted completions of each row.

    Attributes:
        values: `[batch_size, count, modeled columns]`.
        weights: `[batch_size, count]`, summing to 1.
        log_prob: `[batch_size, count]`, of each completed row.
        observed_log_prob: `[batch_size]`, of the observed cells.
    """

    values: tf.Tensor
    weights: tf.Tensor
    log_prob: tf.Tensor
    observed_log_prob: tf.Tensor


def _compute_damped_correction(
    values: tf.Tensor, variances: tf.Tensor, target: tf.Tensor, damping_scale: float
) -> tf.Tensor:
    """Return `target - values`, damped beyond `damping_scale` standard deviations."""
    difference = target - values
    damped = difference / (1 + tf.square(difference / damping_scale) / variances)
    return tf.where(tf.math.is_finite(damped), damped, tf.zeros_like(damped))


@dataclass(kw_only=True, eq=False)
class LegacyTableModel(BaseTableModel):
    """Its anomaly score is the negative log-density."""

    proposal: GaussianMixtureProposal
    regressor: NetworkRegressor | None

    def get_stored_variables(self) -> NamedWeights:
        variables = super().get_stored_variables() | self.proposal.get_named_weights()
        return variables | (self.regressor.get_named_weights() if self.regressor else {})

    @cached_property
    def _traced_gaussianized_log_prob(self) -> Any:
        """The density after the marginal map, where the proposal lives."""
        chain = Chain(self.distribution.bijector.bijectors[1:])
        distribution = FlowDistribution(self.distribution.distribution, chain)
        return self.trace_with_condition(
            distribution.log_prob, tf.TensorSpec([None, self.schema.event_size])
        )

    def encode_condition(self, condition: tf.Tensor) -> tf.Tensor:
        parts = [tf.zeros([tf.shape(condition)[0], 0])]
        for index, column in enumerate(self.schema.conditions):
            cells = condition[:, index : index + 1]
            if column.categories:
                parts.append(encode_one_hot(cells, column))
            else:
                centered = cells - self.statistics["condition_means"][index]
                standardized = centered / self.statistics["condition_stddevs"][index]
                parts.append(tf.cast(tf.asinh(standardized), tf.float32))
        return tf.concat(parts, 1)

    def dequantize(self, x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        lower = tf.cast(x == self.minimums, tf.float64) * self.statistics["lower_censoring_widths"]
        upper = tf.cast(x == self.maximums, tf.float64) * self.statistics["upper_censoring_widths"]
        uniform = tf.cast(stateless_random.sample_uniform(seeds, len(self.minimums)), tf.float64)
        return super().dequantize(x, seeds) + (uniform * upper - (1 - uniform) * lower)

    def _get_chunk_size(self, proposal_count: int) -> int:
        size = self.schema.event_size
        values_per_row = self.proposal.component_count * size * (proposal_count + size)
        return max(1, min(4096 // proposal_count, 2**23 // values_per_row))

    def _draw_importance_samples(
        self, x: tf.Tensor, condition: tf.Tensor, count: int, seeds: tf.Tensor | None = None
    ) -> ImportanceSamples:
        seeds = tf.zeros(tf.shape(x)[:1], tf.int64) if seeds is None else seeds
        size, marginals = self.schema.event_size, self.distribution.bijector.bijectors[0]
        is_unknown = self.select_modeled_columns(self.get_unknown_mask(x))
        observed = self.to_event(x)
        u, log_slopes = marginals.invert_columns(observed)
        proposals, proposal_log_prob = self.proposal.propose(u, is_unknown, seeds, count)
        proposals = tf.reshape(proposals, [-1, size])
        features = tf.repeat(self.encode_condition(condition), count, 0)
        flow_log_prob = self._traced_gaussianized_log_prob(proposals, features)
        log_weights = tf.reshape(flow_log_prob, [-1, count]) - proposal_log_prob
        log_weights = tf.where(tf.math.is_finite(log_weights), log_weights, -1e30)

        values = tf.reshape(marginals.forward_batch(proposals, CallOptions()), [-1, count, size])
        values = tf.where(is_unknown[:, None], values, observed[:, None])
        _, log_det = marginals.inverse_and_log_det(tf.reshape(values, [-1, size]), CallOptions())
        log_mean_weight = tf.reduce_logsumexp(log_weights, 1) - math.log(count)
        return ImportanceSamples(
            values,
            tf.nn.softmax(log_weights),
            tf.reshape(flow_log_prob + log_det, [-1, count]),
            log_mean_weight + tf.reduce_sum(tf.where(is_unknown, 0.0, log_slopes), 1),
        )

    def _compute_quantile(self, log_prob: tf.Tensor) -> tf.Tensor:
        """Return the fraction of validation rows with a strictly lower `log_prob`."""
        count = tf.size(self.reference_scores)
        index = tf.searchsorted(self.reference_scores, -tf.reshape(log_prob, [-1]), side="right")
        return tf.reshape(tf.cast((count - index) / count, tf.float32), tf.shape(log_prob))

    def compute_raw_scores(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool
    ) -> Scores:
        def estimate(x: tf.Tensor, condition: tf.Tensor) -> list[tf.Tensor]:
            samples = self._draw_importance_samples(x, condition, _SCORING_PROPOSAL_COUNT)
            # A density over fewer cells cannot be ranked among whole rows. Its completions can.
            quantile, anomaly_score = (
                tf.reduce_sum(tf.math.multiply_no_nan(values, samples.weights), 1)
                for values in (self._compute_quantile(samples.log_prob), -samples.log_prob)
            )
            return [samples.observed_log_prob, tf.minimum(quantile, 1.0), anomaly_score]

        log_prob = self.traced_log_prob(self.to_event(x), self.encode_condition(condition))
        valid = self.is_valid(x)
        estimated = valid & self.is_incomplete(x)
        results = [log_prob, self._compute_quantile(log_prob), -log_prob]
        if allow_missing:
            chunk_size = self._get_chunk_size(_SCORING_PROPOSAL_COUNT)
            results = map_masked_rows(
                estimate, [x, condition], results, mask=estimated, chunk_size=chunk_size
            )
        log_prob, quantile, anomaly_score = results
        valid &= self.is_condition_valid(condition)
        return Scores(log_prob, quantile, valid, estimated, tf.where(valid, anomaly_score, np.inf))

    def log_prob(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool = True
    ) -> tf.Tensor:
        scores = self.compute_raw_scores(x, condition, allow_missing=allow_missing)
        return self.mask_invalid_conditions(
            condition, tf.where(scores.valid, scores.log_prob, -np.inf)
        )

    def _compute_posterior_moments(
        self, x: tf.Tensor, condition: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return each number's mean, or the likeliest category; and the variances."""
        samples = self._draw_importance_samples(x, condition, _IMPUTING_PROPOSAL_COUNT)
        indices = self.schema.modeled_indices
        values = tf.clip_by_value(samples.values, self.minimums[indices], self.maximums[indices])
        weights = tf.cast(samples.weights, tf.float64) ** (1.0 if self.cond_dim else _FLOW_EXPONENT)
        weights = (weights / tf.reduce_sum(weights, 1, keepdims=True))[..., None]
        means = tf.reduce_sum(weights * values, 1)
        estimates = tf.unstack(means, axis=1)
        for index, column in enumerate(self.schema.modeled_columns):
            if column.categories:
                one_hot = encode_one_hot(tf.math.rint(values[:, :, index, None]), column)
                probabilities = tf.reduce_sum(weights * tf.cast(one_hot, tf.float64), 1)
                estimates[index] = tf.cast(tf.argmax(probabilities, 1), tf.float64)
        variances = tf.reduce_sum(weights * tf.square(values - means[:, None]), 1)
        return tf.stack(estimates, 1), variances

    def _correct_with_regressor(
        self, x: tf.Tensor, condition: tf.Tensor, values: tf.Tensor, variances: tf.Tensor
    ) -> tf.Tensor:
        statistics, observed = self.statistics, tf.where(self.get_unknown_mask(x), NAN, x)
        is_missing = self.select_modeled_columns(tf.math.is_nan(x))
        if self.regressor:
            features = self.encode_condition(condition)
            predictions = self.regressor.predict(self.select_modeled_columns(observed), features)
        else:
            predictions = predict_with_trees(statistics, observed, is_missing)
        is_number = [not column.categories for column in self.schema.modeled_columns]
        variances = tf.where(is_missing & is_number, variances, tf.zeros_like(variances))
        scale = float(statistics["damping_scale"])
        correction = _compute_damped_correction(values, variances, predictions, scale)
        values += statistics["regressor_weights"] * correction
        if "shrinkage_weights" in statistics:
            means = statistics["regressor_scales"][0]
            correction = _compute_damped_correction(values, variances, means, scale)
            values += statistics["shrinkage_weights"] * correction
        return values

    def impute(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        def impute_chunk(x: tf.Tensor, condition: tf.Tensor) -> list[tf.Tensor]:
            values, variances = self._compute_posterior_moments(x, condition)
            if "regressor_weights" in self.statistics:
                values = self._correct_with_regressor(x, condition, values, variances)
            return [self.fill_missing_values(x, self.from_event(values, condition))]

        mask = tf.reduce_any(tf.math.is_nan(x), 1) & self.is_condition_valid(condition)
        chunk_size = self._get_chunk_size(_IMPUTING_PROPOSAL_COUNT)
        (x,) = map_masked_rows(impute_chunk, [x, condition], [x], mask=mask, chunk_size=chunk_size)
        return x

    def draw_jointly(
        self, x: tf.Tensor, condition: tf.Tensor, seeds: tf.Tensor, draw_count: int
    ) -> tf.Tensor:
        """Return `[batch_size, draw_count, column_count]` rows, resampled from the proposals."""
        count = max(_IMPUTING_PROPOSAL_COUNT, 2 * draw_count)
        shape = [-1, draw_count, len(self.schema.columns)]

        def sample_chunk(x: tf.Tensor, condition: tf.Tensor, seeds: tf.Tensor) -> list[tf.Tensor]:
            samples = self._draw_importance_samples(x, condition, count, seeds)
            uniform = stateless_random.sample_uniform(
                stateless_random.fold_in(seeds, 3), draw_count
            )
            indices = tf.minimum(tf.searchsorted(tf.cumsum(samples.weights, 1), uniform), count - 1)
            values = tf.gather(samples.values, indices, batch_dims=1)
            x, condition = (tf.repeat(part, draw_count, 0) for part in (x, condition))
            rows = self.from_event(tf.reshape(values, [-1, self.schema.event_size]), condition)
            return [tf.reshape(self.fill_missing_values(x, rows), shape)]

        return map_masked_rows(
            sample_chunk,
            [x, condition, seeds],
            [tf.reshape(tf.repeat(x, draw_count, 0), shape)],
            mask=tf.reduce_any(tf.math.is_nan(x), 1),
            chunk_size=self._get_chunk_size(count),
        )[0]


def build_legacy_model(
    schema: TableSchema, architecture: Architecture, statistics: Arrays
) -> LegacyTableModel:
    """Return the model that a stored run's weights are assigned to."""
    size, cond_dim = schema.event_size, count_one_hot_features(schema.conditions)
    marginals = MarginalGaussianization(statistics["bins"], name="marginals")
    couplings = build_coupling_stack(
        architecture,
        (size,),
        permutation_keys=statistics["permutation_keys"],
        cond_dim=cond_dim,
        seed=0,
    )
    base = build_base_distribution(architecture.latent, size)
    scales = statistics.get("regressor_scales")
    return LegacyTableModel(
        schema=schema,
        architecture=architecture,
        statistics=statistics,
        distribution=FlowDistribution(base, Chain([marginals, *couplings])),
        layout=build_layout(schema),
        cost=estimate_cost(architecture, (size,)),
        cond_dim=cond_dim,
        # The stored count leaves out one wide component, for rows in the tails.
        proposal=GaussianMixtureProposal(size, int(statistics["proposal_component_count"]) + 1),
        regressor=None if scales is None else NetworkRegressor(marginals, scales, cond_dim),
    )
