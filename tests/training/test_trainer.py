"""The loop on an objective of its own, which is neither an image model nor a table model."""

import copy
import itertools
import signal
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from nice_tf.core.errors import SignalInterrupt, TrainingError
from nice_tf.models.trainable_model import Loss
from nice_tf.training.callbacks import Callback
from nice_tf.training.config import TrainingConfig
from nice_tf.training.objective import Objective
from nice_tf.training.soap_adam import SoapAdam
from nice_tf.training.strategy_context import StrategyContext
from nice_tf.training.trainer import Trainer

CONFIG = TrainingConfig(max_steps=100, batch_size=4, lr=0.05, validation_interval=10, use_xla=False)


class EventRecorder(Callback):
    def __init__(self):
        self.events, self.snapshots = [], []

    def on_train_begin(self, state):
        self.events.append("begin")

    def on_steps_end(self, state, logs):
        self.events.append(state.step)

    def on_checkpoint(self, snapshot):
        self.events.append("checkpoint")
        self.snapshots.append(copy.deepcopy(snapshot))

    def on_best_weights(self):
        self.events.append("best")

    def on_train_end(self):
        self.events.append("end")


def build_trainer(validation_target=3.0):
    """Return a trainer that moves one weight from 0 to 3, and the recorder of its events."""
    weight, recorder = tf.Variable([0.0]), EventRecorder()

    def compute_loss(batch, *_):
        error = tf.square(batch[0] - weight)
        return Loss(error, -error[:, 0])

    objective = Objective(
        loss_fn=compute_loss,
        iter_blocks=lambda _: itertools.repeat([np.full((40, 1), 3, np.float32)]),
        validate=lambda: compute_loss([tf.constant([[validation_target]])]),
        monitor=lambda: compute_loss([tf.constant([[3.0]])]),
        event_size=1,
    )
    optimizer = SoapAdam([{"weight": weight}], CONFIG)
    return Trainer(objective, optimizer, StrategyContext(), callbacks=[recorder]), recorder


def test_train_calls_hooks_in_order_and_keeps_best_weights():
    trainer, recorder = build_trainer(validation_target=1.0)
    state = trainer.train()
    assert recorder.events == ["begin", *range(10, 101, 10), "checkpoint", "best", "end"]
    assert recorder.snapshots[0].weights["weight"] == pytest.approx([3], abs=0.2)
    assert trainer.optimizer.weights["weight"].numpy() == pytest.approx([1], abs=0.1)
    assert state.best_step == 20


@pytest.mark.parametrize("hook", ["validate", "on_checkpoint"])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_after_last_step_is_raised_after_checkpoint(hook, signal_number):
    trainer, recorder = build_trainer()
    validate = trainer.objective.validate

    def validate_with_signal():
        if trainer.state.step == CONFIG.max_steps:
            signal.raise_signal(signal_number)
        return validate()

    class SignalOnCheckpoint(Callback):
        def on_checkpoint(self, snapshot):
            signal.raise_signal(signal_number)

    if hook == "validate":
        trainer.objective = replace(trainer.objective, validate=validate_with_signal)
    else:
        trainer.callbacks.append(SignalOnCheckpoint())
    with pytest.raises(SignalInterrupt, match="step 100") as caught:
        trainer.train()
    assert caught.value.signal_number == signal_number
    assert recorder.events[-3:] == [100, "checkpoint", "end"]


def test_should_stop_ends_training_after_last_validation():
    trainer, recorder = build_trainer()
    trainer.config = replace(CONFIG, validation_interval=50)

    class StopAtStep20(Callback):
        def on_steps_end(self, state, logs):
            self.should_stop = state.step == 20

    trainer.callbacks.append(StopAtStep20())
    state = trainer.train()
    assert recorder.events == ["begin", 10, 20, "checkpoint", "best", "end"]
    assert [entry["step"] for entry in state.history] == [state.best_step] == [20]


def test_train_raises_when_loss_keeps_diverging():
    trainer, recorder = build_trainer()
    blocks = itertools.repeat([np.full((40, 1), np.nan, np.float32)])
    trainer.objective = replace(trainer.objective, iter_blocks=lambda _: blocks)
    with pytest.raises(TrainingError, match="diverged"):
        trainer.train()
    assert recorder.events == ["begin", "end"]
