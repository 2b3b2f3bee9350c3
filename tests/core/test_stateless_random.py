import numpy as np
import tensorflow as tf
from scipy import stats

from nice_tf.core.stateless_random import sample_uniform


def test_sample_uniform_is_independent_by_row_and_equal_under_xla():
    seeds = tf.range(4000, dtype=tf.int64)
    draws = sample_uniform(seeds, 7).numpy()
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(np.hstack([draws[1:], draws[:-1]]).T) - np.eye(14)).max() < 0.06
    np.testing.assert_array_equal(tf.function(sample_uniform, jit_compile=True)(seeds, 7), draws)
    np.testing.assert_array_equal(sample_uniform(seeds[17:18], 7), draws[17:18])
