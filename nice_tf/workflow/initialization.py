"""The model that a training starts from: a new one, a checkpoint's, or one from another run."""

import logging

import numpy as np

from nice_tf.core.errors import InputError, format_option
from nice_tf.flow import Flow
from nice_tf.modality import MODALITIES
from nice_tf.models.flow_model import Arrays, FlowModel
from nice_tf.storage.checkpoints import Checkpoint
from nice_tf.training.strategy_context import StrategyContext
from nice_tf.workflow.run_resolution import ResolvedRun

logger = logging.getLogger(__name__)


def _fit_statistics(run: ResolvedRun) -> Arrays:
    modality, seed = MODALITIES[run.splits.schema.kind], run.options.seed or 0
    if run.base:
        return modality.transfer_statistics(run.base.model, run.splits, seed)
    if run.options.init_from:
        raise InputError(
            f"The run has no checkpoint, and {format_option('init_from', run.options.init_from)} "
            "no longer exists."
        )
    return modality.fit_statistics(run.splits, run.metadata.architecture, seed)


def _assign_matching_groups(model: FlowModel, weights: Arrays) -> float:
    """Assign each group that `weights` fit entirely. Return the fraction of values assigned."""
    assigned_count = total_count = 0
    for group in model.get_weight_groups():
        count = sum(variable.shape.num_elements() for variable in group.values())
        total_count += count
        if all(key in weights and weights[key].shape == group[key].shape for key in group):
            assigned_count += count
            for key, variable in group.items():
                variable.assign(weights[key])
    return assigned_count / total_count


def build_initial_flow(
    run: ResolvedRun, checkpoint: Checkpoint | None, context: StrategyContext
) -> Flow:
    """Return the flow of `checkpoint`; without one, a new flow with any weights of `run.base`."""
    splits, architecture = run.splits, run.metadata.architecture
    modality = MODALITIES[splits.schema.kind]
    if checkpoint:
        statistics = checkpoint.statistics
    else:
        statistics = context.broadcast_arrays(_fit_statistics(run) if context.is_chief else {})
    with context.strategy.scope():
        model = modality.build_model(splits.schema, architecture, statistics, run.options.seed or 0)
    if checkpoint:
        # Unlike restoring the trainer, this rejects weights of another architecture.
        model.set_weights({"reference_scores": np.zeros(1)} | checkpoint.snapshot.weights)
        return Flow(model, run.metadata)
    if architecture.data_dependent_init:
        model.initialize(splits.train.sample(max(16, 2**24 // model.cost.activation_count)))
    if run.base:
        fraction = _assign_matching_groups(model, modality.transfer_weights(run.base.model, model))
        message = f"Starting from the weights of {run.options.init_from}."
        if fraction < 1:
            message += (
                f" {1 - fraction:.0%} of the weights are new, because a network's inputs have "
                "changed, as when a constant column starts to vary."
            )
        logger.info(message)
    return Flow(model, run.metadata)
