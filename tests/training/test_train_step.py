import numpy as np
import pytest

from benchmarks.ours import build_training
from tests.support import DIGITS, TINY_OPTIONS


def build_small_training(has_gpu):
    options = TINY_OPTIONS | {"precision": "float32", "transform": "affine"}
    return build_training(DIGITS[:400], options, has_gpu=has_gpu, config={"steps_per_call": 10})


def get_all_state(training):
    return training.model.get_weights() | training.trainer.optimizer.get_state()


def test_gpu_padding_steps_change_no_weight_or_optimizer_state():
    losses, states = [], []
    for has_gpu in (True, False):
        training = build_small_training(has_gpu)
        block, learning_rates, *_ = training.make_step_arguments()
        losses.append(training.trainer.train_step(block, learning_rates, 0, 3))
        states.append(get_all_state(training))
    padded, exact = states
    assert losses[0] == pytest.approx(losses[1])
    assert padded["step_count"] == 3
    for slot in ("first_moment", "second_moment", "ema", "covariance", "basis"):
        assert exact[f"coupling_0.kernel_0.{slot}"].any()
    for key, expected in exact.items():
        tolerance = 1e-4 * np.abs(expected).max()
        np.testing.assert_allclose(padded[key], expected, rtol=0, atol=tolerance, err_msg=key)


def test_compile_in_background_changes_no_state():
    training = build_small_training(has_gpu=False)
    train_step, expected = training.trainer.train_step, get_all_state(training)
    arguments = training.make_step_arguments()
    with train_step.compile_in_background(arguments[0]):
        assert train_step.function.experimental_get_tracing_count() == 1
    np.testing.assert_equal(get_all_state(training), expected)
    train_step(*arguments)
    assert train_step.function.experimental_get_tracing_count() == 1
