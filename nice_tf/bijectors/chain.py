"""A chain of bijectors that runs each network once for the value and the log-determinant."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import tensorflow as tf
from tensorflow_probability import bijectors as tfb

from nice_tf.bijectors.base import (
    CallOptions,
    FlowBijector,
    NamedWeights,
    ValueAndLogDet,
    map_over_batch_dims,
)
from nice_tf.bijectors.coupling import Coupling
from nice_tf.bijectors.partition import Partition
from nice_tf.bijectors.tfp_contract import CacheBypassMixin, ParameterPickleMixin, pass_by_reference


def _group_by_partition(steps: Iterable[tfb.Bijector]) -> Iterator[tuple[Partition | None, Any]]:
    """Group consecutive couplings with one partition, whose halves need no merging in between."""
    return groupby(steps, lambda step: step.partition if isinstance(step, Coupling) else None)


def _invert_step(step: tfb.Bijector, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
    if isinstance(step, FlowBijector | Chain):
        return step.inverse_and_log_det(x, options)
    x = tf.identity(x)  # A new tensor misses the stock bijector's cache.
    return step.inverse(x), step.inverse_log_det_jacobian(x, event_ndims=x.shape.rank - 1)


def _apply_step(step: tfb.Bijector, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
    if isinstance(step, FlowBijector | Chain):
        return step.forward_batch(z, options)
    return step.forward(tf.identity(z))


@pass_by_reference
class Chain(CacheBypassMixin, ParameterPickleMixin, tfb.Chain):
    """A `tfb.Chain` that never answers from TFP's cache, and passes `condition=` to every step.

    Args:
        bijectors: Ours or TFP's. As in TFP, the first is the one nearest the data.
        name: The name of its operations.
    """

    def __init__(self, bijectors: Sequence[tfb.Bijector], name: str = "flow") -> None:
        parameters = {"bijectors": tuple(bijectors), "name": name}
        super().__init__(list(bijectors), parameters=parameters, name=name)

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        """Return `z` and `log |det dz/dx|` for `x` with one batch dimension."""
        log_dets = []
        for partition, steps in _group_by_partition(self.bijectors):
            value = x if partition is None else partition.split(x)
            for step in steps:
                if partition is None:
                    value, log_det = _invert_step(step, value, options)
                else:
                    value, log_det = step.inverse_halves(value, options)
                log_dets.append(log_det)
            x = value if partition is None else partition.merge(value)
        constant = sum(float(term) for term in log_dets if not tf.is_tensor(term))
        return x, sum((term for term in log_dets if tf.is_tensor(term)), constant)

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        """Return `x` for `z` with one batch dimension."""
        for partition, steps in _group_by_partition(reversed(self.bijectors)):
            value = z if partition is None else partition.split(z)
            for step in steps:
                if partition is None:
                    value = _apply_step(step, value, options)
                else:
                    value = step.forward_halves(value, options)
            z = value if partition is None else partition.merge(value)
        return z

    def get_named_weights(self) -> NamedWeights:
        """Return the trainable variables of our steps, by `STEP.KEY`."""
        return {
            f"{step.name}.{key}": variable
            for step in self.bijectors
            if isinstance(step, FlowBijector | Chain)
            for key, variable in step.get_named_weights().items()
        }

    def _can_run_in_one_pass(self, kwargs: dict[str, Any]) -> bool:
        """TFP's traversal is needed for stock steps, and for keywords addressed to one step."""
        are_ours = {isinstance(step, FlowBijector) for step in self.bijectors}
        return are_ours == {True} and kwargs.keys() <= {"condition", "options"}

    def _forward(self, z: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        if not self._can_run_in_one_pass(kwargs):
            return super()._forward(z, **kwargs)
        return map_over_batch_dims(self.forward_batch, z, self.bijectors[-1].latent_shape, **kwargs)

    def _inverse(self, x: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        if not self._can_run_in_one_pass(kwargs):
            return super()._inverse(x, **kwargs)
        shape = self.bijectors[0].data_shape
        return map_over_batch_dims(
            lambda *batch: self.inverse_and_log_det(*batch)[0], x, shape, **kwargs
        )

    def _address_steps(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """TFP gives a step only the keywords under its name."""
        common = {key: kwargs[key] for key in ("condition", "options") if key in kwargs}
        return kwargs | {
            step.name: common | kwargs.get(step.name, {})
            for step in self.bijectors
            if isinstance(step, FlowBijector | Chain)
        }

    def _walk_forward(self, step_fn: Any, x: Any, **kwargs: Any) -> Any:
        return super()._walk_forward(step_fn, x, **self._address_steps(kwargs))

    def _walk_inverse(self, step_fn: Any, y: Any, **kwargs: Any) -> Any:
        return super()._walk_inverse(step_fn, y, **self._address_steps(kwargs))
