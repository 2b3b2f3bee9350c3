"""A flow as a Keras 3 model."""

from typing import Any

from nice_tf.core import runtime

runtime.initialize_tensorflow()

import keras  # noqa: E402
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

_BITS_KEY = "x_bits"


class DensityModel(keras.Model):
    """Trains a TFP distribution by maximum likelihood with `compile`, `fit` and `evaluate`.

    The model shares the distribution's variables, so training it trains the distribution. Its
    input is `x`, or `{"x": x, "condition": condition}`; a second argument of `fit` is taken as the
    condition too. Its output is each row's `log_prob`, and its loss is the mean of `-log_prob`,
    times any sample weights. It adds no dequantization noise.

    Args:
        distribution: `flow.distribution`, or any distribution with trainable variables.
        **kwargs: The arguments of `keras.Model`.
    """

    def __init__(self, distribution: Any, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self._get_distribution = lambda: distribution  # Tracked, its variables would save twice.
        # A Keras variable wraps the `tf.Variable` that it is given, without a copy.
        self.shared_weights = [
            keras.Variable(variable, name=f"weight_{index}")
            for index, variable in enumerate(distribution.trainable_variables)
        ]
        self.built = True

    @property
    def distribution(self) -> Any:
        return self._get_distribution()

    def compile(self, optimizer: Any = "adam", **kwargs: Any) -> None:
        """Configure training. XLA is off unless asked for, as it refuses a table's loops."""
        super().compile(optimizer, **{"jit_compile": False} | kwargs)

    def _protect_precision(self, inputs: Any) -> Any:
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
        return self._protect_precision(x), y, sample_weight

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
        return super().predict(self._protect_precision(x), *args, **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        """Return the `[batch_size]` log-density in nats."""
        inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
        x = tf.bitcast(inputs[_BITS_KEY], tf.float64) if _BITS_KEY in inputs else inputs["x"]
        x = tf.cast(x, self.distribution.dtype)
        if "condition" not in inputs:
            return self.distribution.log_prob(x)
        return self.distribution.log_prob(x, bijector_kwargs={"condition": inputs["condition"]})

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
        return tf.add_n([tf.reduce_mean(losses), *self.losses])

    def train_step(self, data: Any) -> Any:
        return super().train_step(_move_target_to_condition(data))

    def test_step(self, data: Any) -> Any:
        return super().test_step(_move_target_to_condition(data))


def _move_target_to_condition(data: Any) -> Any:
    x, condition, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if condition is not None and condition.shape[-1] != 0:
        x = (x if isinstance(x, dict) else {"x": x}) | {"condition": condition}
    return x, None, sample_weight
