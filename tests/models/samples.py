"""Untrained models, for the tests that need no training."""

import numpy as np

from nice_tf.core.options import TrainOptions
from nice_tf.modality import MODALITIES, read_training_data
from nice_tf.models.batch_predictor import BatchPredictor


def build_untrained_model(data, weight_stddev=0.0, **keywords):
    """Return the model that `fit` would start from, with Gaussian noise added to its weights."""
    options = TrainOptions.from_keywords(keywords)
    splits = read_training_data(data, options)
    modality = MODALITIES[splits.schema.kind]
    architecture = modality.choose_architecture(splits, options)
    statistics = modality.fit_statistics(splits, architecture, 0)
    model = modality.build_model(splits.schema, architecture, statistics)
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights.values() if weight_stddev else ():
        weight.assign_add(rng.normal(0, weight_stddev, weight.shape))
    return model


def compute_log_prob(model, x):
    return BatchPredictor(model).log_prob(x, np.zeros((len(x), 0)))
