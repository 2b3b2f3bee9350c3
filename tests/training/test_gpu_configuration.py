"""Every model takes steps on the CPU with the settings of a GPU, and they equal uncompiled steps.

The settings are the compiled and padded loop, the precision, the model's size and the batch size.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.ours import build_training
from nice_tf.core import runtime
from nice_tf.training.strategy_context import _get_mirrored_strategy
from tests.images.samples import make_photographs
from tests.support import DIGITS, add_missing_values, make_shop_table

pytestmark = pytest.mark.extended

ROW_COUNT = 6500
"""Enough for the presets' full sizes."""
STEP_COUNT = 2
TOLERANCES = {"float32": 2e-3, "bfloat16": 0.1}
"""Of the gradients' norm. bfloat16 rounds each activation by up to 0.4%, which flips some ReLUs."""


def make_drawings():
    return np.kron(np.resize(DIGITS, (ROW_COUNT, 8, 8, 1)), np.ones((2, 2, 1), np.float32))


def make_table():
    return add_missing_values(make_shop_table(ROW_COUNT))


CASES = {
    "fast_digits": (lambda: DIGITS, {}),
    "fast_drawings": (make_drawings, {}),
    "fast_photographs": (lambda: make_photographs(ROW_COUNT), {}),
    "best": (lambda: make_photographs(ROW_COUNT), {"preset": "best"}),
    "best_spline": (lambda: DIGITS, {"preset": "best", "transform": "spline", "coupling": 2}),
    "classic": (make_drawings, {"preset": "classic"}),
    "paper": (make_drawings, {"preset": "paper"}),
    "table": (make_table, {}),
    "table_best": (lambda: make_table()[:400], {"preset": "best"}),
}


def create_two_devices():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_visible_devices([], "GPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def take_steps(name, replica_count, **config):
    """Return the settings, the mean loss, and each weight's change and mean gradient."""
    make_data, options = CASES[name]
    strategy = _get_mirrored_strategy() if replica_count > 1 else tf.distribute.get_strategy()
    with (
        mock.patch.multiple(runtime, has_gpu=lambda: True, has_fast_bfloat16=lambda: True),
        mock.patch("nice_tf.training.strategy_context._choose_strategy", return_value=strategy),
    ):
        config["steps_per_call"] = STEP_COUNT + 1  # The last step is padding.
        training = build_training(make_data(), options, config=config)
    assert training.trainer.train_step.replica_count == replica_count
    optimizer, rng = training.trainer.optimizer, np.random.default_rng(0)
    # An output layer of zeros would give the layers before it no gradient.
    initial = {
        key: weight.numpy() + rng.normal(0, 0.002, weight.shape).astype(np.float32)
        for key, weight in optimizer.weights.items()
    }
    for key, weight in optimizer.weights.items():
        weight.assign(initial[key])
    block, learning_rates, *_ = training.make_step_arguments()
    loss, _ = training.trainer.train_step(block, learning_rates / 100, 0, STEP_COUNT)
    state = optimizer.get_state()
    assert state["step_count"] == STEP_COUNT
    changes = {key: weight.numpy() - initial[key] for key, weight in optimizer.weights.items()}
    gradients = {key: state[f"{key}.first_moment"] for key in initial}
    return training.trainer.config, loss, changes, gradients


def concatenate(arrays):
    return np.concatenate([array.ravel() for array in arrays.values()])


def compare_with_uncompiled_steps(name):
    # A short budget also leaves the parts of a step uncompiled.
    uncompiled = {"use_xla": False, "max_steps": STEP_COUNT, "precision": "float32"}
    _, expected_loss, expected_changes, expected_gradients = take_steps(name, 1, **uncompiled)
    unused_keys = {key for key, gradient in expected_gradients.items() if not gradient.any()}
    assert unused_keys <= {"pyramid.input_0.kernel_0"}  # The first pixel reads only zeros.
    for replica_count in (1, 2):
        config, loss, changes, gradients = take_steps(name, replica_count)
        assert config.use_xla
        tolerance = TOLERANCES[config.precision]
        assert loss == pytest.approx(expected_loss, rel=tolerance / 20)
        error = np.linalg.norm(concatenate(gradients) - concatenate(expected_gradients))
        assert error < tolerance * np.linalg.norm(concatenate(expected_gradients))
        # Adam moves a weight as far for a gradient that is only rounding noise.
        correlation = np.corrcoef(concatenate(changes), concatenate(expected_changes))[0, 1]
        assert correlation > 1 - 2 * tolerance


@pytest.fixture(scope="module")
def two_device_process():
    """TensorFlow takes its logical devices once, before its first operation."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), create_two_devices) as pool:
        yield pool


@pytest.mark.parametrize("name", CASES)
def test_gpu_steps_equal_uncompiled_steps(two_device_process, name):
    two_device_process.submit(compare_with_uncompiled_steps, name).result()
