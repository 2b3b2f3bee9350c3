import numpy as np

from nice_tf.tabular.model import build_latin_hypercube


def test_every_column_is_a_different_permutation():
    strata = build_latin_hypercube(32, 200)
    assert (np.sort(strata, 0) == np.arange(32)[:, None]).all()
    assert np.unique(strata, axis=1).shape == (32, 200)
