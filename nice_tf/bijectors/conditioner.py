"""The Keras network that gives a coupling its parameters."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nice_tf.bijectors.base import CallOptions, NamedWeights

_ACTIVATIONS = {"relu": tf.nn.relu, "silu": lambda h: h * tf.sigmoid(h)}
_INPUT_NOISE_SCALE = 0.4


@dataclass(frozen=True)
class NetworkSpec:
    """The size and form of a coupling's network.

    Attributes:
        units: The width of each hidden layer.
        hidden: The number of hidden layers.
        activation: `relu` or `silu`.
        convolutional: Use 3 x 3 convolutions over `[height, width, channels]`, not dense layers.
        zero_output: Start the last layer at zero, and so the coupling as the identity.
        pointwise_hidden: Make the convolutions between the first and the last 1 x 1, as in Glow.
    """

    units: int = 256
    hidden: int = 2
    activation: str = "relu"
    convolutional: bool = False
    zero_output: bool = True
    pointwise_hidden: bool = False

    def get_widths(self, input_size: int, output_size: int) -> list[int]:
        """Return the width of the input, of each hidden layer and of the output."""
        return [input_size, *[self.units] * self.hidden, output_size]

    def get_kernel_shapes(self, input_size: int, output_size: int) -> list[tuple[int, ...]]:
        """Return the shape of each layer's kernel."""
        shapes: list[tuple[int, ...]] = []
        for index, sizes in enumerate(pairwise(self.get_widths(input_size, output_size))):
            side = 1 if self.pointwise_hidden and 0 < index < self.hidden else 3
            shapes.append((side, side, *sizes) if self.convolutional else sizes)
        return shapes


def append_condition(
    inputs: tf.Tensor, options: CallOptions, cond_dim: int, name: str
) -> tf.Tensor:
    """Return `inputs` with `options.condition` appended to the last axis at every position.

    Raises:
        ValueError: If the bijector `name` gets no condition of width `cond_dim`.
    """
    if not cond_dim:
        return inputs
    condition = options.condition
    if condition is None or condition.shape[-1] != cond_dim:
        raise ValueError(
            f"{name} needs a condition of width cond_dim={cond_dim}; got "
            f"{None if condition is None else condition.shape}. A stock "
            "TransformedDistribution drops `condition=`: give it "
            "`kwargs_split_fn=nice_tf.bijectors.route_condition`, and use our Chain."
        )
    if grid_shape := inputs.shape.as_list()[1:-1]:
        condition = tf.reshape(condition, [-1, *[1] * len(grid_shape), cond_dim])
        condition = tf.tile(condition, [1, *grid_shape, 1])
    return tf.concat([inputs, condition], -1)


class Conditioner(keras.layers.Layer):
    """`spec.hidden` layers and a linear output.

    The weights stay float32, so one network serves mixed-precision training and float32 scoring.
    They start uniform within 1 / sqrt(fan-in), as PyTorch's do.

    Args:
        input_size: The length of the input's last axis.
        output_size: The length of the output's last axis.
        spec: The hidden layers.
        seed: For the initial weights.
    """

    def __init__(self, input_size: int, output_size: int, spec: NetworkSpec, seed: int = 0) -> None:
        super().__init__(autocast=False, dtype="float32")
        self.input_size, self.output_size = input_size, output_size
        self.spec, self.seed = spec, seed
        rng = np.random.default_rng(seed)
        self.kernels, self.biases = [], []
        for index, shape in enumerate(spec.get_kernel_shapes(input_size, output_size)):
            is_zero = spec.zero_output and index == spec.hidden
            bound = 0.0 if is_zero else np.prod(shape[:-1]) ** -0.5
            kernel, bias = (rng.uniform(-bound, bound, size) for size in (shape, shape[-1]))
            self.kernels.append(self._create_weight(f"kernel_{index}", kernel))
            self.biases.append(self._create_weight(f"bias_{index}", bias))
        self._noise_offsets = tuple(rng.random(spec.hidden + 1))
        self.built = True

    def _create_weight(self, name: str, values: np.ndarray) -> keras.Variable:
        initial_value = tf.constant(values.astype(np.float32))
        return self.add_weight(values.shape, initializer=lambda *_, **__: initial_value, name=name)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self.input_size, self.output_size, self.spec, self.seed)
        return type(self), arguments, self.get_weights()

    def __setstate__(self, weights: list[np.ndarray]) -> None:
        self.set_weights(weights)

    def get_named_weights(self) -> NamedWeights:
        """Return the variables as `kernel_0`, `bias_0` and so on."""
        return {weight.name: weight.value for weight in self.weights}

    def _add_noise(self, h: tf.Tensor, index: int, noise: tf.Tensor) -> tf.Tensor:
        """Shift the inputs or scale the hidden units. Each layer takes its own slice of `noise`."""
        start = int(self._noise_offsets[index] * (noise.shape[1] - h.shape[1]))
        noise = tf.cast(noise[:, start : start + h.shape[1]], h.dtype)
        return h + (h if index else _INPUT_NOISE_SCALE) * noise

    def call(self, h: tf.Tensor, options: CallOptions | None = None) -> tf.Tensor:
        """Map `[batch_size, ..., input_size]` to float32 `[batch_size, ..., output_size]`."""
        options = options or CallOptions()
        h = tf.cast(h, options.network_dtype)
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            if index:
                h = _ACTIVATIONS[self.spec.activation](h)
            if options.activation_noise is not None:
                h = self._add_noise(h, index, options.activation_noise)
            kernel, bias = tf.cast(kernel.value, h.dtype), tf.cast(bias.value, h.dtype)
            if self.spec.convolutional:
                h = options.convolve(h, kernel)
            else:
                # The check keeps oneDNN from fusing the bias in, which costs 15 µs a layer.
                h = tf.ensure_shape(options.matmul(h, kernel), [*h.shape[:-1], kernel.shape[1]])
            h = tf.nn.bias_add(h, bias)
        return tf.cast(h, tf.float32)
