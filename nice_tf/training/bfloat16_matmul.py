"""Matrix products in bfloat16, in the forms that XLA has fast kernels for on a CPU.

The factors are rounded to bfloat16, and sums and results stay float32. They run under XLA only.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import DotDimensionNumbers


@tf.grad_pass_through
def _add_optimization_barrier(a: tf.Tensor) -> tf.Tensor:
    """Keep XLA from fusing the producer of `a` with its consumers."""
    return xla.optimization_barrier(a)[0]


def _transpose_in_memory(a: tf.Tensor) -> tf.Tensor:
    """XLA would fold a plain transpose into a float32 product."""
    a = tf.linalg.matrix_transpose(a)
    return tf.reshape(_add_optimization_barrier(tf.reshape(a, [-1])), tf.shape(a))


def _multiply(a: tf.Tensor, b: tf.Tensor, *, transpose_b: bool = False) -> tf.Tensor:
    batch_axes = range(a.shape.rank - 2)
    axes = DotDimensionNumbers(
        lhs_contracting_dimensions=[len(batch_axes) + 1],
        rhs_contracting_dimensions=[len(batch_axes) + transpose_b],
        lhs_batch_dimensions=batch_axes,
        rhs_batch_dimensions=batch_axes,
    )
    product = xla.dot_general(a, b, axes, preferred_element_type=np.float32, use_v2=True)
    # Fused with a later transpose, it takes a form that XLA compiles and then cannot run.
    return _add_optimization_barrier(product)


@tf.custom_gradient
def _multiply_rounded(
    a: tf.Tensor, b: tf.Tensor
) -> tuple[tf.Tensor, Callable[..., tuple[tf.Tensor, ...]]]:
    a, b = tf.cast(a, tf.bfloat16), tf.cast(b, tf.bfloat16)

    def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        upstream = tf.cast(upstream, tf.bfloat16)
        return _multiply(upstream, b, transpose_b=True), _multiply(
            _transpose_in_memory(a), upstream
        )

    return _multiply(a, b), compute_gradients


def matmul_bfloat16(a: tf.Tensor, b: tf.Tensor, *, transpose_a: bool = False) -> tf.Tensor:
    """Return `tf.matmul` of float32 matrices, or of batches of them, with rounded factors."""
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    return _multiply_rounded(_transpose_in_memory(a) if transpose_a else a, b)
