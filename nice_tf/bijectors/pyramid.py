"""A multi-scale flow of images, which transforms the pixels from coarse to fine.

It is a block-autoregressive model of discrete levels: each stage maps a block of pixels to latents,
given all pixels before it. The pixels of even row and column form the next coarser scale, down to a
single pixel.

A coarse scale has three stages (Reed et al., 2017). Their convolutional networks share a hidden
state, so each is small, and the last still sees the whole image. Fine pixels correlate too strongly
for so few stages. They follow an order of `scans.py`, with the network of `neighborhood.py`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from nice_tf.bijectors import neighborhood, pixel_mixture
from nice_tf.bijectors.base import CallOptions, FlowBijector, NamedWeights, ValueAndLogDet
from nice_tf.bijectors.conditioner import Conditioner, NetworkSpec, append_condition
from nice_tf.bijectors.layer_holder import LayerHolder
from nice_tf.bijectors.neighborhood import Images, NeighborhoodNetwork, NeighborhoodSpec
from nice_tf.bijectors.pixel_mixture import LevelAxis
from nice_tf.bijectors.pyramid_plan import get_coarse_shape, iter_stages, plan_networks
from nice_tf.bijectors.scans import plan_scans

_ABSENT_COPY = -30.0
"""The logit, and the level, of a copy that has no weight."""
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


def _swap_leading_axes(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(values, [1, 0, 2])


def _compute_positions(x: tf.Tensor, axis: LevelAxis) -> tf.Tensor:
    """Use a straight-through gradient. The exact one is mostly 0, and inpainting stalls on it."""
    bins = axis.find_bins(tf.stop_gradient(x))
    return bins.position + (x - tf.stop_gradient(x)) * bins.width


def _run_scan(
    network: NeighborhoodNetwork,
    images: Images,
    axis: LevelAxis,
    options: CallOptions,
    generate: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
) -> Images:
    """Return `images` with the pixels of one scan, which `generate` maps from latents and `raw`."""
    scan, weights = network.scan, network.read_weights()

    def run_stage(stage: tf.Tensor, x: tf.Tensor, positions: tf.Tensor) -> list[tf.Tensor]:
        start, stop = tf.unstack(tf.gather(scan.stage_bounds, [stage, stage + 1]))
        slots, indices = (
            tf.constant(part)[start:stop] for part in (scan.slots, scan.pixel_indices)
        )
        raw = network.predict_stage(Images(x, positions), slots, weights, axis, options)
        z = tf.linalg.matrix_transpose(tf.gather(x, indices))
        values = tf.linalg.matrix_transpose(generate(z, raw))
        updates = ((x, values), (positions, _compute_positions(values, axis)))
        return [stage + 1] + [
            tf.ensure_shape(tf.tensor_scatter_nd_update(old, indices[:, None], new), old.shape)
            for old, new in updates
        ]

    stage_count = len(scan.stage_bounds) - 1
    _, x, positions = tf.while_loop(
        lambda *_: True, run_stage, [tf.constant(0), *images], maximum_iterations=stage_count
    )
    return Images(x, positions)


class PyramidFlow(FlowBijector):
    """Maps `(height, width, channels)` pixels to a vector of latents, ordered from coarse to fine.

    The gradient of `forward` treats a pixel's effect on finer pixels as linear within its level.
    That is not the true gradient, so do not train through its samples.

    Args:
        shape: The shape of an image. Any side length works.
        level_count: The valid values are -0.5 to `level_count - 0.5`.
        latent: The scalar distribution of a latent, symmetric about 0. By default N(0, 1).
        network: The width of the hidden state, and the hidden layers of a residual block.
        block_count: The number of residual blocks in each coupling.
        scan: `tiles` or `wavefront`, the order of the fine pixels. By default all are coarse.
        fine_network: The size of the fine pixels' network.
        cond_dim: The width of the `condition` that every call must then pass.
        seed: For the initial weights.
        layers: The networks of another `PyramidFlow`, to share.
        log_widths: Its variable of the widths of the levels' bins, to share.
        fine_weights: Its variables of the fine pixels' networks, to share.
        name: The name of its operations.
    """

    has_exact_gradient = False

    def __init__(
        self,
        shape: Sequence[int],
        level_count: int = 256,
        *,
        latent: tfd.Distribution | None = None,
        network: NetworkSpec | None = None,
        block_count: int = 1,
        scan: str | None = None,
        fine_network: NeighborhoodSpec | None = None,
        cond_dim: int = 0,
        seed: int = 0,
        layers: Mapping[str, Conditioner] | None = None,
        log_widths: tf.Variable | None = None,
        fine_weights: Sequence[Mapping[str, tf.Variable]] | None = None,
        name: str | None = None,
    ) -> None:
        fine_network = fine_network or NeighborhoodSpec()
        spacing, scans = plan_scans(scan, shape[0], shape[1], fine_network.neighbor_count)
        if fine_weights is None:
            fine_weights = [
                neighborhood.create_weights(
                    neighborhood.get_weight_shapes(fine_network, plan, shape[2], cond_dim),
                    [seed, index],
                )
                for index, plan in enumerate(scans)
            ]
        coarse_shape = get_coarse_shape(shape, spacing)
        if layers is None:
            plans = plan_networks(
                coarse_shape, network or NetworkSpec(32, 1), block_count, cond_dim
            )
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
            "scan": scan,
            "fine_network": fine_network,
            "cond_dim": cond_dim,
            "layers": layers,
            "log_widths": log_widths,
            "fine_weights": fine_weights,
            "name": name,
        }
        super().__init__(shape, math.prod(shape), parameters=parameters)
        self.level_count, self.cond_dim, self.log_widths = level_count, cond_dim, log_widths
        self.latent = tfd.Normal(0.0, 1.0) if latent is None else latent
        self.networks = {key: LayerHolder(layer) for key, layer in layers.items()}
        self.fine_weights = [dict(weights) for weights in fine_weights]
        self._fine_networks = self._no_dependency(
            list(map(NeighborhoodNetwork, scans, fine_weights, strict=True))
        )
        self._coarse_shape = self._no_dependency(coarse_shape)
        stages = [stage for stage in iter_stages(*coarse_shape[:2]) if stage.pixel_count]
        self._stage_sizes = np.array([stage.pixel_count for stage in stages])
        self._coarse_order = spacing * np.concatenate(
            [np.add.outer(np.multiply(s.rows, shape[1]), s.columns).ravel() for s in stages],
            dtype=np.int32,
        )
        self.order = np.concatenate([self._coarse_order, *(plan.pixel_indices for plan in scans)])

    def get_named_weights(self) -> NamedWeights:
        groups = {name: network.get_named_weights() for name, network in self.networks.items()}
        groups |= {f"fine_{index}": weights for index, weights in enumerate(self.fine_weights)}
        return {"log_widths": self.log_widths} | {
            f"{name}.{key}": variable
            for name, weights in groups.items()
            for key, variable in weights.items()
        }

    def initialize(self, x: tf.Tensor) -> None:
        """Fit the level axis and the fine pixels' linear predictors to the images `x`."""
        rows = tf.reshape(tf.cast(x, tf.float32), [len(x), -1, self.data_shape[2]])
        differences = rows - tf.roll(rows, 1, 1)
        distance = tf.sqrt(tf.reduce_mean(differences * differences) + 1)
        # On a longer axis, the coarsest pixels would start too far in the tails to be learned.
        distance = tf.maximum(distance, self.level_count / 16)
        levels_per_segment = self.level_count / self.log_widths.shape[0]
        log_width = tf.math.log(_INITIAL_DIFFERENCE * levels_per_segment / distance)
        self.log_widths.assign(tf.fill(self.log_widths.shape, log_width))
        axis = LevelAxis.from_log_widths(self.log_widths, self.level_count)
        for network in self._fine_networks:
            network.initialize(Images.from_rows(rows, axis.find_bins(rows).position))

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

    def _run_coarse_stages(
        self,
        batch_size: tf.Tensor,
        axis: LevelAxis,
        options: CallOptions,
        resolve_positions: Callable[[tf.Tensor], tf.Tensor],
    ) -> None:
        """Run the networks of the coarse scales.

        Args:
            batch_size: The number of images.
            axis: The levels' bins.
            options: For the networks.
            resolve_positions: Maps each stage's `[batch_size, pixel_count, size]` parameters to the
                positions of its pixels on the level axis.
        """
        channel_count, state = self.data_shape[2], tf.zeros([])
        brightness_unit = axis.brightness_unit
        known = inputs = [tf.zeros([batch_size, 1, 1, channel_count])]
        for index, stage in enumerate(iter_stages(*self._coarse_shape[:2])):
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
        x = tf.reshape(x, [-1, len(self.order), self.data_shape[2]])
        axis = LevelAxis.from_log_widths(self.log_widths, self.level_count)
        positions, coarse_raws = axis.find_bins(x).position, []
        coarse_positions = tf.gather(positions, self._coarse_order, axis=1)
        stage_positions = tf.split(coarse_positions, self._stage_sizes, 1)

        def resolve_positions(raw: tf.Tensor) -> tf.Tensor:
            coarse_raws.append(raw)
            return stage_positions[len(coarse_raws) - 1]

        self._run_coarse_stages(tf.shape(x)[0], axis, options, resolve_positions)
        images = Images.from_rows(x, positions)
        raws = [network.predict(images, axis, options) for network in self._fine_networks]
        raws = [_swap_leading_axes(tf.concat(coarse_raws, 1)), *raws]
        padding = [(0, 0), (0, 0), (0, raws[-1].shape[2] - raws[0].shape[2])]
        raws[0] = tf.pad(raws[0], padding, constant_values=_ABSENT_COPY)
        x = tf.gather(_swap_leading_axes(x), self.order)
        pixels = _flatten_pixels(x)
        invert = partial(pixel_mixture.invert, level_count=self.level_count, latent=self.latent)
        if options.use_xla and not options.is_compiled:
            invert = tf.function(invert, jit_compile=True, autograph=False)
        results = invert(pixels, axis.find_bins(pixels), _flatten_pixels(tf.concat(raws, 0)))
        z, log_slope = (tf.reshape(result, tf.shape(x)) for result in results)
        z = tf.reshape(_swap_leading_axes(z), [-1, *self.latent_shape])
        return z, tf.reduce_sum(log_slope, [0, 2])

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        channel_count, pixel_count = self.data_shape[2], len(self.order)
        axis = LevelAxis.from_log_widths(self.log_widths, self.level_count)
        z = tf.reshape(z, [-1, pixel_count, channel_count])
        latents = tf.split(z[:, : len(self._coarse_order)], self._stage_sizes, 1)
        pixels: list[tf.Tensor] = []

        @cache
        def trace_forward(*sizes: int) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
            """One trace serves all stages whose `raw` has the same size."""
            forward = partial(pixel_mixture.forward, axis=axis, latent=self.latent)
            specs = [tf.TensorSpec([None, size]) for size in sizes]
            return tf.function(forward, specs, autograph=False)

        def generate(z: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
            x = trace_forward(z.shape[2], raw.shape[2])(_flatten_pixels(z), _flatten_pixels(raw))
            return tf.reshape(x, tf.shape(z))

        def resolve_positions(raw: tf.Tensor) -> tf.Tensor:
            pixels.append(generate(latents[len(pixels)], raw))
            return _compute_positions(pixels[-1], axis)

        self._run_coarse_stages(tf.shape(z)[0], axis, options, resolve_positions)
        # In `x`, each pixel's latent is replaced by its value when its stage has run.
        x = tf.concat([*pixels, z[:, len(self._coarse_order) :]], 1)
        x = tf.gather(x, np.argsort(self.order).astype(np.int32), axis=1)
        if self._fine_networks:
            images = Images.from_rows(x, _compute_positions(x, axis))
            for network in self._fine_networks:
                images = _run_scan(network, images, axis, options, generate)
            x = tf.transpose(images.values, [2, 0, 1])
        return tf.reshape(x, [-1, *self.data_shape])
