"""The model of a table: an exact density, a masked network and a smoothed density."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions, Scaling
from nice_tf.bijectors.base import NamedWeights
from nice_tf.core import stateless_random
from nice_tf.data.schema import Batch
from nice_tf.models.base_distributions import build_standard_distribution
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.layer_description import describe_couplings, format_count
from nice_tf.models.masked_map import map_masked_rows
from nice_tf.models.scores import Scores, compute_quantile
from nice_tf.models.trainable_model import Loss, TrainableModel
from nice_tf.tabular.anomaly_rules import compute_rule_scores
from nice_tf.tabular.autoregressive import evaluate_in_order
from nice_tf.tabular.base_model import NAN, BaseTableModel, gather_columns
from nice_tf.tabular.cell_codec import EncodedCells
from nice_tf.tabular.cell_scores import compute_cell_scores
from nice_tf.tabular.imputer import Imputer
from nice_tf.tabular.masked_loss import compute_masked_loss
from nice_tf.tabular.masked_network import MaskedNetwork
from nice_tf.tabular.smoothed_density import SmoothedDensity

_SCORING_DRAW_COUNT = 32
_CONDITION_DROPOUT_RATE = 0.05
"""Training masks this fraction of the conditions, so that they may be missing later."""
_MASKED_LR_MULTIPLIER, _LARGE_ROW_COUNT = 0.5, 10_000
_MAX_MASKED_WEIGHT_DECAY = 0.1
"""More would keep the network from being certain where one column determines another."""
_MAX_ACTIVATIONS_PER_CHUNK = 2**23


def build_latin_hypercube(draw_count: int, column_count: int) -> np.ndarray:
    """Return `[draw_count, column_count]` strata, a different permutation in each column.

    The same strata for every row make the estimates deterministic. The first `draw_count` columns
    are a lattice, which has no more. The others sort fixed random numbers.
    """
    draws, columns = np.arange(draw_count)[:, None], np.arange(column_count)
    lattice = (draws * (10 * columns + 1) + 7 * columns) % draw_count
    with tf.init_scope():
        keys = stateless_random.sample_uniform(tf.constant(columns, tf.int64), draw_count).numpy()
    return np.where(columns < draw_count, lattice, keys.argsort(1, "stable").T)


@dataclass(kw_only=True, eq=False)
class TableModel(BaseTableModel, TrainableModel):
    """Its network's columns are the modeled ones, and then the conditions.

    Attributes:
        network: Answers conditional queries, and gives the density's factors of `order`.
        order: The modeled columns that have atoms, in the order of those factors.
        smoothed_density: Ranks the numbers of a row; None for a table of categories.
    """

    min_validation_row_count = 1024

    network: MaskedNetwork
    order: np.ndarray
    smoothed_density: SmoothedDensity | None

    def describe_layers(self) -> str:
        factors = format_count(len(self.order), "autoregressive factor") if len(self.order) else ""
        parts = [
            ", then ".join(filter(None, [factors, super().describe_layers()])),
            f"a masked network of width {self.network.width}",
        ]
        if smoothed := self.smoothed_density:
            parts.append(f"for anomalies, {describe_couplings(smoothed.distribution.bijector)}")
        return "; ".join(parts)

    def get_weight_groups(self) -> list[NamedWeights]:
        groups = {"masked": self.network, "smoothed": self.smoothed_density}
        return [group for group in super().get_weight_groups() if group] + [
            {f"{prefix}.{key}": weight for key, weight in part.get_named_weights().items()}
            for prefix, part in groups.items()
            if part is not None
        ]

    def get_distributions(self) -> list[FlowDistribution]:
        smoothed = self.smoothed_density
        return [self.distribution, *([smoothed.distribution] if smoothed else [])]

    # The network's columns

    @cached_property
    def _network_indices(self) -> list[int]:
        return self.schema.modeled_indices + self.schema.condition_indices

    @cached_property
    def _is_condition(self) -> np.ndarray:
        return np.arange(len(self._network_indices)) >= self.schema.event_size

    @cached_property
    def _imputer(self) -> Imputer:
        others = np.setdiff1d(np.arange(self.schema.event_size), self.order)
        order = np.concatenate([np.flatnonzero(self._is_condition), self.order, others])
        return Imputer(self.network, self.maximums[self._network_indices], order.astype(np.int32))

    def _to_network_cells(self, x: tf.Tensor) -> tf.Tensor:
        return gather_columns(x, self._network_indices)

    def _from_network_cells(self, cells: tf.Tensor) -> tf.Tensor:
        return self.from_event(
            *tf.split(cells, [self.schema.event_size, len(self.schema.conditions)], 1)
        )

    def _get_chunk_size(self, draw_count: int) -> int:
        return max(1, _MAX_ACTIVATIONS_PER_CHUNK // (draw_count * self.cost.activation_count))

    def is_condition_valid(self, condition: tf.Tensor) -> tf.Tensor:
        """A condition may be missing."""
        return super().is_condition_valid(
            tf.where(tf.math.is_nan(condition), np.float64(0), condition)
        )

    def encode_condition(self, condition: tf.Tensor) -> tf.Tensor:
        if not self.cond_dim:
            return tf.cast(condition, tf.float32)
        cells = tf.pad(condition, [[0, 0], [self.schema.event_size, 0]], constant_values=NAN)
        return self.network.codec.compute_features(self.network.codec.encode(cells))

    def quantize_samples(self, x: tf.Tensor) -> tf.Tensor:
        """An atom keeps its exact value, which need not lie on the grid."""
        quantized, codec = super().quantize_samples(x), self.network.codec
        if not np.any(codec.atom_counts * codec.is_numeric):
            return quantized
        cells, encoded = self._to_network_cells(quantized), codec.encode(self._to_network_cells(x))
        atoms = codec.get_atom_cells(encoded.classes)
        is_off_grid = (encoded.classes < codec.atom_counts) & (encoded.classes >= 0)
        is_off_grid &= tf.abs(atoms - cells) > 1e-9 * codec.resolutions
        return self._from_network_cells(tf.where(is_off_grid, atoms, cells))

    # Scores

    def _select_context(self, cells: EncodedCells) -> tf.Tensor:
        """Return the features that the smoothed density is given: categories and conditions."""
        codec = self.network.codec
        return codec.compute_features(cells.mask(codec.is_numeric & ~self._is_condition))

    @cached_property
    def _traced_density_score(self) -> Any:
        """`-log p(categories) - log smoothed(numbers | categories)` of complete events."""
        codec, size = self.network.codec, self.schema.event_size
        category_order = self.order[~codec.is_numeric[self.order]]

        def compute_score(event: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
            cells, score = codec.encode(tf.concat([event, condition], 1)), 0.0
            if len(category_order):
                context = self.network.embed(
                    codec.compute_features(cells.mask(~self._is_condition))
                )
                (log_probs,) = evaluate_in_order(self.network, context, category_order, cells)
                score -= tf.reduce_sum(log_probs, 1)
            if self.smoothed_density:
                score += self.smoothed_density.compute_negative_log_prob(
                    event, self._select_context(cells), CallOptions()
                )
            return score + tf.zeros(tf.shape(event)[:1])

        widths = (size, len(self.schema.conditions))
        return self.tracer.trace(
            compute_score, [tf.TensorSpec([None, n], tf.float64) for n in widths]
        )

    @cached_property
    def _traced_completions(self) -> Any:
        """Maps rows to `_SCORING_DRAW_COUNT` complete events each, and the draws' log-density."""
        count = _SCORING_DRAW_COUNT
        strata = build_latin_hypercube(count, len(self._network_indices))

        def complete(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            x = tf.repeat(x, count, 0)
            is_target = self._to_network_cells(self.get_unknown_mask(x)) & ~self._is_condition
            probabilities = tf.tile((strata + 0.5) / count, [tf.shape(x)[0] // count, 1])
            cells, log_prob = self._imputer.draw_jointly(
                self._to_network_cells(x), is_target, probabilities
            )
            return cells[:, : self.schema.event_size], log_prob

        return tf.function(
            complete, [tf.TensorSpec([None, *self.schema.shape], tf.float64)], autograph=False
        )

    def _compute_densities(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool, with_score: bool
    ) -> list[tf.Tensor]:
        """Return `log_prob`, and the density's part of the anomaly score if `with_score`."""

        def evaluate(event: tf.Tensor, condition: tf.Tensor) -> list[tf.Tensor]:
            log_prob = self.traced_log_prob(event, self.encode_condition(condition))
            scores = [self._traced_density_score(event, condition)] if with_score else []
            return [log_prob, *scores]

        def estimate(x: tf.Tensor, condition: tf.Tensor) -> list[tf.Tensor]:
            count = _SCORING_DRAW_COUNT
            events, proposal_log_prob = self._traced_completions(x)
            log_prob, *scores = evaluate(events, tf.repeat(condition, count, 0))
            log_weights = tf.reshape(log_prob - proposal_log_prob, [-1, count])
            medians = [tf.sort(tf.reshape(score, [-1, count]))[:, count // 2] for score in scores]
            return [tf.reduce_logsumexp(log_weights, 1) - math.log(count), *medians]

        results = evaluate(self.to_event(x), condition)
        if not allow_missing:
            return results
        chunk_size = self._get_chunk_size(_SCORING_DRAW_COUNT)
        return map_masked_rows(
            estimate, [x, condition], results, mask=self.is_incomplete(x), chunk_size=chunk_size
        )

    def log_prob(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool = True
    ) -> tf.Tensor:
        (log_prob,) = self._compute_densities(
            x, condition, allow_missing=allow_missing, with_score=False
        )
        return self.mask_invalid_conditions(
            condition, tf.where(self.is_valid(x), log_prob, -np.inf)
        )

    def compute_raw_scores(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool
    ) -> Scores:
        log_prob, score = self._compute_densities(
            x, condition, allow_missing=allow_missing, with_score=True
        )
        score += tf.reduce_sum(compute_rule_scores(self.schema.columns, self.statistics, x), 1)
        valid = self.is_valid(x)
        quantile = compute_quantile(score, self.reference_scores)
        return Scores(log_prob, quantile, valid, valid & self.is_incomplete(x), score)

    def explain(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return float32 `[batch_size, event_size]`: each modeled cell's score in nats."""
        rule_scores = compute_rule_scores(self.schema.columns, self.statistics, x)
        return compute_cell_scores(
            self.network, self._to_network_cells(x), self.select_modeled_columns(rule_scores)
        )

    # Conditional queries

    def _map_rows_with_missing_values(
        self, function: Any, inputs: list[tf.Tensor], default: tf.Tensor, draw_count: int
    ) -> tf.Tensor:
        mask = tf.reduce_any(tf.math.is_nan(inputs[0]), 1)
        chunk_size = self._get_chunk_size(draw_count)
        return map_masked_rows(
            lambda *chunk: [function(*chunk)], inputs, [default], mask=mask, chunk_size=chunk_size
        )[0]

    def _fill(self, x: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
        return self.fill_missing_values(x, self._from_network_cells(cells))

    def impute(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return rows with the conditional mean, or likeliest category, in each missing cell."""

        def impute_chunk(x: tf.Tensor) -> tf.Tensor:
            return self._fill(x, self._imputer.compute_point_estimates(self._to_network_cells(x)))

        return self._map_rows_with_missing_values(impute_chunk, [x], x, 1)

    def _draw_missing_values(
        self, x: tf.Tensor, seeds: tf.Tensor, temperature: tf.Tensor | None, is_target: np.ndarray
    ) -> tf.Tensor:
        cells = self._to_network_cells(x)
        probabilities = tf.cast(stateless_random.sample_uniform(seeds, cells.shape[1]), tf.float64)
        if temperature is not None:
            base = build_standard_distribution(self.architecture.latent, tf.float64)
            probabilities = base.cdf(
                base.quantile(probabilities) * tf.cast(temperature[:, None], tf.float64)
            )
        cells, _ = self._imputer.draw_jointly(
            cells, tf.math.is_nan(cells) & is_target, probabilities
        )
        return self._fill(x, cells)

    def sample_missing(
        self, x: tf.Tensor, condition: tf.Tensor, draw_seeds: tf.Tensor, temperature: tf.Tensor
    ) -> tf.Tensor:
        """Return rows with their missing cells drawn. A draw's seed is a seed and its index."""
        seeds = stateless_random.fold_in(*tf.unstack(draw_seeds, axis=1))
        return self._draw_missing_values(x, seeds, temperature, np.ones_like(self._is_condition))

    def draw_marginals(self, x: tf.Tensor, draw_count: int) -> tf.Tensor:
        """Return `[batch_size, draw_count, column_count]` even quantiles of the missing cells."""
        shape = [-1, draw_count, *self.schema.shape]

        def draw_chunk(x: tf.Tensor) -> tf.Tensor:
            cells = self._imputer.draw_marginals(self._to_network_cells(x), draw_count)
            return tf.reshape(self._fill(tf.repeat(x, draw_count, 0), cells), shape)

        copies = tf.reshape(tf.repeat(x, draw_count, 0), shape)
        return self._map_rows_with_missing_values(draw_chunk, [x], copies, draw_count)

    # Training

    def initialize(self, batch: Batch) -> None:
        """The marginal maps already give the couplings' inputs unit variance."""
        stddev = float(build_standard_distribution(self.architecture.latent).stddev())
        for module in self.distribution.bijector.submodules:
            if isinstance(module, Scaling):
                module.log_scale.assign(tf.fill(module.data_shape, math.log(stddev)))

    def compute_lr_multipliers(
        self, scale_multiplier: float, output_multiplier: float | None
    ) -> dict[str, np.ndarray | float]:
        """On many rows noise limits the masked loss, so its dense layers learn slower."""
        codec = self.network.codec
        is_large = codec.class_row_counts.sum() >= _LARGE_ROW_COUNT * codec.column_count
        multipliers: dict[str, np.ndarray | float] = {}
        for key in self.trainable_weights:
            if key.endswith("log_scale"):
                multipliers[key] = scale_multiplier
            elif is_large and key.startswith("masked.") and key != "masked.input_kernel":
                multipliers[key] = _MASKED_LR_MULTIPLIER
        return multipliers

    def get_max_weight_decays(self) -> dict[str, float]:
        keys = self.network.get_named_weights()
        return {f"masked.{key}": _MAX_MASKED_WEIGHT_DECAY for key in keys}

    @cached_property
    def _traced_complete(self) -> Any:
        def complete(x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
            def complete_chunk(x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
                return self._draw_missing_values(x, seeds, None, ~self._is_condition)

            return self._map_rows_with_missing_values(complete_chunk, [x, seeds], x, 1)

        specs = [
            tf.TensorSpec([None, *self.schema.shape], tf.float64),
            tf.TensorSpec([None], tf.int64),
        ]
        return tf.function(complete, specs, autograph=False)

    def prepare_batch(self, x: Any, condition: Any, seed: int, first_row: int) -> Sequence[Any]:
        """Return the rows with a draw in each missing modeled cell, and the mask of those cells."""
        is_missing = np.isnan(x)
        if is_missing.any():
            x = self._traced_complete(x, stateless_random.make_row_seeds(seed, len(x), first_row))
        return x, is_missing

    def compute_loss(
        self,
        batch: Sequence[tf.Tensor],
        seeds: tf.Tensor,
        options: CallOptions,
        noise_stddev: tf.Tensor | None,
    ) -> Loss:
        x, is_missing = batch
        codec, size = self.network.codec, self.schema.event_size
        noise_seeds, mask_seeds, smoothing_seeds, dropout_seeds = (
            stateless_random.fold_in(seeds, stream) for stream in range(4)
        )
        if noise_stddev is not None:
            width = 2 * max(self.architecture.hidden_units, self.network.width, size + 64)
            noise = stateless_random.sample_uniform(noise_seeds, width) - 0.5
            options = options._replace(activation_noise=noise * (math.sqrt(12) * noise_stddev))
        dequantized = self._to_network_cells(self.dequantize(x, seeds))
        cells = codec.encode(dequantized)
        observed = cells.mask(self._to_network_cells(is_missing))
        terms = [
            compute_masked_loss(
                self.network, observed, mask_seeds, options, modeled_count=size, order=self.order
            )
        ]

        condition = tf.zeros([tf.shape(x)[0], 0])
        if self.cond_dim:
            rate = _CONDITION_DROPOUT_RATE * options.is_training
            is_dropped = stateless_random.sample_uniform(dropout_seeds, codec.column_count) < rate
            cells = cells.mask(is_dropped & self._is_condition)
            condition = codec.compute_features(cells.mask(~self._is_condition))
        event, density_options = dequantized[:, :size], options._replace(condition=condition)
        log_prob = self.distribution.log_prob(
            event, options=density_options._replace(is_training=True)
        )
        if len(self.order) < size:
            terms.insert(0, -log_prob)
        if len(self.order) and options.is_training:
            log_prob = tf.fill(tf.shape(log_prob), np.nan)
        elif len(self.order):
            log_prob = self.traced_log_prob(event, condition)

        if self.smoothed_density:
            event, context = self.select_modeled_columns(x), self._select_context(cells)
            terms.append(
                self.smoothed_density.compute_negative_log_prob(
                    event, context, options, smoothing_seeds
                )
            )
        return Loss(tf.stack(terms, 1), log_prob)
