"""The flow as a TFP distribution. The change of variables is written here and nowhere else."""

from typing import Any

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from nice_tf.bijectors import CallOptions, Chain, route_condition
from nice_tf.bijectors.base import map_over_batch_dims
from nice_tf.bijectors.tfp_contract import ParameterPickleMixin, pass_by_reference


def get_condition_width(distribution: tfd.Distribution) -> int:
    """Return the width of the `condition` that `distribution` needs, or 0 if it needs none."""
    steps = [module for module in distribution.submodules if hasattr(module, "cond_dim")]
    # A step with a `cond_dim` computes the condition of the steps inside it.
    inner_ids = {id(module) for step in steps for module in step.submodules}
    return max((step.cond_dim for step in steps if id(step) not in inner_ids), default=0)


@pass_by_reference
class FlowDistribution(ParameterPickleMixin, tfd.TransformedDistribution):
    """`log p(x) = log base(z) + log |det dz/dx|`, with one pass of each network.

    `log_prob`, `prob` and `sample` take `condition=`, float32 `[..., cond_dim]`, if the chain
    needs one. `log_prob` casts `x` to the distribution's dtype, and returns float32 nats.

    Args:
        distribution: The base distribution of `z`.
        bijector: The chain from `z` to `x`.
        name: The name of its operations.
    """

    def __init__(self, distribution: tfd.Distribution, bijector: Chain, name: str = "flow") -> None:
        parameters = {"distribution": distribution, "bijector": bijector, "name": name}
        super().__init__(distribution, bijector, route_condition, parameters=parameters, name=name)
        self._data_shape = self._no_dependency(tuple(self.event_shape))

    @property
    def reparameterization_type(self) -> Any:
        """A sample has no usable gradient if a step's `forward` has only an approximate one."""
        if all(getattr(step, "has_exact_gradient", True) for step in self.bijector.submodules):
            return super().reparameterization_type
        return tfd.NOT_REPARAMETERIZED

    @classmethod
    def _parameter_properties(cls, dtype: Any, num_classes: Any = None) -> dict[str, Any]:
        return dict(tfd.TransformedDistribution.parameter_properties(dtype, num_classes))

    def inverse_and_log_prob(
        self, x: tf.Tensor, options: CallOptions
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the `[batch_size, event_size]` latents of a batch, and its `log_prob`."""
        z, log_det = self.bijector.inverse_and_log_det(x, options)
        return z, self.distribution.log_prob(z) + log_det

    def _log_prob(self, x: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        _, bijector_kwargs = route_condition(kwargs)
        return map_over_batch_dims(
            lambda *batch: self.inverse_and_log_prob(*batch)[1],
            tf.cast(x, self.dtype),
            self._data_shape,
            **bijector_kwargs,
        )

    def _prob(self, x: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        return tf.exp(self._log_prob(x, **kwargs))
