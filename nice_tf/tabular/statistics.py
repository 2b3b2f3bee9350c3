"""What a model of a table computes from the training rows before it trains."""

import numpy as np

from nice_tf.data.splits import DataSplits
from nice_tf.models.architecture import Architecture
from nice_tf.models.build_bijectors import draw_permutation_keys
from nice_tf.models.flow_model import Arrays
from nice_tf.tabular import marginal_fitting
from nice_tf.tabular.anomaly_rules import fit_rule_statistics
from nice_tf.tabular.atoms import AtomFinder, find_atoms
from nice_tf.tabular.cell_codec import fit_codec_statistics
from nice_tf.tabular.smoothed_density import fit_feature_statistics

MAX_ROW_COUNT = 200_000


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
        bins = marginal_fitting.stack_bins(
            [
                marginal_fitting.fit_standardizing_bins(
                    values[~np.isnan(values)]
                    if np.any(~np.isnan(values))
                    else np.array([column.minimum]),
                    column.resolution,
                )
                for column, values in zip(columns, modeled.T[continuous_indices], strict=True)
            ]
        )
    return {
        "bins": bins,
        "permutation_keys": draw_permutation_keys(architecture, len(continuous_indices), seed),
        **statistics,
        **fit_rule_statistics(schema.columns, cells),
        **fit_feature_statistics(schema.modeled_columns, modeled),
    }
