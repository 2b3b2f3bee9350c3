import numpy as np
import tensorflow as tf

from nice_tf.training.config import TrainingConfig
from nice_tf.training.soap_adam import SoapAdam


def test_apply_gradients_adds_epsilon_after_bias_correction_like_pytorch():
    weight = tf.Variable([1.0, -2.0])
    optimizer = SoapAdam([{"w": weight}], TrainingConfig(max_steps=1))
    expected, first, second = np.array([1.0, -2.0]), 0, 0
    for step, gradient in enumerate(np.array([[1e-4, 3], [2e-4, -1], [-1e-4, 2]]), 1):
        optimizer.apply_gradients([tf.constant(gradient, tf.float32)], 0.1)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        expected -= 0.1 * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-4)
    np.testing.assert_allclose(weight, expected, rtol=1e-4)
