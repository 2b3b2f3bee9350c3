"""Running stock Keras callbacks in a `Trainer`.

An epoch is the steps between two validations, and one call of the compiled step is one batch, as
with Keras' `steps_per_execution`. `loss` and `val_loss` are the mean `-log_prob` in nats.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from tensorflow_probability import distributions as tfd

from nice_tf.core.errors import InputError, format_option
from nice_tf.keras.density_model import DensityModel, wrap_variables
from nice_tf.models.flow_model import Arrays
from nice_tf.training.callbacks import Callback, StepLogs
from nice_tf.training.soap_adam import SoapAdam
from nice_tf.training.state import TrainingState


def validate_callbacks(callbacks: Any) -> None:
    """Raise `InputError` unless `callbacks` is a list of callbacks that a `Trainer` can run."""
    if not isinstance(callbacks, Sequence):
        raise InputError(f"{format_option('callbacks')} must be a list; got {callbacks!r}.")
    for callback in callbacks:
        if isinstance(callback, keras.callbacks.BackupAndRestore):
            raise InputError(
                f"{format_option('callbacks')} has a BackupAndRestore, which cannot restore the "
                f"optimizer or the schedule. Pass {format_option('out')}, which keeps checkpoints, "
                f"and continue with {format_option('resume', True)}."
            )
        if not isinstance(callback, Callback | keras.callbacks.Callback):
            raise InputError(
                f"{format_option('callbacks')} takes instances of keras.callbacks.Callback or "
                f"nice_tf.training.callbacks.Callback; got {callback!r}."
            )


def adapt_callbacks(
    callbacks: Sequence[Any], optimizer: SoapAdam, distribution: tfd.Distribution
) -> list[Callback]:
    """Return the `Trainer`'s callbacks among `callbacks`, and then one that runs all of Keras'."""
    trainer_callbacks = [callback for callback in callbacks if isinstance(callback, Callback)]
    if keras_callbacks := [callback for callback in callbacks if callback not in trainer_callbacks]:
        trainer_callbacks.append(KerasCallbackAdapter(keras_callbacks, optimizer, distribution))
    return trainer_callbacks


def _build_model(optimizer: SoapAdam, distribution: tfd.Distribution) -> DensityModel:
    """Return the `self.model` of the callbacks. Its optimizer holds the peak rate and the step."""
    model = DensityModel(distribution)
    # A table also trains a density for anomaly scores, which a loaded model has no layer for.
    shared_ids = set(map(id, distribution.variables))
    model.auxiliary = keras.layers.Layer(name="auxiliary")
    model.auxiliary.shared_weights = wrap_variables(
        [weight for weight in optimizer.weights.values() if id(weight) not in shared_ids]
    )
    model.auxiliary.built = True
    model.compile(keras.optimizers.Adam(optimizer.config.lr))
    model.get_compile_config = lambda: None  # A saved model must not claim that optimizer.
    model.stop_training = False
    return model


class KerasCallbackAdapter(Callback):
    """Translates the hooks of a `Trainer` of `optimizer` for Keras `callbacks`."""

    def __init__(
        self,
        callbacks: Sequence[keras.callbacks.Callback],
        optimizer: SoapAdam,
        distribution: tfd.Distribution,
    ) -> None:
        self._weights, self._config = optimizer.weights, optimizer.config
        self._model = _build_model(optimizer, distribution)
        self._initial_lr = self._get_lr()
        interval = self._config.validation_interval
        self._callbacks = keras.callbacks.CallbackList(
            list(callbacks),
            model=self._model,
            verbose=0,
            epochs=-(-self._config.max_steps // interval),
            steps=interval,
        )
        self._epoch = 0
        self._epoch_start_step: int | None = None
        self._epoch_logs: dict[str, float] = {}
        self._loss_sum = 0.0
        self._is_in_batch = False

    def _get_lr(self) -> float:
        return float(self._model.optimizer.learning_rate.numpy())

    def on_train_begin(self, state: TrainingState) -> None:
        self._epoch = len(state.history)
        self._model.optimizer.iterations.assign(state.step)
        self._callbacks.on_train_begin()

    def on_steps_begin(self, state: TrainingState) -> None:
        if self._epoch_start_step is None:
            self._epoch_start_step, self._loss_sum = state.step, 0.0
            self._callbacks.on_epoch_begin(self._epoch)
        self._callbacks.on_train_batch_begin(state.step - self._epoch_start_step)
        self._is_in_batch = True
        self.lr_multiplier = self._get_lr() / self._initial_lr

    def _end_batch(self, state: TrainingState, logs: StepLogs) -> None:
        """Keras ends a batch before it validates, and a `Trainer` reports the steps afterwards."""
        if not self._is_in_batch:
            return
        self._is_in_batch = False
        step_count = state.step - (self._epoch_start_step or 0)
        self._loss_sum -= logs.log_probs["train"] * (state.step - logs.previous_step)
        self._epoch_logs = {"loss": self._loss_sum / step_count}
        self._model.optimizer.iterations.assign(state.step)
        self._callbacks.on_train_batch_end(step_count - 1, dict(self._epoch_logs))

    def on_validation_begin(self, state: TrainingState, logs: StepLogs) -> None:
        self._end_batch(state, logs)
        self._callbacks.on_test_begin()
        self._callbacks.on_test_batch_begin(0)

    def on_validation_end(self, log_prob: float, weights: Arrays) -> None:
        """Lend the model `weights`, so that a callback saves those that `val_loss` is of."""
        latest_weights = {key: weight.numpy() for key, weight in self._weights.items()}
        for key, weight in self._weights.items():
            weight.assign(weights[key])
        self._callbacks.on_test_batch_end(0, {"loss": -log_prob})
        self._callbacks.on_test_end({"loss": -log_prob})
        self._epoch_logs["val_loss"] = -log_prob
        self._callbacks.on_epoch_end(self._epoch, self._epoch_logs)
        self._epoch, self._epoch_start_step = self._epoch + 1, None
        for key, weight in self._weights.items():
            if np.array_equal(weight, weights[key], equal_nan=True):  # No callback has set it.
                weight.assign(latest_weights[key])

    def on_steps_end(self, state: TrainingState, logs: StepLogs) -> None:
        self._end_batch(state, logs)
        self.should_stop = bool(self._model.stop_training)

    def on_rollback(self, state: TrainingState) -> None:
        self._epoch_start_step, self._loss_sum = state.step, 0.0
        self._model.optimizer.iterations.assign(state.step)

    def on_best_weights(self) -> None:
        """`restore_best_weights` would undo the averaging, and each group's own best step."""
        best_weights = self._model.get_weights()
        self._callbacks.on_train_end(self._epoch_logs)
        self._model.set_weights(best_weights)
