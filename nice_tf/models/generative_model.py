"""The queries of a model whose latents map back to the data."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import tensorflow as tf

from nice_tf.core import stateless_random
from nice_tf.models.base_distributions import build_standard_distribution
from nice_tf.models.flow_model import FlowModel


class GenerativeModel(FlowModel):
    """A model that can encode, decode and sample."""

    @cached_property
    def traced_inverse(self) -> Any:
        return self.trace_with_condition(self.distribution.bijector.inverse, self.event_spec)

    @cached_property
    def traced_forward(self) -> Any:
        latent_spec = tf.TensorSpec([None, self.schema.event_size])
        return self.trace_with_condition(self.distribution.bijector.forward, latent_spec)

    def sample(self, seeds: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        return self.sample_tempered(seeds, tf.ones_like(seeds, tf.float32), condition)

    def sample_tempered(
        self, seeds: tf.Tensor, temperature: tf.Tensor, condition: tf.Tensor
    ) -> tf.Tensor:
        """Return one quantized sample for each int64 seed and float32 temperature."""
        uniform = stateless_random.sample_uniform(seeds, self.schema.event_size)
        z = build_standard_distribution(self.architecture.latent).quantile(uniform)
        return self.quantize_samples(self.decode(z * temperature[:, None], condition))

    @abstractmethod
    def quantize_samples(self, x: tf.Tensor) -> tf.Tensor:
        """Return the nearest values that the data could hold."""

    @abstractmethod
    def encode(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return the latents, float32 `[batch_size, event_size]`."""

    @abstractmethod
    def decode(self, z: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """Return the `x` that encodes to `z`, neither rounded nor clipped."""
