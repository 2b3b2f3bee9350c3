"""What a `Trainer` minimizes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nice_tf.bijectors import CallOptions
from nice_tf.core.row_seeds import list_row_seeds
from nice_tf.data.batches import make_batch_dataset
from nice_tf.data.schema import Batch
from nice_tf.data.splits import DataSplits
from nice_tf.models.batch_predictor import BatchPredictor
from nice_tf.models.metrics import EVALUATION_SEED
from nice_tf.models.trainable_model import Loss, TrainableModel
from nice_tf.training.config import TrainingConfig
from nice_tf.training.train_step import LossFn

_MONITORING_ROW_COUNT = 256


@dataclass(frozen=True, kw_only=True)
class Objective:
    """A loss function and its data.

    Attributes:
        loss_fn: The loss of one batch, in the graph.
        iter_blocks: Maps a step to the endless blocks of `steps_per_call` batches from there on.
        validate: Returns the `Loss` of the validation rows under the current weights. Its mean
            takes any row weights into account.
        monitor: Returns the `Loss` of a fixed batch of training rows, to detect divergence.
        event_size: The number of values in a row, which scales the tolerance for divergence.
    """

    loss_fn: LossFn
    iter_blocks: Callable[[int], Iterable[Sequence[Any]]]
    validate: Callable[[], Loss]
    monitor: Callable[[], Loss]
    event_size: int


def build_objective(
    predictor: BatchPredictor, splits: DataSplits, config: TrainingConfig, seed: int
) -> Objective:
    """Return the objective of `predictor.model` on the training and validation rows."""
    model = predictor.model
    assert isinstance(model, TrainableModel)

    def iter_blocks(first_step: int) -> Iterator[Sequence[Any]]:
        dataset = make_batch_dataset(
            splits.train,
            splits.schema,
            batch_size=config.batch_size,
            steps_per_call=config.steps_per_call,
            seed=seed,
            first_step=first_step,
        )
        first_row = first_step * config.batch_size
        for x, condition in dataset:
            yield model.prepare_batch(x, condition, seed, first_row)
            first_row += len(x)

    def compute_plain_loss(seeds: Any, *batch: Any) -> Loss:
        return model.compute_loss(batch, seeds, CallOptions(), None)

    def evaluate(batch: Batch, weights: np.ndarray | None, min_row_count: int) -> Loss:
        # Repeated rows get other noise, which makes the loss of a small set less noisy.
        if (repeat_count := -(-min_row_count // len(batch.x))) > 1:
            batch = batch.take(np.tile(np.arange(len(batch.x)), repeat_count))
        prepared = model.prepare_batch(*batch, EVALUATION_SEED, 0)
        arrays = [list_row_seeds(EVALUATION_SEED, len(batch.x)), *map(np.asarray, prepared)]
        dtypes = [array.dtype for array in arrays]
        loss = predictor.run_in_passes("loss", compute_plain_loss, arrays, dtypes)
        if weights is None:
            return loss
        factors = np.tile(weights / weights.mean(), repeat_count or 1)
        return Loss(loss.terms * factors[:, None], loss.log_prob * factors)

    min_row_count = model.min_validation_row_count
    monitoring_rows, _ = splits.train.split(_MONITORING_ROW_COUNT)
    return Objective(
        loss_fn=model.compute_loss,
        iter_blocks=iter_blocks,
        validate=partial(evaluate, splits.validation, splits.validation_weights, min_row_count),
        monitor=partial(
            evaluate, monitoring_rows.load(), monitoring_rows.get_weights(), min_row_count // 4
        ),
        event_size=splits.schema.event_size,
    )
