"""What follows the last step of a training: calibrating the quantile, and the final metrics."""

import logging
from typing import cast

import numpy as np

from nice_tf.data.splits import DataSplits
from nice_tf.flow import Flow
from nice_tf.models import metrics
from nice_tf.models.comparison import compare_models, format_comparison
from nice_tf.models.trainable_model import TrainableModel
from nice_tf.training.config import TrainingConfig
from nice_tf.training.state import TrainingState
from nice_tf.workflow.run_resolution import ResolvedRun

logger = logging.getLogger(__name__)


def _calibrate_quantile(flow: Flow, splits: DataSplits) -> None:
    cast(TrainableModel, flow.model).fit_anomaly_score(splits.train)
    scores = flow.predictor.score(*splits.validation).anomaly_score
    if (weights := splits.validation_weights) is not None:
        levels = (np.arange(len(scores)) + 0.5) / len(scores)
        scores = np.quantile(scores, levels, method="inverted_cdf", weights=weights)
    flow.model.reference_scores.assign(np.sort(scores))


def finalize_flow(
    run: ResolvedRun, flow: Flow, config: TrainingConfig, state: TrainingState
) -> None:
    """Calibrate the quantile and record the metrics. Test rows are scored here alone."""
    splits, predictor, metadata = run.splits, flow.predictor, flow.metadata
    _calibrate_quantile(flow, splits)
    metadata.training_config, metadata.history = config, state.history
    metadata.metrics = {
        "steps": state.step,
        "best_step": state.best_step,
        "seconds": state.seconds,
        "validation": metrics.evaluate(
            predictor, [splits.validation], weights=splits.validation_weights
        ),
        "test": None,
    }
    if len(splits.test):
        weights = splits.test.get_weights_by_shard()
        metadata.metrics["test"] = metrics.evaluate(
            predictor, splits.test, splits.name, np.concatenate(weights) if weights else None
        )
    logger.info(f"Kept the weights of step {state.best_step:,}.")
    split = "Test" if len(splits.test) else "Validation"
    logger.info(f"{split}: {metrics.format_metrics(flow.evaluate())}")
    if run.base:
        metadata.metrics["comparison"] = compare_models(
            run.base.predictor, predictor, splits.validation, splits.validation_weights
        )
        logger.info(format_comparison(metadata.metrics["comparison"]))
