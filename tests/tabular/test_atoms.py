import numpy as np
import pytest
import tensorflow as tf

from nice_tf.data.columns import COLUMN_CLASSES
from nice_tf.tabular.atoms import find_atoms
from nice_tf.tabular.cell_codec import CellCodec, fit_codec_statistics
from nice_tf.tabular.logistic_mixture import LogisticMixture

RNG = np.random.default_rng(0)
SMOOTH = RNG.normal(50, 10, 5000)


def make_column(cells, kind, resolution):
    return COLUMN_CLASSES[kind]("a", cells.min(), cells.max(), resolution)


@pytest.mark.parametrize(
    ("cells", "kind", "resolution", "expected"),
    [
        (np.array([0.0, 1, 3] * 5), "whole", 1, [0, 1, 2, 3]),
        (SMOOTH.round(), "whole", 1, []),
        (SMOOTH.round(2), "continuous", 0.01, []),
        (np.minimum(SMOOTH, np.pi * 20), "continuous", 1e-5, [np.pi * 20]),
        (np.where(SMOOTH < 45, 40, SMOOTH.round()), "whole", 1, [40]),
        (np.array([19_000.0, 19_001] * 50), "date", 1, []),
    ],
)
def test_find_atoms_takes_small_grids_and_point_masses(cells, kind, resolution, expected):
    assert find_atoms(make_column(cells, kind, resolution), cells).tolist() == expected


def test_cell_codec_decodes_cells_on_both_sides_of_atoms():
    cells = np.where(RNG.random(5000) < 0.3, RNG.choice([45, 50], 5000), SMOOTH.round(1))
    column = make_column(cells, "continuous", 0.1)
    codec = CellCodec([column], fit_codec_statistics([column], cells[:, None]))
    x = np.array([[-20], [44.9], [44.97], [45.1], [50.02], [50.1], [300.0]])
    encoded, (positions, _) = codec.encode_with_positions(tf.constant(x))
    assert encoded.classes[:, 0].numpy().tolist() == [2, 2, 0, 2, 1, 2, 2]
    np.testing.assert_allclose(codec.decode(encoded, positions), x, rtol=1e-5)


def test_logistic_mixture_quantile_inverts_cdf():
    raw = tf.constant(RNG.normal(0, 2, (500, 24)), tf.float32)
    mixture = LogisticMixture.from_raw(raw).to_float64()
    probabilities = tf.constant([1e-9, *RNG.random(498), 1 - 1e-9], tf.float64)
    np.testing.assert_allclose(
        mixture.cdf(mixture.quantile(probabilities)), probabilities, rtol=1e-4
    )
