"""A Keras layer inside a bijector."""

from typing import Any

import keras
import tensorflow as tf

from nice_tf.bijectors.base import CallOptions, NamedWeights
from nice_tf.bijectors.conditioner import Conditioner


class LayerHolder(tf.Module):
    """Shows a Keras layer's weights to `tf.Module`, which does not see Keras 3 variables.

    The layer itself stays untracked, or a SavedModel would store its weights twice.
    """

    def __init__(self, layer: keras.layers.Layer) -> None:
        super().__init__()
        self.get_layer = lambda: layer
        self.layer_variables = [weight.value for weight in layer.variables]

    def __call__(self, inputs: tf.Tensor, options: CallOptions) -> tf.Tensor:
        layer = self.get_layer()
        if isinstance(layer, Conditioner):
            return layer.call(inputs, options)
        return tf.cast(layer(inputs), tf.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.get_layer(),)

    def get_named_weights(self) -> NamedWeights:
        """Return a `Conditioner`'s variables by key. Other layers are never stored in a run."""
        layer = self.get_layer()
        return layer.get_named_weights() if isinstance(layer, Conditioner) else {}
