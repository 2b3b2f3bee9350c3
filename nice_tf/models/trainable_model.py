"""What training needs from a model."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions
from nice_tf.data.schema import Batch
from nice_tf.data.shuffled_store import ShuffledRowStore
from nice_tf.models.flow_model import FlowModel


class Loss(NamedTuple):
    """A training loss, in nats.

    Attributes:
        terms: `[batch_size, group_count]`, with a column for each of the model's weight groups.
        log_prob: `[batch_size]`, the log-likelihood to report. A training step may give NaN where
            it would cost too much, and that of the monitoring batch is reported instead.
    """

    terms: tf.Tensor
    log_prob: tf.Tensor


class TrainableModel(FlowModel):
    """A model with a loss."""

    min_validation_row_count: ClassVar[int] = 0
    """Fewer validation rows are repeated, where the loss of a row is noisy."""

    @abstractmethod
    def initialize(self, batch: Batch) -> None:
        """Set the weights that depend on the data, from a batch of training rows."""

    def fit_anomaly_score(self, rows: ShuffledRowStore) -> None:
        """Fit what the anomaly score needs from the trained weights and the training `rows`.

        It must precede the first trace of `score`.
        """

    def compute_lr_multipliers(
        self, scale_multiplier: float, output_multiplier: float | None
    ) -> dict[str, np.ndarray | float]:
        """Return multiples of the learning rate by weight key. See `TrainingConfig`."""
        return {}

    def get_max_weight_decays(self) -> dict[str, float]:
        """Return upper limits on the weight decay by weight key."""
        return {}

    def prepare_batch(self, x: Any, condition: Any, seed: int, first_row: int) -> Sequence[Any]:
        """Return the `batch` argument of `compute_loss`, which may depend on the current weights.

        Args:
            x: Stored values.
            condition: Their condition cells.
            seed: For any random draws.
            first_row: The index of the first row in the stream of all rows.
        """
        return x, condition

    @abstractmethod
    def compute_loss(
        self,
        batch: Sequence[tf.Tensor],
        seeds: tf.Tensor,
        options: CallOptions,
        noise_stddev: tf.Tensor | None,
    ) -> Loss:
        """Return the loss of a batch from `prepare_batch`.

        Args:
            batch: Stored values, which are dequantized here.
            seeds: int64 `[batch_size]`, for all noise.
            options: The precision of the networks.
            noise_stddev: The scalar strength of any activation noise.
        """
