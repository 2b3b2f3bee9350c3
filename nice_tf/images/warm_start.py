"""Starting a model of images from a trained one. `tabular.warm_start` has the same functions."""

from dataclasses import replace

import numpy as np

from nice_tf.data.splits import DataSplits
from nice_tf.images.build_bijectors import get_preprocessing_moments
from nice_tf.images.statistics import fit_statistics
from nice_tf.models.flow_model import Arrays, FlowModel


def transfer_statistics(base: FlowModel, splits: DataSplits, seed: int) -> Arrays:
    """Return the Gaussian prior of `splits`, with the preprocessing and permutations of `base`."""
    statistics = fit_statistics(splits, replace(base.architecture, preprocessing="center"), seed)
    keys = base.statistics.keys() & {"permutation_keys", "axes", "variances"}
    mean, stddevs = get_preprocessing_moments(base.statistics)
    kept = {"preprocessing_mean": mean, "preprocessing_stddevs": stddevs}
    return statistics | kept | {key: base.statistics[key] for key in sorted(keys)}


def transfer_weights(base: FlowModel, model: FlowModel) -> Arrays:
    """Return the weights of `base`, with zeros for each new label at the end of the inputs."""
    weights, new_weights = base.get_weights(), model.trainable_weights
    for key, array in weights.items():
        if key.endswith(".kernel_0"):
            padding = [(0, 0)] * array.ndim
            padding[-2] = (0, new_weights[key].shape[-2] - array.shape[-2])
            weights[key] = np.pad(array, padding)
    return weights
