"""Stock Keras callbacks, in a training that moves one weight from 0 to 3 in epochs of 10 steps."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from keras import callbacks
from tensorflow_probability import distributions as tfd

import nice_tf
from nice_tf.keras import DensityModel
from nice_tf.keras.callbacks import adapt_callbacks
from tests.support import DIGITS, TINY_OPTIONS, make_shop_table
from tests.training.test_trainer import build_trainer


def train_with(*keras_callbacks, validation_target=3.0):
    """Return the final state and weight."""
    trainer, _ = build_trainer(validation_target)
    distribution = tfd.Normal(trainer.optimizer.weights["weight"], 1.0)
    trainer.callbacks = adapt_callbacks(keras_callbacks, trainer.optimizer, distribution)
    return trainer.train(), trainer.optimizer.weights["weight"].numpy()[0]


def test_callback_gets_hooks_in_keras_order():
    events = []
    recorder = callbacks.Callback()
    for unit in ("train", "epoch", "train_batch", "test", "test_batch"):
        for hook in (f"on_{unit}_begin", f"on_{unit}_end"):
            setattr(recorder, hook, lambda first, *_, hook=hook, **__: events.append((hook, first)))
    state, _ = train_with(recorder)
    assert events[0][0] == "on_train_begin"
    assert events[1:10] == [
        ("on_epoch_begin", 0),
        ("on_train_batch_begin", 0),
        ("on_train_batch_end", 9),
        ("on_test_begin", {}),
        ("on_test_batch_begin", 0),
        ("on_test_batch_end", 0),
        ("on_test_end", {"loss": -state.history[0]["validation"]}),
        ("on_epoch_end", 0),
        ("on_epoch_begin", 1),
    ]
    last = state.history[-1]
    logs = pytest.approx({"loss": -last["train"], "val_loss": -last["validation"]})
    assert events[-2:] == [("on_epoch_end", 9), ("on_train_end", logs)]


def test_early_stopping_stops_and_cannot_replace_best_weights():
    stopping = callbacks.EarlyStopping(patience=2, restore_best_weights=True, start_from_epoch=3)
    state, weight = train_with(stopping, validation_target=1.0)
    assert (state.step, stopping.stopped_epoch) == (60, 5)
    assert stopping.best_weights[0] > 1.5
    assert weight == pytest.approx(1, abs=0.1)


def test_optimizer_counts_steps():
    counts = []
    counter = callbacks.LambdaCallback(
        on_epoch_end=lambda *_: counts.append(int(counter.model.optimizer.iterations))
    )
    train_with(counter)
    assert counts == list(range(10, 101, 10))


def test_weights_that_callback_sets_are_trained_further():
    reset = callbacks.LambdaCallback(on_epoch_end=lambda *_: reset.model.set_weights([np.zeros(1)]))
    assert train_with(reset)[1] < 0.6


def test_model_checkpoint_saves_validated_image_model_and_changes_no_result():
    saving = callbacks.ModelCheckpoint("{epoch}.weights.h5", save_weights_only=True)
    options = TINY_OPTIONS | {"max_iter": 100, "preset": "fast"}
    flow = nice_tf.fit(DIGITS, callbacks=[saving], **options)
    expected = flow.log_prob(DIGITS[:5])
    np.testing.assert_array_equal(nice_tf.fit(DIGITS, **options).log_prob(DIGITS[:5]), expected)
    model = DensityModel(flow.distribution)
    model.load_weights("1.weights.h5")
    assert not np.allclose(flow.log_prob(DIGITS[:5]), expected)
    model.load_weights(f"{len(flow.metadata.history)}.weights.h5")
    np.testing.assert_array_equal(flow.log_prob(DIGITS[:5]), expected)


@pytest.mark.extended
def test_model_checkpoint_saves_whole_table_model():
    class Sampler(callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            self.x = self.model.distribution.sample(3, seed=(0, 1))
            self.log_prob = self.model(self.x)

    sampler, saving = Sampler(), callbacks.ModelCheckpoint("best.keras", save_best_only=True)
    options = TINY_OPTIONS | {"max_iter": 10}
    flow = nice_tf.fit(make_shop_table(300), callbacks=[sampler, saving], **options)
    model = keras.saving.load_model("best.keras")
    np.testing.assert_array_equal(model(sampler.x), sampler.log_prob)
    assert not model.compiled
    assert len(saving.model.weights) == len(flow.model.trainable_weights) > len(model.weights)


def test_learning_rate_scheduler_sets_rate():
    scheduler = callbacks.LearningRateScheduler(lambda epoch: 0.0 if epoch else 0.01)
    assert train_with(scheduler)[1] == pytest.approx(0.1, rel=0.02)


def test_reduce_lr_on_plateau_lowers_rate():
    history = callbacks.History()
    state, _ = train_with(callbacks.ReduceLROnPlateau(patience=1), history, validation_target=1.0)
    assert history.history["learning_rate"][3] == pytest.approx(0.005)
    assert state.history[-1]["train"] < -1


def test_loggers_write_files():
    state, _ = train_with(callbacks.CSVLogger("log.csv"), callbacks.TerminateOnNaN())
    expected = [-entry["validation"] for entry in state.history]
    assert pd.read_csv("log.csv")["val_loss"].tolist() == pytest.approx(expected)


def test_tensorboard_writes_events():
    train_with(callbacks.TensorBoard("events"))
    assert list(Path("events/validation").glob("*tfevents*"))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (callbacks.History(), "must be a list"),
        ([print], "takes instances of"),
        ([callbacks.BackupAndRestore("backup")], "BackupAndRestore.*Pass `out`"),
    ],
)
def test_fit_rejects_unusable_callbacks(value, message):
    with pytest.raises(nice_tf.InputError, match=message):
        nice_tf.fit("digits", callbacks=value)
