import numpy as np
import tensorflow as tf

from nice_tf.bijectors import Logit


def test_logit_keeps_margin_at_both_bounds_under_xla():
    logit = Logit(2, -0.5, 255.5)
    z = tf.function(logit.inverse, jit_compile=True)(tf.constant([[-0.5, 255.5]]))
    np.testing.assert_allclose(z, [[-13.8155, 13.8155]], atol=1e-3)
