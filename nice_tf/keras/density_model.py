"""`DensityModel`: a TFP distribution as a Keras 3 model."""

from collections.abc import Iterator
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import bijectors as tfb

from nice_tf.bijectors import Chain, Conditioner
from nice_tf.bijectors.layer_holder import LayerHolder
from nice_tf.keras.serialization import (
    PACKAGE_CLASSES,
    deserialize_distribution,
    get_class_name,
    serialize_distribution,
)
from nice_tf.models.distribution import FlowDistribution, get_condition_width

_BITS_KEY = "x_bits"


def _iter_steps(bijector: tfb.Bijector) -> Iterator[tfb.Bijector]:
    if get_class_name(type(bijector)) in ("tfb.Chain", "nice_tf.Chain"):
        for step in bijector.bijectors:
            yield from _iter_steps(step)
    else:
        yield bijector


def _to_single_pass(distribution: Any) -> Any:
    """Return the same density, with each network run once where it is a chain of single tensors.

    TFP's `log_prob` runs a network again for the log-determinant. That would count an activity
    regularizer twice, and update a batch normalization twice.
    """
    if (
        get_class_name(type(distribution)) != "tfd.TransformedDistribution"
        or distribution.batch_shape != []
    ):
        return distribution
    steps = list(_iter_steps(distribution.bijector))
    if any(tf.nest.is_nested(step.forward_min_event_ndims) for step in steps):
        return distribution
    return FlowDistribution(distribution.distribution, Chain(steps))


def wrap_variables(variables: list[tf.Variable]) -> list[keras.Variable]:
    """Return Keras variables that wrap `variables`, without a copy."""
    return [
        keras.Variable(variable, trainable=variable.trainable, name=f"weight_{index}")
        for index, variable in enumerate(variables)
    ]


@keras.saving.register_keras_serializable("nice_tf")
class DensityModel(keras.Model):
    """Trains a TFP distribution by maximum likelihood with `compile`, `fit` and `evaluate`.

    The model shares the distribution's variables, so training it trains the distribution. Its
    input is `x`, or `{"x": x, "condition": condition}`; a second argument of `fit` is taken as the
    condition too. Its output is each row's `log_prob`, and its loss is the mean of `-log_prob`,
    times any sample weights. It adds no dequantization noise.

    A Keras layer that is a coupling's `network` is a layer of this model: it is in training mode
    during `fit`, and its regularizers and constraints apply.

    Args:
        distribution: `flow.distribution`, or any distribution with trainable variables.
        **kwargs: The arguments of `keras.Model`.
    """

    def __init__(self, distribution: Any, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        # If Keras tracked the distribution, it would save its variables twice.
        self._get_distribution = self._get_density = lambda: distribution
        if not all(getattr(module, "built", True) for module in distribution.submodules):
            # TFP's own networks create their weights in the first call.
            tf.function(self.call, autograph=False).get_concrete_function(self._get_input_spec())
        modules = [distribution, *distribution.submodules]
        layers = [module.get_layer() for module in modules if isinstance(module, LayerHolder)]
        self.networks = [layer for layer in layers if not isinstance(layer, Conditioner)]
        if self.networks:
            density = _to_single_pass(distribution)
            self._get_density = lambda: density
        excluded_ids = {id(weight.value) for layer in self.networks for weight in layer.variables}
        excluded_ids |= {
            id(value)  # The constructor computes it from its arguments.
            for module in modules
            if type(module) in PACKAGE_CLASSES
            for value in vars(module).values()
            if isinstance(value, tf.Variable) and not value.trainable
        }
        self.shared_weights = wrap_variables(
            [variable for variable in distribution.variables if id(variable) not in excluded_ids]
        )
        self.built = True

    @property
    def distribution(self) -> Any:
        return self._get_distribution()

    def get_config(self) -> dict[str, Any]:
        return {
            **keras.layers.Layer.get_config(self),
            "distribution": serialize_distribution(self.distribution),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        distribution = deserialize_distribution(config["distribution"])
        return cls(**config | {"distribution": distribution})

    def save(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """Write a `.keras` file. Raises `TypeError`, naming the part that cannot be stored."""
        self.get_config()  # Keras would raise after it has truncated `filepath`.
        super().save(filepath, *args, **kwargs)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """Write a SavedModel whose `serve` takes the model's input, and gives `log_prob`."""
        signature = input_signature or [self._get_input_spec()]
        super().export(filepath, format, verbose, signature, **kwargs)

    def _get_input_spec(self) -> Any:
        x = tf.TensorSpec([None, *self.distribution.event_shape], self.distribution.dtype, "x")
        width = get_condition_width(self.distribution)
        return {"x": x, "condition": tf.TensorSpec([None, width], name="condition")} if width else x

    def compile(self, optimizer: Any = "adam", **kwargs: Any) -> None:
        """Configure training. XLA is off unless asked for, as it refuses a table's loops."""
        super().compile(optimizer, **{"jit_compile": False} | kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    def _encode_float64_inputs(self, inputs: Any) -> Any:
        """Pass a float64 array as its int64 bits, because Keras rounds arrays to float32."""
        named = dict(inputs) if isinstance(inputs, dict) else {"x": inputs}
        if self.distribution.dtype != tf.float64 or not hasattr(named.get("x"), "__array__"):
            return inputs
        bits = np.ascontiguousarray(named.pop("x"), np.float64).view(np.int64)
        return named | {_BITS_KEY: bits}

    def _pack_arrays(self, x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, ...]:
        """Keras drops `sample_weight` if `y` is None, so an empty condition stands in for it."""
        if y is None and sample_weight is not None:
            y = np.zeros((len(sample_weight), 0), np.float32)
        return self._encode_float64_inputs(x), y, sample_weight

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        *args: Any,
        sample_weight: Any = None,
        validation_data: Any = None,
        **kwargs: Any,
    ) -> Any:
        """As `keras.Model.fit`, where `y` is any condition."""
        x, y, sample_weight = self._pack_arrays(x, y, sample_weight)
        if validation_data is not None:
            parts = keras.utils.unpack_x_y_sample_weight(validation_data)
            validation_data = self._pack_arrays(*parts)
        return super().fit(
            x, y, *args, sample_weight=sample_weight, validation_data=validation_data, **kwargs
        )

    def evaluate(
        self, x: Any = None, y: Any = None, *args: Any, sample_weight: Any = None, **kwargs: Any
    ) -> Any:
        """As `keras.Model.evaluate`, where `y` is any condition."""
        x, y, sample_weight = self._pack_arrays(x, y, sample_weight)
        return super().evaluate(x, y, *args, sample_weight=sample_weight, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Return each row's `log_prob`, as `keras.Model.predict` does."""
        return super().predict(self._encode_float64_inputs(x), *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        """Return the `[batch_size]` log-density in nats. Keras passes `training` to the layers."""
        inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
        x = tf.bitcast(inputs[_BITS_KEY], tf.float64) if _BITS_KEY in inputs else inputs["x"]
        x = tf.cast(x, self.distribution.dtype)
        if "condition" not in inputs:
            return self._get_density().log_prob(x)
        return self._get_density().log_prob(x, bijector_kwargs={"condition": inputs["condition"]})

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        """Return the weighted mean of `-log_prob`, plus any regularization losses."""
        losses = (
            -y_pred if sample_weight is None else -y_pred * tf.cast(sample_weight, y_pred.dtype)
        )
        return sum((tf.cast(loss, losses.dtype) for loss in self.losses), tf.reduce_mean(losses))

    def train_step(self, data: Any) -> Any:
        return super().train_step(_move_target_to_condition(data))

    def test_step(self, data: Any) -> Any:
        return super().test_step(_move_target_to_condition(data))


def _move_target_to_condition(data: Any) -> Any:
    x, condition, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if condition is not None and condition.shape[-1] != 0:
        x = (x if isinstance(x, dict) else {"x": x}) | {"condition": condition}
    return x, None, sample_weight
