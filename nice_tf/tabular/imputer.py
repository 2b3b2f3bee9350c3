"""Conditional queries on a table, answered by the masked network."""

from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions
from nice_tf.tabular.cell_codec import EncodedCells
from nice_tf.tabular.masked_network import MaskedNetwork

_NODE_COUNT = 4
"""For the mean over each component of a mixture."""
_TABLE_BOUND, _TABLE_SIZE = 8.0, 513


class Imputer:
    """Cells are float64 `[batch_size, column_count]` of the network's columns, NaN where missing.

    Args:
        network: The trained network.
        maximums: Each column's largest cell.
        order: All column indices, in the order in which they are drawn.
    """

    def __init__(self, network: MaskedNetwork, maximums: np.ndarray, order: np.ndarray) -> None:
        self._network, self._codec, self._order = network, network.codec, order
        self._maximums = maximums

    @cached_property
    def _continuous_cells(self) -> np.ndarray:
        """`[column_count, _TABLE_SIZE]`: each column's cells, within its range, at even values."""
        codec = self._codec
        grid = np.linspace(-_TABLE_BOUND, _TABLE_BOUND, _TABLE_SIZE, dtype=np.float32)
        values = np.tile(grid[:, None], codec.column_count)
        with tf.init_scope():
            classes = tf.constant(np.broadcast_to(codec.atom_counts, values.shape))
            cells = codec.decode(EncodedCells(classes, tf.constant(values))).numpy()
        return np.ascontiguousarray(np.clip(cells, codec.minimums, self._maximums).T)

    def _sum_by_column(
        self, values: tf.Tensor, reduce: Any = tf.math.unsorted_segment_sum
    ) -> tf.Tensor:
        codec = self._codec
        return tf.transpose(reduce(tf.transpose(values), codec.class_columns, codec.column_count))

    def compute_point_estimates(self, cells: tf.Tensor) -> tf.Tensor:
        """Return each column's conditional mean or likeliest category, from one pass."""
        codec, network = self._codec, self._network
        context = network.embed(codec.compute_features(codec.encode(cells)))
        class_log_probs, mixture = network.predict(context, CallOptions())

        probabilities = (np.arange(_NODE_COUNT) + 0.5) / _NODE_COUNT
        nodes = np.log(probabilities / (1 - probabilities))
        nodes *= np.pi / np.sqrt(3) / nodes.std()  # They then have a logistic's variance.
        values = mixture.means[..., None] + tf.exp(mixture.log_scales)[..., None] * nodes.astype(
            np.float32
        )
        steps = (values + _TABLE_BOUND) * ((_TABLE_SIZE - 1) / (2 * _TABLE_BOUND))
        steps = tf.minimum(tf.maximum(steps, 0.0), _TABLE_SIZE - 1.001)
        offsets = _TABLE_SIZE * np.arange(codec.column_count, dtype=np.int32)[:, None, None]
        indices = tf.cast(steps, tf.int32) + offsets
        centers = self._continuous_cells[:, _TABLE_SIZE // 2]
        table = (self._continuous_cells - centers[:, None]).ravel()
        lower, slope = tf.gather(table, indices), tf.gather(np.diff(table, append=0), indices)
        at_nodes = lower + slope * tf.cast(steps - tf.floor(steps), tf.float64)
        weights = tf.cast(tf.exp(mixture.log_weights) / _NODE_COUNT, tf.float64)[..., None]
        continuous_means = tf.reduce_sum(weights * at_nodes, [2, 3])

        class_probs = tf.cast(tf.exp(class_log_probs), tf.float64)
        is_atom = codec.class_indices < codec.atom_counts[codec.class_columns]
        class_means = tf.where(
            is_atom,
            codec.class_cells - centers[codec.class_columns],
            tf.gather(continuous_means, codec.class_columns, axis=1),
        )
        means = centers + self._sum_by_column(class_probs * class_means)
        highest = self._sum_by_column(class_probs, tf.math.unsorted_segment_max)
        is_likeliest = class_probs == tf.gather(highest, codec.class_columns, axis=1)
        modes = tf.cast(is_likeliest, tf.float64) * codec.class_cells
        return tf.where(
            codec.is_numeric, means, self._sum_by_column(modes, tf.math.unsorted_segment_max)
        )

    def _draw_columns(
        self, cells: tf.Tensor, is_target: tf.Tensor, probabilities: tf.Tensor, *, is_joint: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`probabilities` is `[batch_size, column_count, n]`, where n is 1 if `is_joint`."""
        codec, network = self._codec, self._network
        columns = tf.boolean_mask(self._order, tf.gather(tf.reduce_any(is_target, 0), self._order))

        def draw_column(
            index: tf.Tensor, context: tf.Tensor, drawn: EncodedCells, log_prob: Any
        ) -> Any:
            column = columns[index]
            rows = tf.cast(tf.where(is_target[:, column]), tf.int32)
            indices = tf.pad(rows, [[0, 0], [0, 1]], constant_values=column)
            distribution = network.predict_column(tf.gather_nd(context, rows), column)
            cell, _ = distribution.quantile(tf.gather_nd(probabilities, indices))
            drawn = EncodedCells(
                *(
                    tf.tensor_scatter_nd_update(old, indices, new)
                    for old, new in zip(drawn, cell, strict=True)
                )
            )
            if is_joint:
                context = tf.tensor_scatter_nd_add(
                    context, rows, network.embed_column(column, cell)
                )
                log_prob = tf.tensor_scatter_nd_add(
                    log_prob, rows, distribution.log_prob(cell)[:, 0]
                )
            return index + 1, context, drawn, log_prob

        context = network.embed(codec.compute_features(codec.encode(cells)))
        drawn = EncodedCells(
            *(tf.zeros_like(probabilities, dtype) for dtype in (tf.int32, tf.float32))
        )
        *_, drawn, log_prob = tf.while_loop(
            lambda index, *_: index < tf.size(columns),
            draw_column,
            (0, context, drawn, tf.zeros_like(context[:, 0])),
            parallel_iterations=1,
        )
        rows = (
            tf.reshape(tf.transpose(part, [0, 2, 1]), [-1, codec.column_count]) for part in drawn
        )
        return codec.decode(EncodedCells(*rows)), log_prob

    def draw_jointly(
        self, cells: tf.Tensor, is_target: tf.Tensor, probabilities: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Draw the missing cells in `is_target` one after another, each given all before it.

        Args:
            cells: The rows.
            is_target: bool, of the same shape.
            probabilities: float64 uniform numbers, of the same shape.

        Returns:
            The rows with the draws, and the draws' float32 `[batch_size]` log-density in the
            columns' own units.
        """
        drawn, log_prob = self._draw_columns(
            cells, is_target, probabilities[..., None], is_joint=True
        )
        log_slopes = self._codec.encode_with_positions(drawn)[1].log_slopes
        log_prob += tf.reduce_sum(tf.where(is_target, log_slopes, 0.0), 1)
        return tf.where(is_target, drawn, cells), log_prob

    def draw_marginals(self, cells: tf.Tensor, draw_count: int) -> tf.Tensor:
        """Return `draw_count` rows for each row, with evenly spaced quantiles of its cells."""
        probabilities = (np.arange(draw_count) + 0.5) / draw_count + tf.zeros_like(cells)[..., None]
        return self._draw_columns(cells, tf.math.is_nan(cells), probabilities, is_joint=False)[0]
