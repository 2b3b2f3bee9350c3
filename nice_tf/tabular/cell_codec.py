"""Between a table's cells and the classes and values that its networks work on.

A cell's class is the atom whose interval holds it. A numeric column has one more class, the
continuous one, for all other cells. Such a cell has a Gaussianized value: the atoms' intervals are
cut out of the real line, and a fixed monotonic map takes what is left to about N(0, 1).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import special

from nice_tf.bijectors import CallOptions, MarginalGaussianization
from nice_tf.data.columns import Column
from nice_tf.models.conditioning import is_known_value
from nice_tf.models.flow_model import Arrays
from nice_tf.tabular.atoms import AtomFinder, find_atoms
from nice_tf.tabular.marginal_fitting import fit_gaussianizing_bins, stack_bins

MASKED_CLASS = -1
VALUE_FEATURE_COUNT = 5

_MAX_VALUE, _MAX_DATE_VALUE = 6.0, 3.0
"""The bounds of a value's features. A later date is clipped to the last ones in training."""
_SQUARE_FEATURE_SCALE = 0.3
"""Powers of a value restore the tails that Gaussianizing has compressed."""
_FOURIER_FEATURE_FREQUENCY, _FOURIER_FEATURE_AMPLITUDE = 7.0, 0.1
"""A network is slow to learn fine detail from smooth inputs. A larger amplitude overfits."""


class EncodedCells(NamedTuple):
    """Cells as the networks see them. Every field is `[batch_size, column_count]`.

    Attributes:
        classes: The int32 index of the class within its column, or `MASKED_CLASS`.
        values: float32: a continuous cell's Gaussianized value, or an atom's normal score.
    """

    classes: tf.Tensor
    values: tf.Tensor

    def mask(self, is_masked: tf.Tensor) -> EncodedCells:
        return EncodedCells(tf.where(is_masked, MASKED_CLASS, self.classes), self.values)


class PositionsAndLogSlopes(NamedTuple):
    """What an `EncodedCells` leaves out.

    Attributes:
        positions: float64, from 0 to 1: where an atom's cell lies in its interval.
        log_slopes: float32: the log-derivative of that position, or of the Gaussianized value.
    """

    positions: tf.Tensor
    log_slopes: tf.Tensor


def fit_codec_statistics(
    columns: Sequence[Column], cells: np.ndarray, choose_atoms: AtomFinder = find_atoms
) -> Arrays:
    """Return the arrays of a `CellCodec`, from `[row_count, column_count]` training cells."""
    all_atoms, all_counts, all_scores, all_bins = [], [], [], []
    for column, values in zip(columns, cells.T, strict=True):
        values, resolution = values[~np.isnan(values)], column.resolution
        atoms = choose_atoms(column, values)
        indices = np.searchsorted(atoms - resolution / 2, values, side="right")
        is_atom = values < np.concatenate([[-np.inf], atoms + resolution / 2])[indices]
        collapsed = (values - resolution * indices)[~is_atom]
        if len(np.unique(collapsed)) < 2:  # Too few to fit a scale, so the range gives it.
            collapsed = np.array(
                [column.minimum - resolution, column.maximum - resolution * len(atoms)]
            )
        counts = np.bincount(indices[is_atom] - 1, minlength=len(atoms))
        ranks = np.searchsorted(np.sort(values), atoms - resolution / 2) + counts / 2
        scores = special.ndtri((ranks + 0.5) / (len(values) + 1)) * (not column.categories)
        is_numeric = int(not column.categories)
        all_atoms.append(atoms)
        all_counts += [*counts, *[np.sum(~is_atom)] * is_numeric]
        all_scores += [*scores, *[0.0] * is_numeric]
        all_bins.append(fit_gaussianizing_bins(collapsed, resolution))
    return {
        "atom_counts": np.array(list(map(len, all_atoms))),
        "atoms": np.concatenate(all_atoms),
        "class_row_counts": np.array(all_counts),
        "class_scores": np.array(all_scores, np.float32),
        "gaussianizing_bins": stack_bins(all_bins),
    }


class CellCodec(tf.Module):
    """Encodes and decodes float64 `[batch_size, column_count]` cells.

    The classes of all columns are also numbered in one sequence, of length `class_count`.

    Attributes:
        class_offsets: `[column_count + 1]`: where each column's classes start in that sequence.
        class_columns: `[class_count]`: the column of each class.
        class_indices: `[class_count]`: the index of each class within its column.
        class_cells: `[class_count]`: the cell that each atom stands for; 0 for a continuous class.
    """

    def __init__(self, columns: Sequence[Column], statistics: Arrays) -> None:
        super().__init__()
        self.get_arguments = lambda: (columns, statistics)
        self.column_count = len(columns)
        self.is_numeric = np.array([not column.categories for column in columns])
        self.resolutions = np.array([column.resolution for column in columns])
        self.minimums = np.array([column.minimum for column in columns])
        self.atom_counts = statistics["atom_counts"].astype(np.int32)
        self.class_row_counts = statistics["class_row_counts"]
        self.class_scores = statistics["class_scores"]
        self.marginals = MarginalGaussianization(statistics["gaussianizing_bins"])
        bounds = [_MAX_DATE_VALUE if column.is_time else _MAX_VALUE for column in columns]
        self.value_bounds = np.array(bounds, np.float32)

        class_counts = self.atom_counts + self.is_numeric
        self.class_offsets: np.ndarray = np.concatenate([[0], class_counts.cumsum()]).astype(
            np.int32
        )
        self.class_count: int = int(self.class_offsets[-1])
        self.class_columns = np.arange(len(columns), dtype=np.int32).repeat(class_counts)
        self.class_indices = (
            np.arange(self.class_count, dtype=np.int32) - self.class_offsets[self.class_columns]
        )
        is_atom = self.class_indices < self.atom_counts[self.class_columns]
        self.class_cells = np.zeros(self.class_count)
        self.class_cells[is_atom] = statistics["atoms"]
        self.feature_count = self.class_count + VALUE_FEATURE_COUNT * len(columns)

        edges = np.full((len(columns), max(1, int(self.atom_counts.max()))), np.inf)
        edges[self.class_columns[is_atom], self.class_indices[is_atom]] = statistics["atoms"]
        self._lower_edges = edges - self.resolutions[:, None] / 2
        collapsed = self._lower_edges - self.resolutions[:, None] * np.arange(edges.shape[1])
        self._collapsed_edges = np.maximum.accumulate(collapsed, axis=1)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.get_arguments()

    def _count_edges(self, edges: np.ndarray, values: tf.Tensor) -> tf.Tensor:
        return tf.transpose(tf.searchsorted(edges, tf.transpose(values), side="right"))

    def _look_up(self, table: np.ndarray, classes: tf.Tensor) -> tf.Tensor:
        last_classes = self.class_offsets[1:] - 1
        indices = tf.minimum(tf.maximum(classes, 0) + self.class_offsets[:-1], last_classes)
        return tf.gather(table, indices)

    def get_atom_cells(self, classes: tf.Tensor) -> tf.Tensor:
        """Return the cell that each class stands for, which is meaningful for atoms only."""
        return self._look_up(self.class_cells, classes)

    def encode_with_positions(self, cells: tf.Tensor) -> tuple[EncodedCells, PositionsAndLogSlopes]:
        """Encode cells. Those that are missing, infinite or of an unseen category are masked."""
        is_known = is_known_value(cells, self.get_arguments()[0])
        cells = tf.where(is_known, cells, self.minimums)
        edge_counts = self._count_edges(self._lower_edges, cells)
        positions = (cells - self.get_atom_cells(edge_counts - 1)) / self.resolutions + 0.5
        is_atom = (edge_counts > 0) & (positions < 1)
        classes = tf.where(is_atom, edge_counts - 1, self.atom_counts)
        collapsed = cells - tf.cast(edge_counts, tf.float64) * self.resolutions
        values, log_slopes = self.marginals.invert_columns(collapsed)
        values = tf.where(is_atom, self._look_up(self.class_scores, classes), values)
        log_slopes = tf.where(is_atom, -np.log(self.resolutions).astype(np.float32), log_slopes)
        encoded = EncodedCells(classes, values).mask(~(is_known & (is_atom | self.is_numeric)))
        return encoded, PositionsAndLogSlopes(positions, log_slopes)

    def encode(self, cells: tf.Tensor) -> EncodedCells:
        return self.encode_with_positions(cells)[0]

    def decode(self, encoded: EncodedCells, positions: tf.Tensor | float = 0.5) -> tf.Tensor:
        """Return the cells of classes and values. By default an atom gives its exact value."""
        collapsed = self.marginals.forward_batch(encoded.values, CallOptions())
        edge_counts = self._count_edges(self._collapsed_edges, collapsed)
        continuous = collapsed + tf.cast(edge_counts, tf.float64) * self.resolutions
        atoms = self.get_atom_cells(encoded.classes) + (positions - 0.5) * self.resolutions
        return tf.where(encoded.classes < self.atom_counts, atoms, continuous)

    def compute_membership(self) -> tf.Tensor:
        """Return float32 `[column_count, class_count]`, with 1 where a class is of that column.

        XLA on a CPU multiplies by it several times faster than it gathers or scatters.
        """
        return tf.one_hot(self.class_columns, self.column_count, axis=0)

    def compute_one_hot(self, classes: tf.Tensor) -> tf.Tensor:
        """Return float32 `[batch_size, class_count]`, with zeros for a masked cell."""
        return tf.cast(
            tf.gather(classes, self.class_columns, axis=1) == self.class_indices, tf.float32
        )

    def compute_features(self, encoded: EncodedCells) -> tf.Tensor:
        """Return float32 `[batch_size, feature_count]`. A masked cell's features are all zero."""
        value_features = compute_value_features(encoded, self.value_bounds)
        return tf.concat([self.compute_one_hot(encoded.classes), *value_features], 1)


def compute_value_features(encoded: EncodedCells, bounds: tf.Tensor) -> list[tf.Tensor]:
    """Return `VALUE_FEATURE_COUNT` functions of each value, clipped to `bounds`."""
    is_observed = tf.cast(encoded.classes != MASKED_CLASS, tf.float32)
    values = tf.minimum(tf.maximum(encoded.values, -bounds), bounds) * is_observed
    phases = _FOURIER_FEATURE_FREQUENCY * values
    amplitudes = _FOURIER_FEATURE_AMPLITUDE * is_observed
    squares = _SQUARE_FEATURE_SCALE * values * values
    cubes = 0.5 * squares * values
    return [values, squares, cubes, amplitudes * tf.sin(phases), amplitudes * tf.cos(phases)]
