"""The masked network's loss: mask some cells of each row, and predict them from the others."""

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions
from nice_tf.core import stateless_random
from nice_tf.tabular.cell_codec import MASKED_CLASS, EncodedCells
from nice_tf.tabular.masked_network import MaskedNetwork

_MAX_PREFIX_FRACTION = 0.6


def _draw_masks(
    seeds: tf.Tensor, column_count: int, modeled_count: int, order: np.ndarray
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return which cells to mask, and their weights in the loss, as `[batch_size, column_count]`.

    Some rows show a prefix of `order` and the conditions, as the density's factors do, and weight
    the next columns most. The others mask each cell at a rate drawn for the row, which is more
    often low, as in real queries.
    """
    uniform = stateless_random.sample_uniform(seeds, column_count + 2)
    mode, rate, by_cell = tf.split(uniform, [1, 1, column_count], 1)
    is_masked = by_cell <= tf.maximum(rate**1.5, tf.reduce_min(by_cell, 1, keepdims=True))
    if not len(order):
        return is_masked, tf.cast(is_masked, tf.float32)
    ranks = np.where(np.arange(column_count) < modeled_count, len(order), -1).astype(np.float32)
    ranks[order] = np.arange(len(order))
    distances = ranks - tf.floor(rate * len(order))
    is_after_prefix = distances >= 0
    weights = tf.cast(is_after_prefix & (ranks < len(order)), tf.float32) / (1 + tf.abs(distances))
    is_prefix_row = mode < _MAX_PREFIX_FRACTION * len(order) / modeled_count
    return (
        tf.where(is_prefix_row, is_after_prefix, is_masked),
        tf.where(is_prefix_row, weights, tf.cast(is_masked, tf.float32)),
    )


def compute_masked_loss(
    network: MaskedNetwork,
    cells: EncodedCells,
    seeds: tf.Tensor,
    options: CallOptions,
    *,
    modeled_count: int,
    order: np.ndarray,
) -> tf.Tensor:
    """Return each row's weighted mean loss of a masked cell, times the column count.

    Args:
        network: The network.
        cells: The rows. A missing cell is neither shown nor predicted.
        seeds: int64 `[batch_size]`, for the masks.
        options: For the network's blocks.
        modeled_count: How many of the network's first columns are not conditions.
        order: The columns with atoms, in the order of the density's factors.
    """
    codec = network.codec
    is_masked, weights = _draw_masks(seeds, codec.column_count, modeled_count, order)
    weights *= tf.cast(cells.classes != MASKED_CLASS, tf.float32)
    context = network.embed(codec.compute_features(cells.mask(is_masked)))
    class_log_probs, mixture = network.predict(context, options)
    class_log_probs *= codec.compute_one_hot(cells.classes)
    log_probs = tf.matmul(class_log_probs, codec.compute_membership(), transpose_b=True)
    log_probs += tf.cast(cells.classes == codec.atom_counts, tf.float32) * mixture.log_prob(
        cells.values
    )
    total = tf.reduce_sum(weights * log_probs, 1)
    return -total * codec.column_count / tf.maximum(tf.reduce_sum(weights, 1), 1e-6)
