"""The mathematics that every bijector must satisfy."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from nice_tf import bijectors as b
from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.tabular.autoregressive import AutoregressiveCoupling
from tests.bijectors.samples import BIJECTOR_BUILDERS, DENSE, make_inputs, randomize_weights
from tests.models.samples import build_untrained_model

TABLE_OPTIONS = {
    "autoregressive": {},
    "autoregressive_conditional": {"condition": "color"},
    "autoregressive_atoms_only": {"drop": ["width", "height"]},
}


def build_autoregressive_case(options):
    """Return the bijector of a table, four rows in its support, and the keywords of a condition."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({
        "width": rng.normal(size=200),
        "color": rng.choice(["red", "green", "blue"], 200),
        "fee": np.maximum(rng.normal(size=200), 0).round(2),
        "height": rng.gamma(3, size=200),
    })  # fmt: skip
    model = build_untrained_model(table, 0.1, coupling=2, hidden=1, mid_dim=8, **options)
    (bijector,) = model.distribution.bijector.bijectors
    assert isinstance(bijector, AutoregressiveCoupling)
    assert model.schema.names.index("fee") in np.take(model.schema.modeled_indices, bijector.order)
    # `fee` is its atom in two rows, and in its continuous class in the others.
    cells = {
        "width": [-1.0, 0.2, 0.7, 1.5],
        "color": [0, 1, 2, 1],
        "fee": [0, 0.4, 0, 1.3],
        "height": [1.0, 4.0, 2.5, 6.0],
    }
    rows, condition = model.schema.to_batch(pd.DataFrame(cells)[model.schema.names].to_numpy())
    x = model.select_modeled_columns(model.dequantize(tf.constant(rows), make_row_seeds(0, 4)))
    features = model.encode_condition(tf.constant(condition))
    return bijector, x, {"condition": features} if model.cond_dim else {}


@pytest.fixture(params=BIJECTOR_BUILDERS)
def bijector(request):
    return randomize_weights(BIJECTOR_BUILDERS[request.param]())


def test_samples_include_every_public_bijector():
    public = {getattr(b, name) for name in b.__all__} - {b.FlowBijector, b.Coupling}
    expected = {cls for cls in public if isinstance(cls, type) and issubclass(cls, b.FlowBijector)}
    assert {type(build()) for build in BIJECTOR_BUILDERS.values()} == expected


@pytest.mark.parametrize("name", [*BIJECTOR_BUILDERS, *TABLE_OPTIONS])
def test_log_det_matches_autodiff_jacobian(name):
    if name in TABLE_OPTIONS:
        bijector, x, condition = build_autoregressive_case(TABLE_OPTIONS[name])
    else:
        bijector = randomize_weights(BIJECTOR_BUILDERS[name]())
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
