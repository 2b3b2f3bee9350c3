import re

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.ours import build_classic_training
from nice_tf.core import runtime
from nice_tf.training.bfloat16_matmul import matmul_bfloat16


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize(
    ("batch_shape", "m", "k", "n"), [((), 70, 130, 90), ((3,), 9, 5, 2), ((), 1, 1, 1)]
)
def test_matmul_bfloat16_rounds_only_factors(batch_shape, m, k, n, transpose_a):
    """The result is transposed, since XLA tries to fuse a transpose into the product."""
    rng = np.random.default_rng(0)
    shapes = (k, m) if transpose_a else (m, k), (k, n), (n, m)
    arrays = [rng.normal(size=(*batch_shape, *shape)) for shape in shapes]
    rounded = [tf.cast(tf.cast(array, tf.bfloat16), tf.float32) for array in arrays]

    def compute_value_and_gradients(matmul):
        @tf.function(jit_compile=True, autograph=False)
        def compute(a, b, upstream):
            value = tf.linalg.matrix_transpose(matmul(a, b, transpose_a=transpose_a))
            return value, *tf.gradients(value, [a, b], upstream)

        return compute(*rounded)

    results = map(compute_value_and_gradients, (matmul_bfloat16, tf.matmul))
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.skipif(
    runtime.has_gpu() or not runtime.has_fast_bfloat16(), reason="needs a CPU with bfloat16"
)
def test_classic_step_has_no_float32_product():
    training = build_classic_training((256, 2, 2, 128), "bfloat16")
    block, *others = training.make_step_arguments()
    function = training.trainer.train_step.function
    text = function.experimental_get_compiler_ir(block, *map(tf.constant, others))("optimized_hlo")
    factors = re.findall(r" dot\((%[\w.-]+),", text)
    assert len(factors) == 2 * 3 * 3 - 1  # The data needs no gradient.
    assert all(f"{factor} = bf16[" in text for factor in factors)
