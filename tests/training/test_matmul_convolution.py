import numpy as np
import pytest
import tensorflow as tf

from nice_tf.training.matmul_convolution import convolve_by_matmul


@pytest.mark.parametrize("kernel_shape", [(3, 3, 2, 5), (3, 3, 5, 2), (1, 1, 4, 3), (1, 1, 3, 4)])
def test_convolve_by_matmul_equals_conv2d(kernel_shape):
    rng = np.random.default_rng(0)
    images, kernel = (
        tf.constant(rng.normal(size=shape), tf.float32)
        for shape in ((2, 4, 3, kernel_shape[2]), kernel_shape)
    )
    expected = tf.nn.conv2d(images, kernel, 1, "SAME")
    np.testing.assert_allclose(convolve_by_matmul(images, kernel), expected, atol=1e-5)
