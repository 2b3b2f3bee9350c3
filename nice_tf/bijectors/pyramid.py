"""A multi-scale flow of images, which transforms the pixels from coarse to fine.

Squeezing an image gives four subimages. The one of even rows and columns is the next coarser
scale, down to a single pixel. The other three are split off one at a time, each by a coupling that
reads all pixels before it (Reed et al., 2017). The couplings share a hidden state, so each needs
only a small network, and the finest still sees the whole image.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from nice_tf.bijectors import pixel_mixture
from nice_tf.bijectors.base import CallOptions, FlowBijector, NamedWeights, ValueAndLogDet
from nice_tf.bijectors.conditioner import Conditioner, NetworkSpec, append_condition
from nice_tf.bijectors.layer_holder import LayerHolder
from nice_tf.bijectors.pixel_mixture import LevelAxis
from nice_tf.bijectors.pyramid_plan import iter_stages, plan_networks

_INITIAL_DIFFERENCE = 4.0
"""The root mean square distance between neighboring pixels on the level axis."""


def _average(images: tf.Tensor, window: tuple[int, int]) -> tf.Tensor:
    return tf.nn.avg_pool2d(images, window, 1, "SAME")


def _crop(images: tf.Tensor, shape: tuple[int, int]) -> tf.Tensor:
    return images if images.shape[1:3] == shape else images[:, : shape[0], : shape[1]]


def _pad(images: tf.Tensor, shape: tuple[int, int]) -> tf.Tensor:
    rows, columns = np.subtract(shape, images.shape[1:3])
    return tf.pad(images, [(0, 0), (0, rows), (0, columns), (0, 0)]) if rows or columns else images


def _flatten_pixels(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[-1]])


class PyramidFlow(FlowBijector):
    """Maps `(height, width, channels)` pixels to a vector of latents, ordered from coarse to fine.

    The gradient of `forward` treats a pixel's effect on finer pixels as linear within its level.

    Args:
        shape: The shape of an image. Any side length works.
        level_count: The valid values are -0.5 to `level_count - 0.5`.
        latent: The scalar distribution of a latent, symmetric about 0. By default N(0, 1).
        network: The width of the hidden state, and the hidden layers of a residual block.
        block_count: The number of residual blocks in each coupling.
        cond_dim: The width of the `condition` that every call must then pass.
        seed: For the initial weights.
        layers: The networks of another `PyramidFlow`, to share.
        log_widths: Its variable of the widths of the levels' bins, to share.
        name: The name of its operations.
    """

    def __init__(
        self,
        shape: Sequence[int],
        level_count: int = 256,
        *,
        latent: tfd.Distribution | None = None,
        network: NetworkSpec | None = None,
        block_count: int = 1,
        cond_dim: int = 0,
        seed: int = 0,
        layers: Mapping[str, Conditioner] | None = None,
        log_widths: tf.Variable | None = None,
        name: str | None = None,
    ) -> None:
        if layers is None:
            plans = plan_networks(shape, network or NetworkSpec(32, 1), block_count, cond_dim)
            layers = {
                key: Conditioner(plan.input_size, plan.output_size, plan.spec, seed * 1000 + index)
                for index, (key, plan) in enumerate(plans.items())
            }
        if log_widths is None:
            segment_count = pixel_mixture.count_segments(level_count)
            log_widths = tf.Variable(
                tf.fill([segment_count], math.log(16 / segment_count)), name="log_widths"
            )
        parameters = {
            "shape": shape,
            "level_count": level_count,
            "latent": latent,
            "cond_dim": cond_dim,
            "layers": layers,
            "log_widths": log_widths,
            "name": name,
        }
        super().__init__(shape, math.prod(shape), parameters=parameters)
        self.level_count, self.cond_dim, self.log_widths = level_count, cond_dim, log_widths
        self.latent = tfd.Normal(0.0, 1.0) if latent is None else latent
        self.networks = {key: LayerHolder(layer) for key, layer in layers.items()}
        stages = [stage for stage in iter_stages(*shape[:2]) if stage.pixel_count]
        self.stage_sizes = np.array([stage.pixel_count for stage in stages])
        self.order = np.concatenate(
            [np.add.outer(np.multiply(s.rows, shape[1]), s.columns).ravel() for s in stages],
            dtype=np.int32,
        )

    def get_named_weights(self) -> NamedWeights:
        return {"log_widths": self.log_widths} | {
            f"{name}.{key}": variable
            for name, network in self.networks.items()
            for key, variable in network.get_named_weights().items()
        }

    def initialize(self, x: tf.Tensor) -> None:
        """Scale the level axis to the differences between neighbors in the images `x`."""
        rows = tf.reshape(tf.cast(x, tf.float32), [len(x), -1, self.data_shape[2]])
        differences = rows - tf.roll(rows, 1, 1)
        distance = tf.sqrt(tf.reduce_mean(differences * differences) + 1)
        # On a longer axis, the coarsest pixels would start too far in the tails to be learned.
        distance = tf.maximum(distance, self.level_count / 16)
        levels_per_segment = self.level_count / self.log_widths.shape[0]
        log_width = tf.math.log(_INITIAL_DIFFERENCE * levels_per_segment / distance)
        self.log_widths.assign(tf.fill(self.log_widths.shape, log_width))

    def _run_networks(
        self, index: int, state: tf.Tensor, inputs: tf.Tensor, options: CallOptions
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the new hidden state and the raw numbers of the stage `index`."""
        inputs = append_condition(inputs, options, self.cond_dim, self.name)
        state += self.networks[f"input_{index}"](inputs, options)
        for key, block in self.networks.items():
            if key.startswith(f"block_{index}_"):
                state += block(state, options)
        return state, self.networks[f"output_{index}"](state, options)

    def _run_stages(
        self,
        batch_size: tf.Tensor,
        options: CallOptions,
        resolve_positions: Callable[[tf.Tensor], tf.Tensor],
    ) -> None:
        """Run the couplings' networks from coarse to fine.

        Args:
            batch_size: The number of images.
            options: For the networks.
            resolve_positions: Maps each stage's `[batch_size, pixel_count, size]` parameters to the
                positions of its pixels on the level axis.
        """
        channel_count, state = self.data_shape[2], tf.zeros([])
        brightness_unit = tf.reduce_sum(tf.exp(self.log_widths)) / 4
        known = inputs = [tf.zeros([batch_size, 1, 1, channel_count])]
        for index, stage in enumerate(iter_stages(*self.data_shape[:2])):
            if len(known) == 4:
                patches = tf.concat([known[0], known[2], known[3], known[1]], -1)
                known = [_crop(tf.nn.depth_to_space(patches, 2), stage.grid_shape)]
                state = self.networks[f"upsample_{index}"](state, options)
                state = _crop(tf.nn.depth_to_space(state, 2), stage.grid_shape)
            if stage.known_count == 1:
                inputs = [known[0] / brightness_unit, known[0] - _average(known[0], (3, 3))]
            positions = interpolated = _average(known[0], stage.window)
            if stage.pixel_count:
                state, raw = self._run_networks(index, state, tf.concat(inputs, -1), options)
                # Coarse pixels are far from their interpolation, in all channels alike.
                shift, raw = tf.split(raw, [1, -1], -1)
                offset = interpolated + shift * (brightness_unit / math.prod(stage.grid_shape))
                raw = _crop(tf.concat([offset, raw], -1), stage.shape)
                positions = resolve_positions(
                    tf.reshape(raw, [-1, stage.pixel_count, raw.shape[-1]])
                )
                positions = tf.reshape(positions, [-1, *stage.shape, channel_count])
                positions = _pad(positions, stage.grid_shape)
            known = [*known[: stage.known_count], positions]
            inputs = [*inputs, positions - interpolated]

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        x = tf.gather(tf.reshape(x, [-1, len(self.order), self.data_shape[2]]), self.order, axis=1)
        bins = LevelAxis.from_log_widths(self.log_widths, self.level_count).find_bins(x)
        features, raws = tf.split(bins.position, self.stage_sizes, 1), []

        def resolve_positions(raw: tf.Tensor) -> tf.Tensor:
            raws.append(raw)
            return features[len(raws) - 1]

        self._run_stages(tf.shape(x)[0], options, resolve_positions)
        invert = partial(pixel_mixture.invert, level_count=self.level_count, latent=self.latent)
        if options.use_xla:
            invert = tf.function(invert, jit_compile=True, autograph=False)
        results = invert(*tf.nest.map_structure(_flatten_pixels, (x, bins, tf.concat(raws, 1))))
        z, log_slope = (tf.reshape(result, [-1, *self.latent_shape]) for result in results)
        return z, tf.reduce_sum(log_slope, 1)

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        channel_count = self.data_shape[2]
        axis = LevelAxis.from_log_widths(self.log_widths, self.level_count)
        latents = tf.split(z, self.stage_sizes * channel_count, 1)
        pixels: list[tf.Tensor] = []
        sizes = (channel_count, channel_count + pixel_mixture.count_parameters(channel_count))
        # As a function, this is traced once for all stages.
        generate = tf.function(
            partial(pixel_mixture.forward, axis=axis, latent=self.latent),
            [tf.TensorSpec([None, size]) for size in sizes],
            autograph=False,
        )

        def resolve_positions(raw: tf.Tensor) -> tf.Tensor:
            z = tf.reshape(latents[len(pixels)], [-1, channel_count])
            x = tf.reshape(generate(z, _flatten_pixels(raw)), [-1, raw.shape[1], channel_count])
            pixels.append(x)
            # A straight-through gradient. The exact one is mostly 0, and inpainting stalls on it.
            bins = axis.find_bins(tf.stop_gradient(x))
            return bins.position + (x - tf.stop_gradient(x)) * bins.width

        self._run_stages(tf.shape(z)[0], options, resolve_positions)
        x = tf.gather(tf.concat(pixels, 1), np.argsort(self.order).astype(np.int32), axis=1)
        return tf.reshape(x, [-1, *self.data_shape])
