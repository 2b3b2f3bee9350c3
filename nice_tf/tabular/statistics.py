"""What a model of a table computes from the training rows before it trains."""

import numpy as np

from nice_tf.data.columns import Column
from nice_tf.data.splits import DataSplits
from nice_tf.models.architecture import Architecture
from nice_tf.models.build_bijectors import draw_permutation_keys
from nice_tf.models.flow_model import Arrays
from nice_tf.tabular.anomaly_rules import fit_rule_statistics
from nice_tf.tabular.atoms import AtomFinder, find_atoms
from nice_tf.tabular.cell_codec import fit_codec_statistics
from nice_tf.tabular.marginal_fitting import fit_standardizing_bins, stack_bins
from nice_tf.tabular.smoothed_density import fit_feature_statistics

MAX_ROW_COUNT = 200_000


def _fit_linear_bin(column: Column, cells: np.ndarray) -> np.ndarray:
    values = cells[~np.isnan(cells)]
    values = values if len(values) else np.array([column.minimum])
    return fit_standardizing_bins(values, column.resolution)


def fit_statistics(
    splits: DataSplits, architecture: Architecture, seed: int, choose_atoms: AtomFinder = find_atoms
) -> Arrays:
    """Return the atoms, the marginal maps, the anomaly rules and the mixing permutations."""
    schema, cells = splits.schema, splits.train.sample(MAX_ROW_COUNT).x
    assert schema.kind == "table"
    modeled = cells[:, schema.modeled_indices]
    statistics = fit_codec_statistics(
        [*schema.modeled_columns, *schema.conditions],
        cells[:, schema.modeled_indices + schema.condition_indices],
        choose_atoms,
    )
    continuous_indices = np.flatnonzero(statistics["atom_counts"][: schema.event_size] == 0)
    bins = statistics["gaussianizing_bins"][continuous_indices]
    if architecture.preprocessing == "standardize":
        columns = [schema.modeled_columns[index] for index in continuous_indices]
        pairs = zip(columns, modeled.T[continuous_indices], strict=True)
        bins = stack_bins([_fit_linear_bin(*pair) for pair in pairs])
    return {
        "bins": bins,
        "permutation_keys": draw_permutation_keys(architecture, len(continuous_indices), seed),
        **statistics,
        **fit_rule_statistics(schema.columns, cells),
        **fit_feature_statistics(schema.modeled_columns, modeled),
    }
