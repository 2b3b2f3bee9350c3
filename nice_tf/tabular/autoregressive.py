"""The bijector of a table with atoms or conditions.

    p(x) = prod_j p(a_j | a_1, ..., a_(j-1)) p(c | a)

The columns `a` that have atoms come first, one at a time: each is mapped through its conditional
distribution function, which the masked network gives, and then to a latent value. The density is
constant over an atom's interval, so the atom's probability is exact. Couplings then map the
continuous columns `c`, given an embedding of `a`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions, Chain, FlowBijector
from nice_tf.bijectors.base import NamedWeights, ValueAndLogDet
from nice_tf.models.base_distributions import build_standard_distribution
from nice_tf.tabular.base_model import NAN, gather_columns
from nice_tf.tabular.cell_codec import MASKED_CLASS, EncodedCells, PositionsAndLogSlopes
from nice_tf.tabular.masked_network import MaskedNetwork

_MIN_PROBABILITY = 1e-15


def _to_sequence(values: tf.Tensor, columns: np.ndarray) -> tf.Tensor:
    """Return these columns of `[batch_size, column_count]` as `[len(columns), batch_size, 1]`."""
    return tf.gather(tf.transpose(values), columns)[..., None]


def _from_sequence(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(tf.squeeze(values, 2))


def evaluate_in_order(
    network: MaskedNetwork,
    context: tf.Tensor,
    columns: np.ndarray,
    cells: EncodedCells,
    positions: tf.Tensor | None = None,
) -> list[tf.Tensor]:
    """Evaluate each of `columns` given `context` and the columns before it.

    Returns:
        The float32 `[batch_size, len(columns)]` log-probabilities, and with `positions` the
        float64 values of the distribution functions as well.
    """

    def evaluate_column(context: tf.Tensor, inputs: Any) -> Any:
        column, cell, *position = inputs
        distribution = network.predict_column(context, column)
        outputs = [distribution.log_prob(cell), *(distribution.cdf(cell, p) for p in position)]
        return context + network.embed_column(column, cell), outputs

    known = EncodedCells(tf.maximum(cells.classes, 0), cells.values)
    tensors = [known] if positions is None else [known, positions]
    inputs = tf.nest.map_structure(lambda tensor: _to_sequence(tensor, columns), tensors)
    return _scan_columns(
        evaluate_column, context, columns, inputs, [tf.float32, tf.float64][: len(tensors)]
    )


def _scan_columns(
    function: Any, context: tf.Tensor, columns: np.ndarray, inputs: Any, dtypes: Sequence[tf.DType]
) -> list[tf.Tensor]:
    """Thread `context` through `function` for each column, and stack the outputs."""

    def run_step(index: tf.Tensor, context: tf.Tensor, arrays: list[tf.TensorArray]) -> Any:
        step_inputs = tf.nest.map_structure(
            lambda tensor: tf.gather(tensor, index), [columns, *inputs]
        )
        new_context, outputs = function(context, step_inputs)
        arrays = [array.write(index, output) for array, output in zip(arrays, outputs, strict=True)]
        return index + 1, tf.ensure_shape(new_context, context.shape), arrays

    arrays = [tf.TensorArray(dtype, len(columns), element_shape=[None, 1]) for dtype in dtypes]
    *_, arrays = tf.while_loop(
        lambda index, *_: index < len(columns),
        run_step,
        (0, context, arrays),
        parallel_iterations=1,
    )
    return [_from_sequence(array.stack()) for array in arrays]


class AutoregressiveCoupling(FlowBijector):
    """A bijector from the float64 modeled columns of a table to their latents.

    In a training pass the latents of the columns with atoms are zero, and their log-determinant
    makes their density 1. Their own loss takes one pass of the network instead of one a column.

    Args:
        size: The number of modeled columns, which are the first of the network's.
        network: Its other columns are the conditions, whose features come as `condition`.
        order: The indices of the columns with atoms, in the order of the factors.
        couplings: The chain of the other columns, or None if there is none.
        embedding: The `[feature_count, cond_dim]` kernel that gives `couplings` their condition.
        latent: The name of the base distribution.
        name: The name of its operations.
    """

    def __init__(
        self,
        size: int,
        *,
        network: MaskedNetwork,
        order: np.ndarray,
        couplings: Chain | None,
        embedding: tf.Variable | None,
        latent: str,
        name: str | None = None,
    ) -> None:
        parameters = {
            "size": size,
            "network": network,
            "order": order,
            "couplings": couplings,
            "embedding": embedding,
            "latent": latent,
            "name": name,
        }
        super().__init__(size, parameters=parameters, data_dtype=tf.float64)
        self.network, self.order, self.couplings = network, order, couplings
        self.embedding, self.latent = embedding, latent
        self.cond_dim = network.codec.feature_count if network.codec.column_count > size else 0
        self.continuous_indices = np.setdiff1d(np.arange(size), order)
        self._output_order = np.argsort([*order, *self.continuous_indices])
        self._is_outside_order = ~np.isin(np.arange(network.codec.column_count), order)

    def get_named_weights(self) -> NamedWeights:
        """The network's weights are left out, since they are trained by another loss."""
        if self.couplings is None:
            return {}
        return {"embedding_kernel": self.embedding} | self.couplings.get_named_weights()

    def _get_condition_features(self, x: tf.Tensor, options: CallOptions) -> tf.Tensor:
        codec = self.network.codec
        if not self.cond_dim:
            return tf.zeros([tf.shape(x)[0], codec.feature_count])
        if options.condition is None or options.condition.shape[-1] != codec.feature_count:
            raise ValueError("This model needs a condition: pass condition=flow.condition(...).")
        return options.condition

    def _embed(
        self, cells: EncodedCells, condition: tf.Tensor, options: CallOptions
    ) -> CallOptions:
        features = (
            self.network.codec.compute_features(cells.mask(self._is_outside_order)) + condition
        )
        return options._replace(condition=tf.matmul(features, self.embedding))

    def _invert_atom_columns(
        self, cells: EncodedCells, intervals: PositionsAndLogSlopes, condition: tf.Tensor
    ) -> ValueAndLogDet:
        log_probs, probabilities = evaluate_in_order(
            self.network, self.network.embed(condition), self.order, cells, intervals.positions
        )
        probabilities = tf.clip_by_value(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        z = tf.cast(
            build_standard_distribution(self.latent, tf.float64).quantile(probabilities), tf.float32
        )
        log_probs += gather_columns(intervals.log_slopes, self.order)
        is_outside_support = gather_columns(cells.classes, self.order) == MASKED_CLASS
        return z, tf.where(is_outside_support, -np.inf, log_probs)

    def inverse_and_log_det(self, x: tf.Tensor, options: CallOptions) -> ValueAndLogDet:
        codec, condition = self.network.codec, self._get_condition_features(x, options)
        padding = [[0, 0], [0, codec.column_count - x.shape[1]]]
        cells, intervals = codec.encode_with_positions(tf.pad(x, padding, constant_values=NAN))
        if options.is_training or not len(self.order):
            z = log_probs = tf.zeros([tf.shape(x)[0], len(self.order)])
        else:
            z, log_probs = self._invert_atom_columns(cells, intervals, condition)
        # dz/dx is the density of x over that of z.
        log_det = tf.reduce_sum(log_probs - build_standard_distribution(self.latent).log_prob(z), 1)
        if self.couplings is not None:
            continuous_z, continuous_log_det = self.couplings.inverse_and_log_det(
                gather_columns(x, self.continuous_indices), self._embed(cells, condition, options)
            )
            z, log_det = tf.concat([z, continuous_z], 1), log_det + continuous_log_det
        return gather_columns(z, self._output_order), log_det

    def _sample_atom_columns(
        self, z: tf.Tensor, condition: tf.Tensor
    ) -> tuple[EncodedCells, tf.Tensor]:
        """Return all of the network's columns, of which those without atoms are masked."""
        network = self.network

        def sample_column(context: tf.Tensor, inputs: Any) -> Any:
            column, probability = inputs
            cell, position = network.predict_column(context, column).quantile(probability)
            return context + network.embed_column(column, cell), [*cell, position]

        base = build_standard_distribution(self.latent, tf.float64)
        probabilities = base.cdf(tf.cast(_to_sequence(z, self.order), tf.float64))
        dtypes = [tf.int32, tf.float32, tf.float64]
        outputs = _scan_columns(
            sample_column, network.embed(condition), self.order, [probabilities], dtypes
        )
        steps = np.zeros(network.codec.column_count, np.int32)
        steps[self.order] = np.arange(len(self.order))
        classes, values, positions = (tf.gather(output, steps, axis=1) for output in outputs)
        return EncodedCells(classes, values).mask(self._is_outside_order), positions

    def forward_batch(self, z: tf.Tensor, options: CallOptions) -> tf.Tensor:
        codec, condition = self.network.codec, self._get_condition_features(z, options)
        shape, parts = [tf.shape(z)[0], codec.column_count], []
        cells = EncodedCells(tf.fill(shape, MASKED_CLASS), tf.zeros(shape))
        if len(self.order):
            cells, positions = self._sample_atom_columns(z, condition)
            # At an end of its interval, a cell could round into the next one.
            positions = tf.clip_by_value(positions, 1e-4, 1 - 1e-4)
            parts.append(gather_columns(codec.decode(cells, positions), self.order))
        if self.couplings is not None:
            continuous_z = gather_columns(z, self.continuous_indices)
            parts.append(
                self.couplings.forward_batch(continuous_z, self._embed(cells, condition, options))
            )
        return gather_columns(tf.concat(parts, 1), self._output_order)
