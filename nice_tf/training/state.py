"""What a training must remember to continue where it stopped."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from nice_tf.models.flow_model import Arrays


@dataclass
class TrainingState:
    """The loop's counters.

    Attributes:
        initial_loss: The loss of the monitoring batch before any step.
        best_losses: The lowest validation loss of each weight group.
        best_step: The last step at which one of those fell.
        rollback_count: How often training has diverged and returned to the best weights.
        restart_step: The step at which the optimizer was last reset.
        history: `step`, `seconds`, and the `train` and `validation` log_prob at each validation.
    """

    step: int = 0
    seconds: float = 0.0
    initial_loss: float = math.inf
    best_losses: list[float] = field(default_factory=list)
    best_step: int = 0
    rollback_count: int = 0
    restart_step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)


class Snapshot(NamedTuple):
    """The whole state of a `Trainer`."""

    state: TrainingState
    weights: Arrays
    best_weights: Arrays
    optimizer_state: Arrays
