"""The hooks through which a `Trainer` reports."""

from typing import NamedTuple

from nice_tf.models.flow_model import Arrays
from nice_tf.training.state import Snapshot, TrainingState


class StepLogs(NamedTuple):
    """What one call of the compiled step achieved.

    Attributes:
        previous_step: The step count before the call.
        lr: The learning rate of its last step.
        log_probs: The mean log_prob by split: `train`, and after a validation `validation` too.
        remaining_seconds: An estimate, or None before there is one.
    """

    previous_step: int
    lr: float
    log_probs: dict[str, float]
    remaining_seconds: float | None


class Callback:
    """The base class of callbacks. Every hook does nothing.

    Attributes:
        should_stop: Set it to end training after a last validation, as if the budget were used.
        lr_multiplier: Multiplies the scheduled learning rate of the following steps.
    """

    should_stop = False
    lr_multiplier = 1.0

    def on_train_begin(self, state: TrainingState) -> None:
        """Called before the first step, and after resuming."""

    def on_steps_begin(self, state: TrainingState) -> None:
        """Called before each call of the compiled step."""

    def on_steps_end(self, state: TrainingState, logs: StepLogs) -> None:
        """Called after each call of the compiled step that did not diverge."""

    def on_validation_begin(self, state: TrainingState, logs: StepLogs) -> None:
        """Called before each validation after the first step, with the logs of the last steps."""

    def on_validation_end(self, log_prob: float, weights: Arrays) -> None:
        """Called with the validation's `log_prob`, and the latest or averaged `weights` it had."""

    def on_rollback(self, state: TrainingState) -> None:
        """Called after training has returned to the best weights, at `state.step`."""

    def on_checkpoint(self, snapshot: Snapshot) -> None:
        """Called periodically, on a signal and at the end, with weights that have not diverged."""

    def on_best_weights(self) -> None:
        """Called when training has finished, with the best weights in the variables."""

    def on_train_end(self) -> None:
        """Called when training ends for any reason, an error included."""
