"""Glow's split: half of the channels leave the flow, under a prior that reads the other half."""

import math
from collections.abc import Sequence

import tensorflow as tf

from nice_tf.bijectors.base import CallOptions, FlowBijector, NamedWeights, ValueAndLogDet, to_shape
from nice_tf.bijectors.chain import Chain
from nice_tf.bijectors.conditioner import NetworkSpec
from nice_tf.bijectors.coupling import AffineCoupling, Coupling
from nice_tf.bijectors.partition import Partition


class Split(FlowBijector):
    """Standardizes the second half of the last axis, and passes the first half on to `inner`.

    A Gaussian prior with a learned mean and scale equals an affine coupling over N(0, 1). The
    latent is one vector: the flattened result of `inner`, and then the standardized half.

    Args:
        shape: The event shape, such as `(height, width, channels)`.
        inner: The rest of the flow, for data of the kept half's shape. By default the identity.
        prior: A coupling of `shape` whose transformed half is split off. By default an affine one
            whose network is a single layer that starts at zero, as in Glow.
        name: The name of its operations.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        inner: FlowBijector | Chain | None = None,
        prior: Coupling | None = None,
        name: str | None = None,
    ) -> None:
        *grid_shape, size = to_shape(shape)
        if prior is None:
            prior = AffineCoupling(
                shape,
                partition=Partition.contiguous(size // 2, size - size // 2),
                moves=1,
                network=NetworkSpec(hidden=0, convolutional=len(grid_shape) == 2),
            )
        if prior.data_shape != (*grid_shape, size) or prior.transformed_half != 1:
            raise ValueError(
                f"prior must have shape={shape} and moves=1; got {prior.data_shape} and "
                f"moves={prior.transformed_half}."
            )
        kept_shape, split_shape = ((*grid_shape, count) for count in prior.partition.sizes)
        inner_shape = kept_shape if inner is None else inner.inverse_event_shape(kept_shape)
        parameters = {"shape": shape, "inner": inner, "prior": prior, "name": name}
        super().__init__(shape, math.prod(prior.data_shape), parameters=parameters)
        self.inner, self.prior = inner, prior
        self._part_shapes = self._no_dependency((to_shape(inner_shape), split_shape))

    def get_named_weights(self) -> NamedWeights:
        return {
            f"{name}.{key}": variable
            for name, part in (("prior", self.prior), ("inner", self.inner))
            if part is not None
            for key, variable in part.get_named_weights().items()
        }

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        (kept, z), log_det = self.prior.inverse_halves(self.prior.partition.split(x), options)
        if self.inner is not None:
            kept, inner_log_det = self.inner.inverse_and_log_det(kept, options)
            log_det += inner_log_det
        parts = [tf.reshape(part, [-1, math.prod(part.shape[1:])]) for part in (kept, z)]
        return tf.concat(parts, 1), log_det

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        parts = tf.split(z, [math.prod(shape) for shape in self._part_shapes], 1)
        kept, z = (
            tf.reshape(part, [-1, *shape])
            for part, shape in zip(parts, self._part_shapes, strict=True)
        )
        if self.inner is not None:
            kept = self.inner.forward_batch(kept, options)
        return self.prior.partition.merge(self.prior.forward_halves((kept, z), options))
