"""Running stock Keras callbacks in a `Trainer`.

An epoch is the steps between two validations, and one call of the compiled step is one batch, as
with Keras' `steps_per_execution`. `loss` and `val_loss` are the mean `-log_prob` in nats.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from nice_tf.core.errors import InputError, format_option
from nice_tf.training.callbacks import Callback, StepLogs
from nice_tf.training.soap_adam import SoapAdam
from nice_tf.training.state import TrainingState

_SAVING_CALLBACKS = (keras.callbacks.ModelCheckpoint, keras.callbacks.BackupAndRestore)


def validate_callbacks(callbacks: Any) -> None:
    """Raise `InputError` unless `callbacks` is a list of callbacks that a `Trainer` can run."""
    if not isinstance(callbacks, Sequence):
        raise InputError(f"{format_option('callbacks')} must be a list; got {callbacks!r}.")
    for callback in callbacks:
        if isinstance(callback, _SAVING_CALLBACKS):
            raise InputError(
                f"{format_option('callbacks')} has a {type(callback).__name__}, whose files no "
                f"flow could load. Pass {format_option('out')}, which keeps checkpoints and the "
                f"best weights, and continue with {format_option('resume', True)}."
            )
        if not isinstance(callback, Callback | keras.callbacks.Callback):
            raise InputError(
                f"{format_option('callbacks')} takes instances of keras.callbacks.Callback or "
                f"nice_tf.training.callbacks.Callback; got {callback!r}."
            )


def adapt_callbacks(callbacks: Sequence[Any], optimizer: SoapAdam) -> list[Callback]:
    """Return our own of `callbacks`, and then one that runs all of Keras'."""
    own = [callback for callback in callbacks if isinstance(callback, Callback)]
    stock = [callback for callback in callbacks if not isinstance(callback, Callback)]
    return [*own, KerasCallbackAdapter(stock, optimizer)] if stock else own


class _ModelView(keras.Model):
    """The `self.model` of a Keras callback: the weights, the peak rate and `stop_training`."""

    def __init__(self, optimizer: SoapAdam) -> None:
        super().__init__()
        self._get_variables = lambda: list(optimizer.weights.values())  # Hidden from tracking.
        self.optimizer = keras.optimizers.Adam(optimizer.config.lr)
        self.stop_training = False
        self.built = True

    def get_weights(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._get_variables()]

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        for variable, values in zip(self._get_variables(), weights, strict=True):
            variable.assign(values)


class KerasCallbackAdapter(Callback):
    """Translates the hooks of a `Trainer` of `optimizer` for Keras `callbacks`."""

    def __init__(self, callbacks: Sequence[keras.callbacks.Callback], optimizer: SoapAdam) -> None:
        self._config, self._model = optimizer.config, _ModelView(optimizer)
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

    def _get_lr(self) -> float:
        return float(self._model.optimizer.learning_rate.numpy())

    def on_train_begin(self, state: TrainingState) -> None:
        self._epoch = len(state.history)
        self._callbacks.on_train_begin()

    def on_steps_begin(self, state: TrainingState) -> None:
        if self._epoch_start_step is None:
            self._epoch_start_step, self._loss_sum = state.step, 0.0
            self._callbacks.on_epoch_begin(self._epoch)
        self._callbacks.on_train_batch_begin(state.step - self._epoch_start_step)
        self.lr_multiplier = self._get_lr() / self._initial_lr

    def on_steps_end(self, state: TrainingState, logs: StepLogs) -> None:
        step_count = state.step - (self._epoch_start_step or 0)
        self._loss_sum -= logs.log_probs["train"] * (state.step - logs.previous_step)
        losses = {"loss": self._loss_sum / step_count}
        self._callbacks.on_train_batch_end(step_count - 1, dict(losses))
        if "validation" in logs.log_probs:
            self._epoch_logs = losses | {"val_loss": -logs.log_probs["validation"]}
            self._callbacks.on_epoch_end(self._epoch, self._epoch_logs)
            self._epoch, self._epoch_start_step = self._epoch + 1, None
        self.should_stop = bool(self._model.stop_training)

    def on_rollback(self, state: TrainingState) -> None:
        self._epoch_start_step, self._loss_sum = state.step, 0.0

    def on_best_weights(self) -> None:
        """`restore_best_weights` would undo the averaging, and each group's own best step."""
        best_weights = self._model.get_weights()
        self._callbacks.on_train_end(self._epoch_logs)
        self._model.set_weights(best_weights)
