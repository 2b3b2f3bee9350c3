"""The regressors that correct a flow's conditional means: a network, or boosted trees."""

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import Conditioner, MarginalGaussianization, NetworkSpec
from nice_tf.bijectors.base import NamedWeights
from nice_tf.models.flow_model import Arrays

_NETWORK_SPEC = NetworkSpec(units=160, hidden=4, activation="silu")
_CLIP_BOUND, _ASINH_SCALE = 1e3, 6.0
_FOURIER_FEATURE_FREQUENCY, _FOURIER_FEATURE_AMPLITUDE = 7.0, 0.05
_TREE_DEPTH = 8


class NetworkRegressor:
    """`scales` is `[4, size]`: each column's mean, standard deviation, minimum and maximum."""

    def __init__(
        self, marginals: MarginalGaussianization, scales: np.ndarray, cond_dim: int
    ) -> None:
        self._marginals, self._scales = marginals, scales
        size = scales.shape[1]
        self._network = Conditioner(5 * size + cond_dim, 2 * size, _NETWORK_SPEC)

    def get_named_weights(self) -> NamedWeights:
        return {
            f"regressor.{key}": value for key, value in self._network.get_named_weights().items()
        }

    def predict(self, cells: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
        """Predict every column from float64 `[batch_size, size]` cells with NaN where unknown."""
        means, stddevs, minimums, maximums = self._scales
        is_missing = tf.math.is_nan(cells)
        cells = tf.clip_by_value(tf.where(is_missing, means, cells), minimums, maximums)
        gaussianized = tf.where(is_missing, 0.0, self._marginals.invert_columns(cells)[0])
        standardized = tf.clip_by_value((cells - means) / stddevs, -_CLIP_BOUND, _CLIP_BOUND)
        compressed = _ASINH_SCALE * tf.asinh(tf.cast(standardized, tf.float32) / _ASINH_SCALE)
        waves = [
            _FOURIER_FEATURE_AMPLITUDE * wave(_FOURIER_FEATURE_FREQUENCY * gaussianized)
            for wave in (tf.sin, tf.cos)
        ]
        inputs = [compressed, gaussianized, *waves, tf.cast(is_missing, tf.float32), features]
        predictions, _ = tf.split(self._network.call(tf.concat(inputs, 1)), 2, 1)
        return means + stddevs * tf.cast(predictions, tf.float64)


def predict_with_trees(statistics: Arrays, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Predict the modeled cells in `mask`, from whole rows `x` with NaN where unknown.

    `tree_roots` is `[modeled columns, rounds]` nodes. `tree_links` holds each node's column, and
    the next node if the cell is low, high or missing. `tree_cuts` holds the highest low value. A
    leaf links to itself, and its cut is its term of the sum. Node 0 is a leaf of NaN.
    """
    links, cuts = tf.constant(statistics["tree_links"]), tf.constant(statistics["tree_cuts"])
    cells = tf.where(mask)
    rows, nodes = tf.gather(x, cells[:, 0]), tf.gather(statistics["tree_roots"], cells[:, 1])
    for _ in range(_TREE_DEPTH):
        column, if_low, if_high, if_missing = tf.unstack(tf.gather(links, nodes), axis=-1)
        value = tf.gather(rows, column, batch_dims=1)
        nodes = tf.where(value <= tf.gather(cuts, nodes), if_low, if_high)
        nodes = tf.where(tf.math.is_nan(value), if_missing, nodes)
    return tf.scatter_nd(cells, tf.reduce_sum(tf.gather(cuts, nodes), 1), tf.shape(mask, tf.int64))
