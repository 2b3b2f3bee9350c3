"""The mathematics that every bijector must satisfy."""

import numpy as np
import pytest
import tensorflow as tf

from nice_tf import bijectors as b
from tests.bijectors.samples import BIJECTOR_BUILDERS, DENSE, make_inputs, randomize_weights


@pytest.fixture(params=BIJECTOR_BUILDERS)
def bijector(request):
    return randomize_weights(BIJECTOR_BUILDERS[request.param]())


def test_samples_include_every_public_bijector():
    public = {getattr(b, name) for name in b.__all__} - {b.FlowBijector, b.Coupling}
    expected = {cls for cls in public if isinstance(cls, type) and issubclass(cls, b.FlowBijector)}
    assert {type(build()) for build in BIJECTOR_BUILDERS.values()} == expected


def test_log_det_matches_autodiff_jacobian(bijector):
    x, condition = make_inputs(bijector, 4)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        z = bijector.inverse(x, **condition)
        outputs = tf.unstack(tf.reshape(z, [4, -1]), axis=1)
    jacobian = np.stack([tape.gradient(output, x).numpy().reshape(4, -1) for output in outputs], 1)
    expected = np.linalg.slogdet(jacobian)[1]
    np.testing.assert_allclose(
        bijector.inverse_log_det_jacobian(x, **condition), expected, atol=2e-3
    )
    z_copy = tf.constant(z.numpy())
    np.testing.assert_allclose(bijector.forward(z_copy, **condition), x, atol=2e-3)
    np.testing.assert_allclose(
        bijector.forward_log_det_jacobian(z_copy, **condition), -expected, atol=5e-3
    )


def test_inverse_accepts_any_batch_shape(bijector):
    x, condition = make_inputs(bijector, 2, 3)
    z, log_det = bijector.inverse(x, **condition), bijector.inverse_log_det_jacobian(x, **condition)
    assert log_det.shape == (2, 3)
    single_condition = {name: value[1, 2] for name, value in condition.items()}
    np.testing.assert_allclose(bijector.inverse(x[1, 2], **single_condition), z[1, 2], atol=1e-4)
    batch_condition = {name: value[1] for name, value in condition.items()}
    spec = tf.TensorSpec([None, *bijector.data_shape], x.dtype)
    traced = tf.function(lambda x: bijector.inverse(x, **batch_condition), [spec], autograph=False)
    np.testing.assert_allclose(traced(x[1]), z[1], atol=1e-4)


def test_inverse_rejects_missing_condition_and_wrong_shape():
    coupling = b.AffineCoupling(4, network=DENSE, cond_dim=2)
    with pytest.raises(ValueError, match="needs a condition"):
        coupling.inverse(tf.ones([1, 4]))
    with pytest.raises(ValueError, match=r"ends in \(4,\)"):
        coupling.inverse(tf.ones([1, 8]), condition=[1.0, 0.0])
