"""Starting a table's model from a trained one, on data with new categories and other ranges.

Weights mean something only under the transforms that they were trained with. So a column keeps its
atoms, and its marginal map and scale for as long as they fit the new rows. One that has drifted,
as a date always has, gets a new map, under which the networks see the same distribution as before.
"""

from functools import partial
from typing import Literal

import numpy as np

from nice_tf.data.columns import Column
from nice_tf.data.splits import DataSplits
from nice_tf.models.flow_model import Arrays, FlowModel
from nice_tf.tabular.atoms import find_atoms
from nice_tf.tabular.cell_codec import CellCodec
from nice_tf.tabular.marginal_fitting import stack_bins
from nice_tf.tabular.model import TableModel
from nice_tf.tabular.statistics import fit_statistics

_MAX_DRIFT = 0.3
"""In standard deviations. A transform that is further from the newly fitted one is replaced."""
_TEST_SCORES = np.linspace(-1.25, 1.25, 7)
"""The normal scores at which two marginal maps are compared."""
_MAX_ATOM_COUNT = 128
_OLD_COUNT_WEIGHT = 0.5
"""How much the earlier rows count in the classes' prior frequencies."""


def _index_columns(codec: CellCodec) -> dict[str, int]:
    return {column.name: index for index, column in enumerate(codec.get_arguments()[0])}


def _get_atoms(codec: CellCodec, index: int) -> np.ndarray:
    return codec.class_cells[codec.class_offsets[index] :][: codec.atom_counts[index]]


def _extend_atoms(old: CellCodec, column: Column, cells: np.ndarray) -> np.ndarray:
    """Return the old atoms and any new ones. A column without atoms stays in the couplings."""
    atoms, index = find_atoms(column, cells), _index_columns(old).get(column.name)
    if index is None or column.categories:
        return atoms
    if not len(old_atoms := _get_atoms(old, index)):
        return old_atoms
    atoms = atoms[np.abs(atoms[:, None] - old_atoms).min(1) > 0.999 * column.resolution]
    atoms = np.concatenate([atoms, old_atoms])
    if len(atoms) > _MAX_ATOM_COUNT:
        counts = np.array([np.sum(np.abs(cells - atom) < column.resolution / 2) for atom in atoms])
        atoms = atoms[np.argsort(-counts, kind="stable")[:_MAX_ATOM_COUNT]]
    return np.sort(atoms)


def _match_columns(old: CellCodec, new: CellCodec) -> np.ndarray:
    """Return the index in `old` of each column of `new`, or -1 for one that was constant."""
    indices = _index_columns(old)
    return np.array([indices.get(name, -1) for name in _index_columns(new)])


def _match_classes(old: CellCodec, new: CellCodec) -> np.ndarray:
    """Return the index in `old` of each class of `new`, or -1."""

    def list_keys(codec: CellCodec) -> list[tuple[str, float | None]]:
        names = list(_index_columns(codec))
        is_atom = codec.class_indices < codec.atom_counts[codec.class_columns]
        return [
            (names[column], cell if has_cell else None)
            for column, cell, has_cell in zip(
                codec.class_columns, codec.class_cells, is_atom, strict=True
            )
        ]

    indices = {key: index for index, key in enumerate(list_keys(old))}
    return np.array([indices.get(key, -1) for key in list_keys(new)])


def _gather_or_zero(array: np.ndarray, indices: np.ndarray, axis: int = 0) -> np.ndarray:
    """Like `np.take`, with zeros for the index -1."""
    zeros = np.zeros_like(array.take([0], axis))
    return np.concatenate([array, zeros], axis).take(indices, axis)


def _remove_padding(bins: np.ndarray) -> np.ndarray:
    return np.unique(bins, axis=0)


def _get_knots(bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, z, width, height = _remove_padding(bins).T[:4]
    return np.append(x, x[-1] + width[-1]), np.append(z, z[-1] + height[-1])


def _has_drifted(old_bins: np.ndarray, new_bins: np.ndarray) -> bool:
    """Return whether two `[bin_count, 6]` maps of a column disagree about the new rows."""
    x, z = _get_knots(new_bins)
    scores = np.clip(_TEST_SCORES, z[0], z[-1])
    old_scores = np.interp(np.interp(scores, z, x), *_get_knots(old_bins))
    return bool(np.abs(old_scores - scores).max() > _MAX_DRIFT)


def _choose_bins(
    old_bins: dict[Column, np.ndarray], new_bins: dict[Column, np.ndarray]
) -> np.ndarray:
    """Return the stacked maps of the columns of `new_bins`: each old one unless it has drifted."""
    by_name = {column.name: bins for column, bins in old_bins.items()}
    chosen = []
    for column, bins in new_bins.items():
        candidate = by_name.get(column.name, bins)
        chosen.append(_remove_padding(bins if _has_drifted(candidate, bins) else candidate))
    return stack_bins(chosen)


def _index_bins(codec: CellCodec, modeled_count: int) -> dict[str, dict[Column, np.ndarray]]:
    """Return the maps of the codec and of the couplings, by key of the statistics and column."""
    columns, statistics = codec.get_arguments()
    continuous = [
        columns[index] for index in np.flatnonzero(codec.atom_counts[:modeled_count] == 0).tolist()
    ]
    return {
        key: dict(zip(key_columns, statistics[key], strict=True))
        for key, key_columns in (("gaussianizing_bins", columns), ("bins", continuous))
    }


def _choose_class_statistics(old: CellCodec, new: CellCodec) -> Arrays:
    classes = _match_classes(old, new)
    scores = np.where(classes < 0, new.class_scores, old.class_scores[classes])
    drift = np.abs(scores - new.class_scores) * new.class_row_counts
    row_counts = np.bincount(new.class_columns, new.class_row_counts)
    has_drifted = np.bincount(new.class_columns, drift) > _MAX_DRIFT * row_counts
    old_counts = _gather_or_zero(old.class_row_counts, classes)
    return {
        "class_scores": np.where(has_drifted[new.class_columns], new.class_scores, scores),
        "class_row_counts": new.class_row_counts + _OLD_COUNT_WEIGHT * old_counts,
    }


def _choose_feature_scales(old: Arrays, new: Arrays) -> Arrays:
    keys = ("feature_means", "feature_stddevs")
    if old[keys[0]].shape != new[keys[0]].shape:
        return {}
    drift = np.max([np.abs(old[key] - new[key]) for key in keys], 0) / new["feature_stddevs"]
    return {key: np.where(drift > _MAX_DRIFT, new[key], old[key]) for key in keys}


def transfer_statistics(base: FlowModel, splits: DataSplits, seed: int) -> Arrays:
    """Return the statistics of `splits`, with those of `base` that its weights depend on."""
    schema = splits.schema
    assert isinstance(base, TableModel)
    assert schema.kind == "table"
    old = base.network.codec
    statistics = fit_statistics(splits, base.architecture, seed, partial(_extend_atoms, old))
    new = CellCodec((*schema.modeled_columns, *schema.conditions), statistics)
    old_bins = _index_bins(old, base.schema.event_size)
    new_bins = _index_bins(new, schema.event_size)
    kept = {key: _choose_bins(old_bins[key], new_bins[key]) for key in new_bins}
    if base.statistics["permutation_keys"].shape == statistics["permutation_keys"].shape:
        kept["permutation_keys"] = base.statistics["permutation_keys"]
    kept |= _choose_class_statistics(old, new) | _choose_feature_scales(base.statistics, statistics)
    return statistics | kept


def transfer_weights(base: FlowModel, model: FlowModel) -> Arrays:
    """Return the weights of `base` in the layout of `model`. A new class or column gets zeros."""
    assert isinstance(base, TableModel)
    assert isinstance(model, TableModel)
    old, new = base.network.codec, model.network.codec
    classes, columns = _match_classes(old, new), _match_columns(old, new)

    def match_blocks(total_size: int, order: Literal["C", "F"]) -> np.ndarray:
        """Match an axis that has the classes, and then as many entries for every column."""
        block = np.arange(old.class_count, total_size).reshape(old.column_count, -1, order=order)
        indices = np.where(columns[:, None] < 0, -1, block[columns])
        return np.concatenate([classes, indices.ravel(order)])

    weights = base.get_weights()
    for key, array in weights.items():
        if key.endswith(("input_kernel", "embedding_kernel")):
            weights[key] = _gather_or_zero(array, match_blocks(len(array), "F"))
        elif key.startswith("masked.output_"):
            weights[key] = _gather_or_zero(array, match_blocks(array.shape[-1], "C"), -1)
    return weights
