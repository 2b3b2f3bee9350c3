"""How unusual each cell of a row is, given the row's other cells.

If one cell of a row was replaced by a draw from a broad distribution q, the probability that it was
cell j is proportional to q(x_j) / p(x_j | other cells). That ratio has no unit, so it compares
categories, frequent values and continuous values alike.

A wrong cell also biases the network's predictions of the others, and raises their ratios. So each
of the likeliest candidates is masked in turn, and its log-ratio rises by part of what the other
cells gain. A cell's score is log(1 + ratio).
"""

import numpy as np
import tensorflow as tf

from nice_tf.models.scores import MAX_ANOMALY_SCORE
from nice_tf.tabular.anomaly_rules import IMPOSSIBLE_VALUE_SCORE
from nice_tf.tabular.cell_codec import MASKED_CLASS, CellCodec, EncodedCells
from nice_tf.tabular.masked_network import MaskedNetwork

_CANDIDATE_COUNT = 3
_GAIN_WEIGHT = 0.5
"""Below 1, so that a wrong cell outranks a correct one that it contradicts."""
_MIN_LOG_PROB = -1000.0


def _compute_conditional_log_probs(
    network: MaskedNetwork, cells: EncodedCells, column_count: int
) -> tf.Tensor:
    """Return log p(cell | other cells) for the first `column_count` columns; 0 where masked."""
    context = network.embed(network.codec.compute_features(cells))

    def evaluate_column(column: tf.Tensor) -> tf.Tensor:
        classes, values = (tf.gather(part, column[None], axis=1) for part in cells)
        cell = EncodedCells(tf.maximum(classes, 0), values)
        others = context - network.embed_column(column, cell)
        log_probs = network.predict_column(others, column).log_prob(cell)
        log_probs = tf.where(log_probs > _MIN_LOG_PROB, log_probs, _MIN_LOG_PROB)  # Also for NaN.
        return tf.where(classes == MASKED_CLASS, 0.0, log_probs)[:, 0]

    columns = tf.range(column_count)
    return tf.transpose(
        tf.map_fn(evaluate_column, columns, fn_output_signature=tf.float32, parallel_iterations=1)
    )


def _compute_reference_log_probs(
    codec: CellCodec, cells: EncodedCells, log_slopes: tf.Tensor
) -> tf.Tensor:
    """Return log q: the mean of each column's marginal and a density that is flat in its units."""
    totals = np.bincount(codec.class_columns, codec.class_row_counts)[codec.class_columns]
    frequencies = (codec.class_row_counts + 0.1) / np.maximum(totals, 1)
    indices = tf.maximum(cells.classes, 0) + codec.class_offsets[:-1]
    normal = -0.5 * (tf.square(cells.values) + float(np.log(2 * np.pi)))
    marginal = tf.gather(np.log(frequencies).astype(np.float32), indices)
    marginal += tf.where(cells.classes == codec.atom_counts, normal, 0.0)
    widths = [c.maximum - c.minimum + c.resolution for c in codec.get_arguments()[0]]
    flat = -log_slopes - np.log(widths).astype(np.float32)
    return flat + tf.nn.softplus(marginal - flat) - float(np.log(2))


def _compute_log_ratios(network: MaskedNetwork, cells: tf.Tensor, count: int) -> tf.Tensor:
    """Return `[batch_size, count]` log-ratios, with -inf for a masked cell."""
    codec = network.codec
    encoded, (_, log_slopes) = codec.encode_with_positions(cells)
    shape = [None, codec.column_count]
    evaluate = tf.function(
        lambda *parts: _compute_conditional_log_probs(network, EncodedCells(*parts), count),
        [tf.TensorSpec(shape, tf.int32), tf.TensorSpec(shape)],
        autograph=False,
    )
    log_probs = evaluate(*encoded)
    log_ratios = _compute_reference_log_probs(codec, encoded, log_slopes)[:, :count]
    is_masked = encoded.classes[:, :count] == MASKED_CLASS
    log_ratios = tf.where(is_masked, -np.inf, log_ratios - log_probs)

    candidate_count = min(_CANDIDATE_COUNT, count)
    masks = tf.one_hot(tf.math.top_k(log_ratios, candidate_count).indices, codec.column_count)
    repeated = EncodedCells(*(tf.repeat(part, candidate_count, 0) for part in encoded))
    new_log_probs = evaluate(*repeated.mask(tf.reshape(masks, [-1, codec.column_count]) > 0))
    changes = tf.reshape(new_log_probs, [-1, candidate_count, count]) - log_probs[:, None]
    masks = masks[..., :count]
    gains = tf.nn.relu(tf.reduce_sum((1 - masks) * changes, 2, keepdims=True))
    return log_ratios + _GAIN_WEIGHT * tf.reduce_sum(masks * gains, 1)


def compute_cell_scores(
    network: MaskedNetwork, cells: tf.Tensor, rule_scores: tf.Tensor
) -> tf.Tensor:
    """Return the finite float32 `[batch_size, modeled_count]` score of each cell, in nats.

    A missing cell has 0. An impossible one has at least `IMPOSSIBLE_VALUE_SCORE`, which no
    possible one reaches, and an invalid one has at least twice that.

    Args:
        network: The trained network.
        cells: float64 `[batch_size, column_count]` of its columns, the modeled ones first.
        rule_scores: `[batch_size, modeled_count]`, from `compute_rule_scores`.
    """
    count, limit = rule_scores.shape[1], IMPOSSIBLE_VALUE_SCORE - 1
    log_ratios = _compute_log_ratios(network, cells, count)
    cell_scores = tf.where(log_ratios < limit, tf.nn.softplus(log_ratios), limit)  # Also for NaN.
    is_invalid = (log_ratios == -np.inf) & ~tf.math.is_nan(cells[:, :count])
    cell_scores = tf.where(is_invalid, 2 * IMPOSSIBLE_VALUE_SCORE, cell_scores)
    return tf.minimum(cell_scores + rule_scores, MAX_ANOMALY_SCORE)
