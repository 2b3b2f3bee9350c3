"""The model of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf import bijectors
from nice_tf.bijectors import CallOptions
from nice_tf.core import stateless_random
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.schema import Batch, ImageSchema
from nice_tf.data.shuffled_store import ShuffledRowStore
from nice_tf.data.source import iter_chunk_slices
from nice_tf.images import typicality
from nice_tf.images.build_bijectors import build_image_bijectors, estimate_image_cost
from nice_tf.images.inpainting import Inpainter
from nice_tf.images.inputs import build_layout
from nice_tf.models.architecture import Architecture
from nice_tf.models.base_distributions import build_base_distribution, build_standard_distribution
from nice_tf.models.conditioning import count_one_hot_features, encode_one_hot
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.flow_model import Arrays
from nice_tf.models.generative_model import GenerativeModel
from nice_tf.models.scores import Scores, compute_quantile
from nice_tf.models.trainable_model import Loss, TrainableModel

_TYPICALITY_ROW_COUNT = 4000
_STAGE_ACTIVATION_RATIO = 8
_FITTED_WEIGHT_NAMES = (".whitening", ".linear_kernel")
_FITTED_LR_MULTIPLIER = 0.1


@dataclass(kw_only=True, eq=False)
class ImageModel(GenerativeModel, TrainableModel):
    """`x` is float32 `[batch_size, height, width, channels]`, in pixel values."""

    score_names = ("log_prob", "quantile", "anomaly_score")

    schema: ImageSchema

    @property
    def scaling(self) -> bijectors.Scaling:
        """NICE's diagonal scaling, which ends a stack of couplings."""
        return self.distribution.bijector.bijectors[-1]

    @cached_property
    def inpainter(self) -> Inpainter:
        return Inpainter(self, self.schema)

    def encode_condition(self, condition: tf.Tensor) -> tf.Tensor:
        if not self.schema.conditions:
            return tf.cast(condition, tf.float32)
        return encode_one_hot(condition, self.schema.conditions[0])

    def dequantize(self, x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        offsets = stateless_random.sample_uniform(seeds, self.schema.event_size) - 0.5
        return tf.cast(x, tf.float32) + tf.reshape(offsets, [-1, *self.schema.shape])

    def quantize_samples(self, x: tf.Tensor) -> tf.Tensor:
        # The abs turns -0.0 into 0.0.
        return tf.abs(tf.math.rint(tf.clip_by_value(x, 0.0, self.schema.maximum)))

    def log_prob(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool = True
    ) -> tf.Tensor:
        log_prob = self.traced_log_prob(x, self.encode_condition(condition))
        return self.mask_invalid_conditions(condition, log_prob)

    def encode(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        z = self.traced_inverse(x, self.encode_condition(condition))
        return self.mask_invalid_conditions(condition, z)

    def decode(self, z: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        x = self.traced_forward(z, self.encode_condition(condition))
        return self.mask_invalid_conditions(condition, x)

    @cached_property
    def _traced_summaries(self) -> Any:
        def summarize(x: tf.Tensor, options: CallOptions) -> tf.Tensor:
            z, log_prob = self.distribution.inverse_and_log_prob(x, options)
            return typicality.compute_summaries(x, z, log_prob, self.schema.maximum)

        return self.trace_with_condition(summarize, self.event_spec)

    def fit_anomaly_score(self, rows: ShuffledRowStore) -> None:
        x, condition = rows.sample(_TYPICALITY_ROW_COUNT)
        summaries = [
            self._traced_summaries(
                x[chunk].astype(np.float32), self.encode_condition(tf.constant(condition[chunk]))
            )
            for chunk in iter_chunk_slices(len(x), self.cost.activation_count, 2**24)
        ]
        self.statistics = self.statistics | typicality.fit_typicality(np.concatenate(summaries))

    def compute_raw_scores(
        self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool
    ) -> Scores:
        pixels = tf.reshape(x, [-1, self.schema.event_size])
        valid = tf.reduce_all((pixels >= -0.5) & (pixels <= self.schema.maximum + 0.5), 1)
        if self.schema.maximum > 1:
            is_in_unit_range = tf.reduce_all((pixels >= 0) & (pixels <= 1), 1)
            valid &= ~(is_in_unit_range & tf.reduce_any((pixels > 0) & (pixels < 1), 1))
        valid &= self.is_condition_valid(condition)
        summaries = self._traced_summaries(x, self.encode_condition(condition))
        log_prob = summaries[:, 0]
        anomaly_score = typicality.compute_anomaly_score(summaries, self.statistics)
        anomaly_score = tf.where(valid, anomaly_score, np.inf)
        quantile = compute_quantile(anomaly_score, self.reference_scores)
        return Scores(log_prob, quantile, valid, tf.zeros_like(valid), anomaly_score)

    def inpaint(
        self, x: tf.Tensor, mask: tf.Tensor, condition: tf.Tensor, seeds: tf.Tensor, method: str
    ) -> tf.Tensor:
        """Return images with the pixels filled whose float32 `mask` is 1."""
        features = self.encode_condition(condition)
        filled = self.inpainter.inpaint(x, mask > 0.5, features, seeds, method)
        return self.mask_invalid_conditions(condition, filled)

    def initialize(self, batch: Batch) -> None:
        x = self.dequantize(tf.constant(batch.x), stateless_random.make_row_seeds(0, len(batch.x)))
        options = CallOptions(self.encode_condition(tf.constant(batch.condition)))
        z, _ = self.distribution.bijector.inverse_and_log_det(x, options)
        self.scaling.initialize(z, build_standard_distribution(self.architecture.latent).stddev())

    def compute_loss(
        self,
        batch: Sequence[tf.Tensor],
        seeds: tf.Tensor,
        options: CallOptions,
        noise_stddev: tf.Tensor | None,
    ) -> Loss:
        x, condition = batch
        # Where the step as a whole is not compiled, the noise still gains from XLA.
        dequantize = tf.function(self.dequantize, jit_compile=options.use_xla, autograph=False)
        options = options._replace(condition=self.encode_condition(condition))
        log_prob = self.distribution.log_prob(dequantize(x, seeds), options=options)
        return Loss(-log_prob[:, None], log_prob)

    def compute_lr_multipliers(
        self, scale_multiplier: float, output_multiplier: float | None
    ) -> dict[str, np.ndarray | float]:
        """Scale each output's rate by its pixel's standard deviation.

        Adam moves every weight by about the same amount. That is noise as large as the signal for
        a pixel that hardly varies, and slow for one that varies much.
        """
        multipliers: dict[str, np.ndarray | float] = {"scaling.log_scale": scale_multiplier}
        if output_multiplier is None:
            return multipliers
        stddevs = self.statistics["stddevs"]
        by_pixel = stddevs * np.float32(output_multiplier / stddevs.max())
        by_pixel = by_pixel.reshape(self.schema.shape)
        for step in self.distribution.bijector.bijectors:
            if isinstance(step, bijectors.Squeeze | bijectors.FlattenPermute):
                by_pixel = step.inverse(by_pixel).numpy()
            if isinstance(step, bijectors.Coupling):
                values = np.asarray(step.partition.split(by_pixel)[step.transformed_half])
                # A convolution's outputs serve all pixels.
                values = values if values.ndim == 1 else values.max(axis=(0, 1))
                for key in list(step.get_named_weights())[-2:]:
                    multipliers[f"{step.name}.{key}"] = values
        return multipliers


class PyramidModel(ImageModel):
    """A model whose chain is one `PyramidFlow`, without a diagonal scaling."""

    def describe_layers(self) -> str:
        return "a block-autoregressive flow of discrete levels"

    def count_live_activations(self, query_name: str) -> int:
        """A wavefront generates a few pixels at a time, and larger passes share its many stages."""
        is_generating = query_name in ("sample", "sample_tempered", "decode")
        if is_generating and self.architecture.scan == "wavefront":
            return self.cost.activation_count // _STAGE_ACTIVATION_RATIO
        return self.cost.activation_count

    def inpaint(
        self, x: tf.Tensor, mask: tf.Tensor, condition: tf.Tensor, seeds: tf.Tensor, method: str
    ) -> tf.Tensor:
        if method == "paper":
            raise InputError(
                f"{format_option('method', method)} follows the gradient of log_prob, and a "
                "multi-scale flow has no gradient within a pixel level. Use the default method."
            )
        return super().inpaint(x, mask, condition, seeds, method)

    def initialize(self, batch: Batch) -> None:
        self.distribution.bijector.bijectors[0].initialize(batch.x)

    def compute_lr_multipliers(
        self, scale_multiplier: float, output_multiplier: float | None
    ) -> dict[str, np.ndarray | float]:
        # These start from a fit to the data, and act on the prediction directly.
        fitted = [key for key in self.trainable_weights if key.endswith(_FITTED_WEIGHT_NAMES)]
        multipliers: dict[str, np.ndarray | float] = {"pyramid.log_widths": scale_multiplier}
        return multipliers | dict.fromkeys(fitted, _FITTED_LR_MULTIPLIER)


def build_model(
    schema: ImageSchema, architecture: Architecture, statistics: Arrays, seed: int = 0
) -> ImageModel:
    """Return an untrained model. `seed` is for its initial weights."""
    cond_dim = count_one_hot_features(schema.conditions)
    steps = build_image_bijectors(schema, architecture, statistics, cond_dim, seed)
    base = build_base_distribution(architecture.latent, schema.event_size)
    return (PyramidModel if architecture.is_pyramid else ImageModel)(
        schema=schema,
        architecture=architecture,
        statistics=statistics,
        distribution=FlowDistribution(base, bijectors.Chain(steps)),
        layout=build_layout(schema),
        cost=estimate_image_cost(architecture, schema.shape),
        cond_dim=cond_dim,
    )
