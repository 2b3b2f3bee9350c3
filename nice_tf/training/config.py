"""How a model is trained."""

from dataclasses import dataclass
from typing import NamedTuple

OPTION_FIELDS = {
    "batch_size": "batch_size",
    "max_iter": "max_steps",
    "max_seconds": "max_seconds",
    "lr": "lr",
    "momentum": "beta_1",
    "decay": "beta_2",
    "precision": "precision",
    "sample_size": "sample_size",
}
"""The field of `TrainingConfig` that each training option sets."""

_MAX_SHORT_STEP_COUNT = 800


class DeviceCapabilities(NamedTuple):
    has_gpu: bool
    has_fast_bfloat16: bool
    replica_count: int = 1


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The optimizer, the schedule and the budget.

    Attributes:
        scale_lr_multiplier: The diagonal scaling's learning rate, as a multiple of `lr`.
        output_lr_multiplier: If set, a coupling's last layer learns at this multiple of `lr` for
            the pixel with the largest standard deviation, and in proportion for the others.
        activation_noise_stddev: Of the noise on the networks' units. It decays with `lr`.
        global_clipnorm: The largest norm of the gradient of one group of weights.
        use_preconditioner: Run Adam in the eigenbasis of each kernel's gradients.
        use_lr_decay: Warm up, and decay the learning rate to zero at the end of the budget.
        use_ema: Validate a running average of the weights.
        early_stopping_steps: The longest wait for a better validation loss, or None for no limit.
        min_improvement: Stop once a doubling of the steps has raised the validation `log_prob` by
            fewer nats. None for no such rule.
        sample_size: The number of images in a grid of samples.
    """

    batch_size: int = 256
    max_steps: int
    max_seconds: float | None = None
    lr: float = 1e-3
    scale_lr_multiplier: float = 1.0
    output_lr_multiplier: float | None = None
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-4
    weight_decay: float = 0.0
    activation_noise_stddev: float = 0.0
    global_clipnorm: float | None = None
    use_preconditioner: bool = False
    use_lr_decay: bool = False
    use_ema: bool = False
    early_stopping_steps: int | None = None
    min_improvement: float | None = None
    precision: str = "float32"
    use_xla: bool = True
    steps_per_call: int = 10
    validation_interval: int = 200
    sample_size: int = 64

    @property
    def is_short(self) -> bool:
        """Whether compiling a small model with XLA, several seconds, takes longer than it saves."""
        return self.max_steps <= _MAX_SHORT_STEP_COUNT
