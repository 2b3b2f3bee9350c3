"""The base class of our bijectors: the value and the log-determinant come from one pass."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from nice_tf.bijectors.tfp_contract import CacheBypassMixin, ParameterPickleMixin
from nice_tf.core import runtime

type Shape = tuple[int, ...]
type ValueAndLogDet = tuple[tf.Tensor, tf.Tensor | float]
"""A batch of values and its log-determinant: `[batch_size]`, or a scalar for all rows."""
type MatmulFn = Callable[..., tf.Tensor]
type NamedWeights = dict[str, tf.Variable]


def _convolve(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(images, kernel, 1, "SAME")


class CallOptions(NamedTuple):
    """What a pass takes besides its input.

    Attributes:
        condition: float32 `[batch_size, cond_dim]`, for couplings built with a `cond_dim`.
        is_training: Whether the pass computes a training loss.
        use_xla: Whether a bijector may compile parts of itself with XLA, which an export must not.
        is_compiled: Whether XLA compiles the whole pass. A compiled part then needs a custom
            gradient, because constants of its automatic one would become arguments.
        network_dtype: What the conditioners compute in. Everything else stays float32.
        matmul: What the dense conditioners multiply with.
        convolve: What the convolutional conditioners apply a kernel with.
        activation_noise: `[batch_size, width]` noise for the dense conditioners' units, at least
            as wide as any layer's input.
    """

    condition: tf.Tensor | None = None
    is_training: bool = False
    use_xla: bool = False
    is_compiled: bool = False
    network_dtype: tf.DType = tf.float32
    matmul: MatmulFn = tf.matmul
    convolve: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = _convolve
    activation_noise: tf.Tensor | None = None


def route_condition(kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A `kwargs_split_fn` for `TransformedDistribution` that gives `condition=` to the bijector.

    TFP's default drops every keyword except `distribution_kwargs` and `bijector_kwargs`.
    """
    bijector_kwargs = dict(kwargs)
    distribution_kwargs = bijector_kwargs.pop("distribution_kwargs", {})
    bijector_kwargs |= bijector_kwargs.pop("bijector_kwargs", {})
    return distribution_kwargs, bijector_kwargs


def to_shape(shape: int | Sequence[int]) -> Shape:
    return tuple(tf.TensorShape(shape).as_list())


def sum_event_dims(values: tf.Tensor) -> tf.Tensor:
    """Sum `[batch_size, ...]` values to `[batch_size]`."""
    return tf.reduce_sum(values, axis=list(range(1, values.shape.rank)))


def create_frozen_variable(values: Any, name: str, dtype: tf.DType = tf.float32) -> tf.Variable:
    """Return a variable that is not trained. Unlike a constant, an export stores it only once."""
    return tf.Variable(np.asarray(values, dtype.as_numpy_dtype), trainable=False, name=name)


def map_over_batch_dims(
    function: Callable[[tf.Tensor, CallOptions], tf.Tensor],
    value: tf.Tensor,
    event_shape: Shape,
    condition: Any = None,
    options: CallOptions | None = None,
) -> tf.Tensor:
    """Apply a function of `[batch_size, *event_shape]` to a value with any leading dimensions.

    Args:
        function: Takes the flattened batch and its options, and returns `[batch_size, ...]`.
        value: `[..., *event_shape]`.
        event_shape: The trailing dimensions of `value`.
        condition: `[..., cond_dim]`, which is broadcast to the leading dimensions of `value`.
        options: Passed on to `function`. A condition in here must be `[batch_size, cond_dim]`.

    Raises:
        ValueError: If the shape of `value` does not end in `event_shape`.
    """
    batch_rank = value.shape.rank - len(event_shape)
    if batch_rank < 0 or not value.shape[batch_rank:].is_compatible_with(event_shape):
        raise ValueError(f"Expected a shape that ends in {event_shape}; got {value.shape}.")
    options = options or CallOptions()
    if batch_rank == 1 and condition is None and value.shape[1:].is_fully_defined():
        return function(value, options)
    batch_shape = tf.shape(value)[:batch_rank]
    if condition is not None:
        condition = tf.cast(condition, tf.float32)
        width = condition.shape[-1]
        condition = tf.broadcast_to(condition, tf.concat([batch_shape, [width]], 0))
        options = options._replace(
            condition=tf.reshape(condition, [tf.reduce_prod(batch_shape), width])
        )
    result = function(tf.reshape(value, [-1, *event_shape]), options)
    result_shape = tf.concat([batch_shape, tf.shape(result)[1:]], 0)
    return tf.ensure_shape(
        tf.reshape(result, result_shape), value.shape[:batch_rank] + result.shape[1:]
    )


class FlowBijector(CacheBypassMixin, ParameterPickleMixin, tfp.bijectors.Bijector):
    """A bijector between data of `data_shape` and latents of `latent_shape`.

    A subclass writes `inverse_and_log_det` and `forward_batch` for one batch dimension. TFP's
    methods follow from those two, with any leading shape and an optional `condition=`.

    Args:
        data_shape: The event shape of `x`.
        latent_shape: The event shape of `z`; by default `data_shape`.
        parameters: The subclass's constructor arguments, with its weights among them, so that
            `copy()` shares the weights, and `pickle` and `deepcopy` duplicate them.
        data_dtype: The dtype of `x`.
        latent_dtype: The dtype of `z`.
    """

    has_exact_gradient: ClassVar[bool] = True
    """Whether automatic differentiation of `forward` gives its true gradient."""

    def __init__(
        self,
        data_shape: int | Sequence[int],
        latent_shape: int | Sequence[int] | None = None,
        *,
        parameters: Mapping[str, Any],
        data_dtype: tf.DType = tf.float32,
        latent_dtype: tf.DType = tf.float32,
    ) -> None:
        runtime.disable_tensor_float_32()
        data_shape = to_shape(data_shape)
        latent_shape = data_shape if latent_shape is None else to_shape(latent_shape)
        super().__init__(
            forward_min_event_ndims=len(latent_shape),
            inverse_min_event_ndims=len(data_shape),
            parameters=parameters,
            name=parameters.get("name"),
        )
        self.data_shape: Shape = self._no_dependency(data_shape)
        self.latent_shape: Shape = self._no_dependency(latent_shape)
        self.data_dtype, self.latent_dtype = data_dtype, latent_dtype

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        """Return `z` and `log |det dz/dx|` for `x` of shape `[batch_size, *data_shape]`."""
        raise NotImplementedError

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        """Return `x` for `z` of shape `[batch_size, *latent_shape]`."""
        raise NotImplementedError

    def get_named_weights(self) -> NamedWeights:
        """Return the trainable variables by the keys that a run stores them under."""
        return {}

    @classmethod
    def _parameter_properties(cls, dtype: Any) -> dict[str, Any]:
        return {}  # No parameter has a batch dimension.

    def _forward(self, z: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        return map_over_batch_dims(self.forward_batch, z, self.latent_shape, **kwargs)

    def _inverse(self, x: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        return map_over_batch_dims(
            lambda *batch: self.inverse_and_log_det(*batch)[0], x, self.data_shape, **kwargs
        )

    def _inverse_log_det_jacobian(self, x: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        def compute_log_det(x: tf.Tensor, options: CallOptions) -> tf.Tensor:
            return tf.zeros(tf.shape(x)[:1]) + self.inverse_and_log_det(x, options)[1]

        return map_over_batch_dims(compute_log_det, x, self.data_shape, **kwargs)

    def _forward_dtype(self, dtype: Any, **_: Any) -> tf.DType:
        return self.data_dtype

    def _inverse_dtype(self, dtype: Any, **_: Any) -> tf.DType:
        return self.latent_dtype

    def _forward_event_shape(self, shape: tf.TensorShape) -> tf.TensorShape:
        return shape[: -len(self.latent_shape)].concatenate(self.data_shape)

    def _inverse_event_shape(self, shape: tf.TensorShape) -> tf.TensorShape:
        return shape[: -len(self.data_shape)].concatenate(self.latent_shape)

    def _forward_event_shape_tensor(self, shape: tf.Tensor) -> tf.Tensor:
        return tf.concat([shape[: -len(self.latent_shape)], self.data_shape], 0)

    def _inverse_event_shape_tensor(self, shape: tf.Tensor) -> tf.Tensor:
        return tf.concat([shape[: -len(self.data_shape)], self.latent_shape], 0)
