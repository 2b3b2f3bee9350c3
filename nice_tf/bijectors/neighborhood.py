"""The network of a `PyramidFlow`'s fine pixels: a perceptron of each pixel's earlier neighbors.

It reads the neighbors' differences from their mean, in units of the local contrast, and predicts in
the same units. So what it learns on one texture holds at every brightness and contrast. Each group
of a scan has its own linear predictor and first layer. The residual blocks and the output
layer serve all groups.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import pixel_mixture
from nice_tf.bijectors.base import CallOptions, Shape
from nice_tf.bijectors.pixel_mixture import LevelAxis
from nice_tf.bijectors.scans import Scan

_MEAN_NEIGHBOR_COUNT = 4
_MIN_CONTRAST = 0.125
"""On the level axis, where a level of a photograph starts about this wide."""
_OUTPUT_UNIT = 0.4
"""The scale of a typical prediction error, as a fraction of the contrast."""
_INITIAL_COPY_LOGIT, _MAX_LOG_SLOPE = -3.0, 8.0
_RIDGE = 1e-3


@dataclass(frozen=True)
class NeighborhoodSpec:
    """The size of the perceptron of a `PyramidFlow`'s fine pixels.

    Attributes:
        neighbor_count: How many of the nearest earlier pixels it reads. At least 4.
        units: The width of its layers.
        block_count: The number of its residual blocks.
        can_copy: Give each neighbor's exact level a probability of its own.
    """

    neighbor_count: int = 32
    units: int = 128
    block_count: int = 2
    can_copy: bool = False


def get_weight_shapes(
    spec: NeighborhoodSpec, scan: Scan, channel_count: int, cond_dim: int
) -> dict[str, Shape]:
    """Return the shape of each weight of the network of `scan`."""
    group_count, units = len(scan.stages), spec.units
    input_size = spec.neighbor_count * channel_count
    output_size = pixel_mixture.count_parameters(channel_count)
    output_size += (2 + spec.neighbor_count) * spec.can_copy
    shapes: dict[str, Shape] = {
        "whitening": (group_count, input_size, input_size),
        "linear_kernel": (group_count, input_size, channel_count),
        "input_kernel": (group_count, input_size + channel_count + 2, units),
        "row_bias": (scan.shape[0], units),
        "column_bias": (scan.shape[1], units),
        "output_kernel": (units, output_size),
        "output_bias": (group_count, output_size),
    }
    for index in range(spec.block_count):
        shapes[f"hidden_bias_{index}"] = (units,)
        shapes[f"hidden_kernel_{index}"] = shapes[f"projection_kernel_{index}"] = (units, units)
    return shapes | ({"condition.kernel_0": (cond_dim, units)} if cond_dim else {})


def create_weights(shapes: Mapping[str, Shape], seed: Sequence[int]) -> dict[str, tf.Variable]:
    """Return weights of `shapes`, with which the network predicts the neighbors' mean."""
    rng, weights = np.random.default_rng(seed), {}
    for key, shape in shapes.items():
        values = np.zeros(shape, np.float32)
        if key.startswith(("input_kernel", "hidden_kernel")):
            values += rng.uniform(-1, 1, shape) / np.sqrt(shape[-2])
        elif key == "whitening":
            values += np.eye(shape[-1])
        weights[key] = tf.Variable(values, name=key)
    return weights


class Images(NamedTuple):
    """Two views of a batch, each `[pixel_count, channel_count, batch_size]`.

    With the batch last, a gather copies long rows.

    Attributes:
        values: The pixels. While sampling, those of later stages hold their latents.
        positions: Of the pixels on the level axis.
    """

    values: tf.Tensor
    positions: tf.Tensor

    @classmethod
    def from_rows(cls, values: tf.Tensor, positions: tf.Tensor) -> Images:
        """Convert from `[batch_size, pixel_count, channel_count]`."""
        return cls(tf.transpose(values, [1, 2, 0]), tf.transpose(positions, [1, 2, 0]))


class _Neighborhoods(NamedTuple):
    """What the `N = slot_count * batch_size` pixels of each group read.

    Attributes:
        differences: `[group_count, channel_count * neighbor_count, N]`, in units of `contrast`.
        mean: `[group_count, channel_count, N]`.
        contrast: `[group_count, 1, N]`.
        levels: Like `differences`: the neighbors' levels, or the first pixel's outside the image.
    """

    differences: tf.Tensor
    mean: tf.Tensor
    contrast: tf.Tensor
    levels: tf.Tensor


def _average_neighbors(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 2, keepdims=True))
    return tf.reduce_sum(values * weights, 2, keepdims=True)


def _describe_copies(outputs: tf.Tensor, levels: tf.Tensor, level_count: int) -> tf.Tensor:
    """Return the logits and the levels of the copies. Those near a predicted level gain weight."""
    center, log_slope, logits = tf.split(outputs, [1, 1, -1], 2)
    levels = tf.clip_by_value(levels, 0.0, level_count - 1.0)
    distance = tf.abs(levels[..., : logits.shape[2]] * (4 / level_count) - 2 - center)
    logits += _INITIAL_COPY_LOGIT - distance * tf.exp(tf.minimum(log_slope, _MAX_LOG_SLOPE))
    return tf.concat([logits, levels], 2)


class NeighborhoodNetwork:
    """Predicts the pixels of one scan."""

    def __init__(self, scan: Scan, weights: Mapping[str, tf.Variable]) -> None:
        self.scan, self._weights = scan, dict(weights)
        self._channel_count = weights["linear_kernel"].shape[2]

    def _read_neighborhoods(
        self, images: Images, coordinates: tf.Tensor, offsets: tf.Tensor, *, is_training: bool
    ) -> _Neighborhoods:
        (height, width), channel_count = self.scan.shape, self._channel_count
        rows, columns = tf.unstack(coordinates[:, :, None] + offsets[..., None])
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        indices = tf.where(is_inside, rows * width + columns, 0)
        # From here on, the axes are group, channel, neighbor, slot and image.
        indices = channel_count * indices[:, None] + tf.range(channel_count)[:, None, None]
        mask = tf.cast(is_inside, tf.float32)[:, None, :, :, None]
        closeness = mask / tf.cast(tf.reduce_sum(offsets**2, 0), tf.float32)[:, None, :, None, None]
        values, positions = (
            tf.reshape(part, [height * width * channel_count, -1]) for part in images
        )
        nearest = np.s_[:, :, :_MEAN_NEIGHBOR_COUNT]
        mean = _average_neighbors(tf.gather(positions, indices[nearest]), closeness[nearest] ** 2)
        differences = (tf.gather(positions, indices) - mean) * mask
        if is_training:
            # Only the level axis would get this gradient. It takes a quarter of a step, and its
            # expectation vanishes as the network learns what the differences predict.
            differences = tf.stop_gradient(differences)
        contrast = _average_neighbors(tf.abs(differences), closeness)
        contrast = tf.reduce_mean(contrast, 1, keepdims=True) + _MIN_CONTRAST
        levels = tf.gather(tf.floor(tf.stop_gradient(values) + 0.5), indices)
        return _Neighborhoods(
            *(
                tf.reshape(part, [part.shape[0], part.shape[1] * part.shape[2], -1])
                for part in (differences * (1 / contrast), mean, contrast, levels)
            )
        )

    def read_weights(self) -> dict[str, tf.Tensor]:
        """Return the weights' values, with the whitening folded into the kernels."""
        weights = {key: tf.convert_to_tensor(weight) for key, weight in self._weights.items()}
        whitening = weights.pop("whitening")
        kernel, summary_kernel = tf.split(weights["input_kernel"], [whitening.shape[1], -1], 1)
        return weights | {
            "input_kernel": tf.concat([whitening @ kernel, summary_kernel], 1),
            "linear_kernel": whitening @ weights["linear_kernel"],
        }

    def _predict(
        self,
        images: Images,
        coordinates: tf.Tensor,
        select_groups: Callable[..., tf.Tensor],
        weights: Mapping[str, tf.Tensor],
        axis: LevelAxis,
        options: CallOptions,
    ) -> tf.Tensor:
        def multiply(h: tf.Tensor, kernel: tf.Tensor, **keywords: bool) -> tf.Tensor:
            h, kernel = (tf.cast(part, options.network_dtype) for part in (h, kernel))
            return tf.cast(tf.matmul(h, kernel, **keywords), tf.float32)

        offsets = select_groups(tf.constant(self.scan.neighbor_offsets), axis=1)
        differences, mean, contrast, levels = self._read_neighborhoods(
            images, coordinates, offsets, is_training=options.is_training
        )
        summaries = [mean / axis.brightness_unit, tf.math.log(contrast), tf.ones_like(contrast)]
        features = tf.concat([differences, *summaries], 1)
        h = multiply(features, select_groups(weights["input_kernel"]), transpose_a=True)
        group_count, batch_size, units = h.shape[0], tf.shape(images.values)[2], h.shape[2]
        last_pixel = np.subtract(self.scan.shape, 1, dtype=np.int32)[:, None]
        rows, columns = tf.unstack(tf.minimum(tf.reshape(coordinates, [2, -1]), last_pixel))
        bias = tf.gather(weights["row_bias"], rows) + tf.gather(weights["column_bias"], columns)
        h = tf.reshape(h, [tf.size(rows), batch_size, units]) + bias[:, None]
        if "condition.kernel_0" in weights:
            h += options.condition @ weights["condition.kernel_0"]
        h = tf.reshape(h, [-1, units])
        for index in range(sum(key.startswith("hidden_kernel") for key in weights)):
            hidden = (
                multiply(h, weights[f"hidden_kernel_{index}"]) + weights[f"hidden_bias_{index}"]
            )
            h += multiply(tf.nn.relu(hidden), weights[f"projection_kernel_{index}"])
        outputs = multiply(h, weights["output_kernel"])
        outputs = tf.reshape(outputs, [group_count, -1, outputs.shape[1]])
        outputs += select_groups(weights["output_bias"])[:, None]
        linear = tf.matmul(select_groups(weights["linear_kernel"]), differences, transpose_a=True)
        prediction, unit = map(
            tf.linalg.matrix_transpose, (mean + contrast * linear, _OUTPUT_UNIT * contrast)
        )
        outputs, copies = tf.split(
            outputs, [pixel_mixture.count_parameters(self._channel_count), -1], 2
        )
        if copies.shape[2]:
            copies = _describe_copies(copies, tf.linalg.matrix_transpose(levels), axis.level_count)
        outputs = pixel_mixture.rescale(outputs, unit, self._channel_count)
        raw = tf.concat([prediction, outputs, copies], 2)
        return tf.reshape(raw, [tf.size(rows), batch_size, raw.shape[2]])

    def predict(self, images: Images, axis: LevelAxis, options: CallOptions) -> tf.Tensor:
        """Return `raw` of `pixel_mixture.invert`, as `[len(scan.slots), batch_size, size]`."""
        scan, weights = self.scan, self.read_weights()
        coordinates = tf.constant(scan.coordinates)
        raw = self._predict(images, coordinates, lambda part, **_: part, weights, axis, options)
        return raw if len(scan.slots) == scan.stages.size else tf.gather(raw, scan.slots)

    def predict_stage(
        self,
        images: Images,
        slots: tf.Tensor,
        weights: Mapping[str, tf.Tensor],
        axis: LevelAxis,
        options: CallOptions,
    ) -> tf.Tensor:
        """`predict` the `slots` of one stage, with `weights` from `read_weights`."""
        coordinates = tf.gather(self.scan.coordinates.reshape(2, 1, -1), slots, axis=2)
        group = tf.reshape(slots[0] // self.scan.stages.shape[1], [1])
        select_group = partial(tf.gather, indices=group)
        return self._predict(images, coordinates, select_group, weights, axis, options)

    def initialize(self, images: Images) -> None:
        """Fit the whitening, and the linear predictors by least squares, to `images`."""
        scan = self.scan
        differences, mean, contrast, _ = self._read_neighborhoods(
            images, scan.coordinates, scan.neighbor_offsets, is_training=False
        )
        indices = np.zeros(scan.stages.shape, np.int32)
        indices.flat[scan.slots] = scan.pixel_indices
        pixels = tf.transpose(tf.gather(images.positions, indices), [0, 2, 1, 3])
        targets = ((tf.reshape(pixels, mean.shape) - mean) / contrast).numpy()
        is_inside = np.repeat(indices > 0, images.values.shape[2], 1)[:, None]
        inputs = is_inside * differences.numpy().astype(np.float64)
        # The identity's share keeps a few images from fitting noise.
        count = is_inside.sum(2, keepdims=True) + 1
        covariance = inputs @ inputs.mT / count + (_RIDGE + 1 / count) * np.eye(inputs.shape[1])
        variances, axes = np.linalg.eigh(covariance)
        whitening = axes * variances[:, None] ** -0.5 @ axes.mT
        coefficients = np.linalg.solve(covariance @ whitening, inputs @ targets.mT / count)
        self._weights["whitening"].assign(whitening)
        self._weights["linear_kernel"].assign(coefficients)
