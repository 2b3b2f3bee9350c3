"""The learning rate over a budget of steps or seconds, and when to stop."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from nice_tf.training.config import TrainingConfig

_WARMUP_STEPS = 30
_DECAY_FRACTION = 0.6
_MIN_EARLY_STOPPING_STEPS = 400


def get_budget_fraction(
    config: TrainingConfig, step: np.ndarray | float, seconds: np.ndarray | float
) -> np.ndarray:
    """Return the fraction of the budget that is used at `step` and `seconds`."""
    time_fraction = seconds / (config.max_seconds or math.inf)
    return np.asarray(np.maximum(step / config.max_steps, time_fraction))


def should_stop_early(config: TrainingConfig, step: int, best_step: int) -> bool:
    """Return whether validation has stalled. An early `best_step` means overfitting since."""
    if config.early_stopping_steps is None:
        return False
    wait = max(_MIN_EARLY_STOPPING_STEPS, min(config.early_stopping_steps, 2 * best_step))
    return step - best_step >= wait


def has_converged(config: TrainingConfig, history: Sequence[Mapping[str, float]]) -> bool:
    """Return whether the later half of the steps in `history` gained under `min_improvement`."""
    if config.min_improvement is None or not history:
        return False
    half = history[-1]["step"] / 2
    earlier = [entry["validation"] for entry in history if entry["step"] <= half]
    if half < _MIN_EARLY_STOPPING_STEPS or not earlier:
        return False
    return max(entry["validation"] for entry in history) - max(earlier) < config.min_improvement


def crossed_interval(previous_step: int, step: int, interval: int) -> bool:
    """Return whether a multiple of `interval` lies after `previous_step`, up to `step`."""
    return step // interval > previous_step // interval


def should_update_eigenbasis(previous_step: int, step: int, restart_step: int) -> bool:
    """Return whether the preconditioner is due. Its bases change fastest after a restart."""
    interval = 50 if step - restart_step <= 200 else 200
    return previous_step == restart_step or crossed_interval(previous_step, step, interval)


def compute_learning_rates(
    config: TrainingConfig, step: int, seconds: float, seconds_per_step: float, restart_step: int
) -> tuple[np.ndarray, int]:
    """Return the next call's `[steps_per_call]` rates, and how many steps the budget allows."""
    offsets = np.arange(config.steps_per_call)
    fractions = get_budget_fraction(config, step + offsets, seconds + offsets * seconds_per_step)
    rates = np.full(len(offsets), config.lr)
    if config.use_lr_decay:
        rates *= np.minimum(1, (step - restart_step + offsets + 1) / _WARMUP_STEPS)
        rates *= np.clip((1 - fractions) / _DECAY_FRACTION, 0, 1)
    return rates, max(1, int(np.sum(fractions < 1)))
