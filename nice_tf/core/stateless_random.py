"""Random numbers that depend on a row's seed and on nothing else.

TensorFlow's stateless generators take one seed for a whole tensor, and give other numbers under
XLA. SplitMix64 (Steele, Lea and Flood, 2014) is a few integer operations on a counter, so a batch
of seeds takes one vectorized pass, with the same result on every device and runtime.
"""

import numpy as np
import tensorflow as tf

from nice_tf.core.row_seeds import ROW_STRIDE

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def _mix_bits(state: tf.Tensor) -> tf.Tensor:
    def xor_shift(bits: tf.Tensor, shift: int) -> tf.Tensor:
        shifted = tf.bitwise.right_shift(bits, tf.constant(shift, tf.uint64))
        return tf.bitwise.bitwise_xor(bits, shifted)

    state = xor_shift(state, 30) * tf.constant(0xBF58476D1CE4E5B9, tf.uint64)
    state = xor_shift(state, 27) * tf.constant(0x94D049BB133111EB, tf.uint64)
    return xor_shift(state, 31)


def make_row_seeds(
    seed: tf.Tensor | int, row_count: tf.Tensor | int, first_row: tf.Tensor | int = 0
) -> tf.Tensor:
    """Return the int64 `[row_count]` seeds of one draw's rows, starting at `first_row`."""
    seed, row_count, first_row = (
        tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.int64), tf.int64)
        for value in (seed, row_count, first_row)
    )
    return seed + (first_row + tf.range(row_count)) * ROW_STRIDE


def fold_in(seeds: tf.Tensor, stream: tf.Tensor | int) -> tf.Tensor:
    """Return int64 seeds for another, independent use of the same rows."""
    return tf.bitcast(_mix_bits(tf.bitcast(seeds, tf.uint64)), tf.int64) + tf.cast(stream, tf.int64)


def sample_uniform(seeds: tf.Tensor, size: int) -> tf.Tensor:
    """Return float32 `[batch_size, size]` values strictly between 0 and 1.

    Args:
        seeds: int64 `[batch_size]`.
        size: The number of values for each seed.
    """
    word_count = (size + 1) // 2
    counters = np.arange(1, word_count + 1, dtype=np.uint64) * np.uint64(_GOLDEN_RATIO)
    bits = _mix_bits(_mix_bits(tf.bitcast(seeds, tf.uint64))[:, None] + counters)
    bits = tf.reshape(tf.bitcast(bits, tf.int32), [-1, 2 * word_count])[:, :size]
    odd_integers = tf.bitwise.bitwise_or(tf.bitwise.bitwise_and(bits, 2**24 - 1), 1)
    return tf.cast(odd_integers, tf.float32) * 2.0**-24


def sample_normal(seeds: tf.Tensor, size: int) -> tf.Tensor:
    """Return standard normal values, with the shapes of `sample_uniform`."""
    return tf.math.ndtri(sample_uniform(seeds, size))
