import pytest

from nice_tf.training.config import TrainingConfig
from nice_tf.training.lr_schedule import compute_learning_rates, has_converged, should_stop_early


@pytest.mark.parametrize(("best_step", "last_step"), [(0, 400), (300, 900), (5000, 7000)])
def test_should_stop_early_waits_less_after_early_best_step(best_step, last_step):
    config = TrainingConfig(max_steps=10**6, early_stopping_steps=2000)
    assert should_stop_early(config, last_step, best_step)
    assert not should_stop_early(config, last_step - 1, best_step)
    assert not should_stop_early(TrainingConfig(max_steps=10**6), last_step, best_step)


def test_compute_learning_rates_fits_time_budget():
    config = TrainingConfig(max_steps=10**9, max_seconds=10, use_lr_decay=True, lr=1.0)
    assert compute_learning_rates(config, 100, 1.0, 0.01, 0)[0][0] == 1
    rates, step_count = compute_learning_rates(config, 100, 9.7, 0.1, 0)
    assert step_count == 3
    assert rates[0] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("steps", "log_probs", "expected"),
    [
        ((400, 800, 1200, 1600), (-90, -80, -79.7, -79.5), True),
        ((400, 800, 1200, 1600), (-90, -80, -78, -81), False),
        ((100, 200, 300, 400), (-80, -80, -80, -80), False),
        ((1600,), (-80,), False),
    ],
)
def test_has_converged_once_doubling_the_steps_gains_little(steps, log_probs, expected):
    history = [{"step": s, "validation": v} for s, v in zip(steps, log_probs, strict=True)]
    assert has_converged(TrainingConfig(max_steps=10**6, min_improvement=1), history) == expected
    assert not has_converged(TrainingConfig(max_steps=10**6), history)
