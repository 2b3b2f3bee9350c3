"""One network that predicts each column of a table from any subset of the others.

It embeds the observed cells as a sum, runs residual blocks, and has a head for each column: a
softmax over its classes, and a mixture of logistics for the value of its continuous class.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions, Conditioner, NetworkSpec
from nice_tf.bijectors.base import NamedWeights
from nice_tf.bijectors.layer_holder import LayerHolder
from nice_tf.tabular.cell_codec import (
    VALUE_FEATURE_COUNT,
    CellCodec,
    EncodedCells,
    compute_value_features,
)
from nice_tf.tabular.logistic_mixture import LogisticMixture

BLOCK_COUNT = 2

_MAX_LOGIT = 30.0
_MIN_CLASS_PROBABILITY = 1e-5
"""A float32 latent must be able to tell every class from its neighbors."""
_POLYNOMIAL_DEGREE = 2
"""Atoms are ordered, so a head adds `a s + b s^2` to the logit of one with normal score `s`."""


def count_head_outputs(column_count: int) -> int:
    """Return a head's outputs besides its class logits. A wide table gets a smaller mixture."""
    return _POLYNOMIAL_DEGREE + 3 * (8 if column_count <= 100 else 2)


class ColumnDistribution(NamedTuple):
    """The distribution of one column in each row. Cells and probabilities are `[batch_size, n]`.

    Its distribution function runs through the atoms and then through the continuous class, so
    `quantile` turns a uniform number into a cell, and `cdf` turns the cell back.

    Attributes:
        class_probs: float64 `[batch_size, classes of the column]`.
        mixture: float64, of shape `[batch_size, 1]`.
        atom_count: The index of the continuous class.
        class_scores: The normal score of each class.
    """

    class_probs: tf.Tensor
    mixture: LogisticMixture
    atom_count: tf.Tensor
    class_scores: tf.Tensor

    def _get_class_probs(self, classes: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.class_probs, classes, batch_dims=1)

    def _get_lower_bounds(self, classes: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.cumsum(self.class_probs, 1, exclusive=True), classes, batch_dims=1)

    def log_prob(self, cells: EncodedCells) -> tf.Tensor:
        """Return the float32 log-probability of the class, plus any value's log-density."""
        log_density = self.mixture.log_prob(tf.cast(cells.values, tf.float64))
        log_density *= tf.cast(cells.classes == self.atom_count, tf.float64)
        return tf.cast(tf.math.log(self._get_class_probs(cells.classes)) + log_density, tf.float32)

    def cdf(self, cells: EncodedCells, positions: tf.Tensor) -> tf.Tensor:
        continuous = self.mixture.cdf(tf.cast(cells.values, tf.float64))
        positions = tf.where(cells.classes == self.atom_count, continuous, positions)
        return (
            self._get_lower_bounds(cells.classes) + self._get_class_probs(cells.classes) * positions
        )

    def quantile(self, probabilities: tf.Tensor) -> tuple[EncodedCells, tf.Tensor]:
        """Return the cells at float64 `probabilities`, and their positions within their classes."""
        upper_bounds = tf.cumsum(self.class_probs, 1)
        classes = tf.searchsorted(upper_bounds, probabilities, side="right")
        classes = tf.minimum(classes, tf.shape(upper_bounds)[1] - 1)
        positions = (probabilities - self._get_lower_bounds(classes)) / self._get_class_probs(
            classes
        )
        is_continuous = classes == self.atom_count
        values = tf.cond(
            tf.reduce_any(is_continuous),
            lambda: self.mixture.quantile(positions),
            lambda: tf.zeros_like(positions),
        )
        scores = tf.gather(self.class_scores, classes)
        values = tf.where(is_continuous, tf.cast(values, tf.float32), scores)
        return EncodedCells(classes, values), positions


class MaskedNetwork(tf.Module):
    """The network of a table's `codec`, with `width` units in each layer."""

    def __init__(self, codec: CellCodec, width: int, seed: int = 0) -> None:
        super().__init__()
        self.codec, self.width = codec, width
        self._head_size = count_head_outputs(codec.column_count)
        output_size = codec.class_count + codec.column_count * self._head_size
        bound = (2 * codec.column_count) ** -0.5
        embedding = np.random.default_rng(seed).uniform(-bound, bound, (codec.feature_count, width))
        self.input_kernel = tf.Variable(embedding.astype(np.float32))
        spec = NetworkSpec(units=width, hidden=1, activation="silu")
        self.blocks = [
            LayerHolder(Conditioner(width, width, spec, seed + 1 + index))
            for index in range(BLOCK_COUNT)
        ]
        self.output_kernel = tf.Variable(tf.zeros([width, output_size]))
        self.output_bias = tf.Variable(tf.zeros([output_size]))
        # With zero outputs, each column has its classes' frequencies in the training rows.
        counts = codec.class_row_counts + 0.1
        totals = np.bincount(codec.class_columns, counts)[codec.class_columns]
        self._prior_logits = np.log(counts / totals).astype(np.float32)

    def get_named_weights(self) -> NamedWeights:
        return {
            "input_kernel": self.input_kernel,
            "output_kernel": self.output_kernel,
            "output_bias": self.output_bias,
        } | {
            f"block_{index}.{key}": weight
            for index, block in enumerate(self.blocks)
            for key, weight in block.get_named_weights().items()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        weights = {key: weight.numpy() for key, weight in self.get_named_weights().items()}
        return type(self), (self.codec, self.width), weights

    def __setstate__(self, weights: dict[str, np.ndarray]) -> None:
        for key, weight in self.get_named_weights().items():
            weight.assign(weights[key])

    def embed(self, features: tf.Tensor) -> tf.Tensor:
        """Return the `[batch_size, width]` context of the codec's features."""
        return tf.matmul(features, self.input_kernel)

    def embed_column(self, column: tf.Tensor, cells: EncodedCells) -> tf.Tensor:
        """Return what `[batch_size, 1]` observed cells of one `column` add to the context."""
        codec, kernel = self.codec, tf.convert_to_tensor(self.input_kernel)
        class_rows = tf.gather(codec.class_offsets, column) + tf.squeeze(cells.classes, 1)
        value_rows = codec.class_count + codec.column_count * np.arange(VALUE_FEATURE_COUNT)
        features = tf.concat(
            compute_value_features(cells, tf.gather(codec.value_bounds, column)), 1
        )
        value_kernel = tf.gather(kernel, value_rows.astype(np.int32) + column)
        return tf.gather(kernel, class_rows) + features @ value_kernel

    def _run_blocks(self, context: tf.Tensor, options: CallOptions) -> tf.Tensor:
        for block in self.blocks:
            context += block(context, options)
        return context

    @staticmethod
    def _compute_logits(raw: tf.Tensor, coefficients: Any, prior: Any, scores: Any) -> tf.Tensor:
        logits = raw + prior + scores * (coefficients[0] + scores * coefficients[1])
        return tf.minimum(tf.maximum(logits, -_MAX_LOGIT), _MAX_LOGIT)

    def predict(
        self, context: tf.Tensor, options: CallOptions
    ) -> tuple[tf.Tensor, LogisticMixture]:
        """Return `[batch_size, class_count]` log-probabilities, and each column's mixture."""
        codec = self.codec
        outputs = tf.nn.bias_add(
            self._run_blocks(context, options) @ self.output_kernel, self.output_bias
        )
        raw_logits, heads = tf.split(outputs, [codec.class_count, -1], 1)
        heads = tf.reshape(heads, [-1, codec.column_count, self._head_size])
        coefficients, raw_mixture = tf.split(heads, [_POLYNOMIAL_DEGREE, -1], 2)
        membership = codec.compute_membership()
        coefficients = [part @ membership for part in tf.unstack(coefficients, axis=2)]
        logits = self._compute_logits(
            raw_logits, coefficients, self._prior_logits, codec.class_scores
        )
        totals = tf.matmul(tf.exp(logits), membership, transpose_b=True)
        log_probs = logits - tf.math.log(totals) @ membership
        return log_probs, LogisticMixture.from_raw(raw_mixture)

    def predict_column(self, context: tf.Tensor, column: tf.Tensor) -> ColumnDistribution:
        """Run the head of one `column`, a scalar int32 tensor."""
        codec = self.codec
        start, stop = (tf.gather(codec.class_offsets, index) for index in (column, column + 1))
        classes = tf.range(start, stop)
        head = codec.class_count + column * self._head_size + tf.range(self._head_size)
        indices = tf.concat([head, classes], 0)
        kernel = tf.gather(tf.convert_to_tensor(self.output_kernel), indices, axis=1)
        outputs = self._run_blocks(context, CallOptions()) @ kernel
        outputs += tf.gather(tf.convert_to_tensor(self.output_bias), indices)
        *coefficients, raw_mixture, raw_logits = tf.split(
            outputs, [1, 1, self._head_size - _POLYNOMIAL_DEGREE, -1], 1
        )
        prior, scores = (
            tf.gather(table, classes) for table in (self._prior_logits, codec.class_scores)
        )
        probs = tf.nn.softmax(
            tf.cast(self._compute_logits(raw_logits, coefficients, prior, scores), tf.float64)
        )
        floor_total = _MIN_CLASS_PROBABILITY * tf.cast(stop - start, tf.float64)
        return ColumnDistribution(
            (1 - floor_total) * probs + _MIN_CLASS_PROBABILITY,
            LogisticMixture.from_raw(raw_mixture[:, None]).to_float64(),
            tf.gather(codec.atom_counts, column),
            scores,
        )
