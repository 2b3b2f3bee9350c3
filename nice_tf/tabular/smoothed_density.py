"""A small flow of a table's numbers plus Gaussian noise, whose density ranks anomalies.

The exact density is a poor ranking: it adds the probabilities of atoms to densities, so whether a
cell holds a frequent value decides a row's rank, and it is sharp where rows are dense. The noise
smooths the first away. The couplings are additive, so they cannot sharpen one region more than
another.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions, Chain
from nice_tf.bijectors.base import NamedWeights
from nice_tf.core import stateless_random
from nice_tf.data.columns import Column
from nice_tf.models.architecture import Architecture
from nice_tf.models.base_distributions import build_base_distribution
from nice_tf.models.build_bijectors import build_coupling_stack
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.flow_model import Arrays
from nice_tf.tabular.base_model import gather_columns

ARCHITECTURE = Architecture(
    transform="additive", coupling_count=4, hidden_units=64, hidden_layer_count=2, activation="relu"
)

_NOISE_STDDEV = 0.03
"""In units of each feature's standard deviation."""
_ASINH_SCALE = 20.0
_MIN_DAYS_FOR_TIME_OF_DAY, _MIN_DAYS_FOR_WEEKDAY = 2, 14


def compute_raw_features(columns: Sequence[Column], cells: tf.Tensor) -> tf.Tensor:
    """Return the float64 `[batch_size, feature_count]` numbers that the flow models.

    They are the numeric cells, and in place of the dates: the first one's time of day and weekday,
    and each other's distance from it.
    """
    is_number = [not column.categories and not column.is_time for column in columns]
    features = [gather_columns(cells, np.flatnonzero(is_number))]
    if len(date_indices := np.flatnonzero([column.is_time for column in columns])):
        column, first = columns[date_indices[0]], gather_columns(cells, date_indices[:1])
        span = column.maximum - column.minimum
        if column.resolution < 1 and span >= _MIN_DAYS_FOR_TIME_OF_DAY:
            features.append(first % 1)
        if span >= _MIN_DAYS_FOR_WEEKDAY:
            features.append(tf.floor(first + 3) % 7)  # 1 January 1970 was a Thursday.
        features.append(gather_columns(cells, date_indices[1:]) - first)
    return tf.concat(features, 1)


def fit_feature_statistics(columns: Sequence[Column], cells: np.ndarray) -> Arrays:
    """Return each feature's mean and standard deviation, which no single outlier decides."""
    moments = []
    for values in compute_raw_features(columns, tf.constant(cells)).numpy().T:
        values = values[~np.isnan(values)] if np.any(~np.isnan(values)) else np.zeros(1)
        clipped = np.clip(values, *np.quantile(values, [0.002, 0.998], method="nearest"))
        stddev = clipped.std() if np.ptp(clipped) else values.std() if np.ptp(values) else 1.0
        moments.append((clipped.mean(), stddev))
    means, stddevs = np.reshape(moments, (-1, 2)).T
    return {"feature_means": means, "feature_stddevs": stddevs}


class SmoothedDensity:
    """The density of the modeled `columns`' features, given an embedding of other columns.

    Args:
        columns: The modeled columns.
        statistics: From `fit_feature_statistics`.
        embedding: A `[context features, width]` kernel, or None if there is no context.
        seed: For the initial weights.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        statistics: Arrays,
        embedding: tf.Variable | None,
        seed: int,
    ) -> None:
        self._columns, self._statistics, self._embedding = columns, statistics, embedding
        self._size = len(statistics["feature_means"])
        self.cond_dim = 0 if embedding is None else embedding.shape[1]
        steps = build_coupling_stack(
            ARCHITECTURE,
            (self._size,),
            permutation_keys=np.empty(0),
            cond_dim=self.cond_dim,
            seed=seed,
        )
        base = build_base_distribution(ARCHITECTURE.latent, self._size)
        self.distribution = FlowDistribution(base, Chain(steps))

    def get_named_weights(self) -> NamedWeights:
        weights = self.distribution.bijector.get_named_weights()
        return (
            weights if self._embedding is None else weights | {"embedding_kernel": self._embedding}
        )

    def _standardize(self, cells: tf.Tensor) -> tf.Tensor:
        means, stddevs = self._statistics["feature_means"], self._statistics["feature_stddevs"]
        scaled = (compute_raw_features(self._columns, cells) - means) / (_ASINH_SCALE * stddevs)
        return _ASINH_SCALE * tf.cast(tf.asinh(scaled), tf.float32)

    def compute_negative_log_prob(
        self,
        cells: tf.Tensor,
        features: tf.Tensor,
        options: CallOptions,
        seeds: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Return the float32 `[batch_size]` score of complete rows, or with `seeds` their loss.

        Args:
            cells: float64 `[batch_size, len(columns)]`.
            features: What the embedding takes.
            options: For the networks.
            seeds: int64 `[batch_size]`, for the noise that training adds.
        """
        x = self._standardize(cells)
        if seeds is not None:
            x += _NOISE_STDDEV * stateless_random.sample_normal(seeds, self._size)
        condition = None if self._embedding is None else tf.matmul(features, self._embedding)
        return -self.distribution.log_prob(x, options=options._replace(condition=condition))
