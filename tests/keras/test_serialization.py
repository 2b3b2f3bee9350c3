"""`.keras` files and Keras' own export."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import bijectors as tfb
from tensorflow_probability import distributions as tfd

from nice_tf import bijectors as b
from nice_tf.keras import DensityModel
from nice_tf.keras.serialization import deserialize_distribution
from tests.bijectors.samples import BIJECTOR_BUILDERS, make_inputs, randomize_weights
from tests.keras.samples import X, build_distribution, build_network, load_stored_flow


def reload(model, **options):
    model.save("model.keras")
    return keras.saving.load_model("model.keras", safe_mode=True, **options)


def assert_reloads(distribution, inputs):
    model = DensityModel(distribution)
    loaded, expected = reload(model), model(inputs)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(loaded(inputs), expected)
    assert len(loaded.distribution.trainable_variables) == len(distribution.trainable_variables)


@pytest.mark.parametrize("name", BIJECTOR_BUILDERS)
def test_every_bijector_reloads(name):
    bijector = randomize_weights(BIJECTOR_BUILDERS[name]())
    x, keywords = make_inputs(bijector, 3)
    zero = tf.zeros([], bijector.latent_dtype)
    base = tfd.Sample(tfd.Normal(zero, 1.0), bijector.latent_shape)
    x = tf.clip_by_value(x, -0.4, 1.9)  # The support of every one of them.
    assert_reloads(tfd.TransformedDistribution(base, bijector), {"x": x, **keywords})


STOCK_BUILDERS = {
    "elementwise": lambda: build_distribution(
        tfb.Chain(
            [
                tfb.Shift(tf.Variable([0.0, 1.0])),
                tfb.Scale(tfp.util.TransformedVariable(2.0, tfb.Softplus())),
                tfb.Permute([1, 0]),
                tfb.Invert(tfb.SinhArcsinh(tailweight=np.float32(1.5))),
                tfb.Blockwise([tfb.Identity(), tfb.Sinh()]),
                tfb.Invert(b.Scaling(2)),
            ]
        )
    ),
    "linear_operator": lambda: build_distribution(
        tfb.ScaleMatvecLinearOperator(
            tf.linalg.LinearOperatorLowerTriangular(tf.Variable(tf.eye(2)))
        )
    ),
    "mixture": lambda: tfd.MixtureSameFamily(
        tfd.Categorical(tf.Variable(tf.zeros(3))),
        tfd.MultivariateNormalDiag(tf.Variable(tf.zeros([3, 2])), tf.ones(2)),
    ),
    "student": lambda: tfd.Independent(tfd.StudentT(3.0, tf.Variable([0.0, 0.0]), 1.0), 1),
    "full_covariance": lambda: tfd.MultivariateNormalTriL(
        tf.Variable([0.0, 1.0], trainable=False),
        tfp.util.TransformedVariable(tf.eye(2), tfb.FillScaleTriL()),
    ),
}


@pytest.mark.parametrize("name", STOCK_BUILDERS)
def test_stock_distribution_reloads(name):
    assert_reloads(randomize_weights(STOCK_BUILDERS[name]()), X)


def test_state_of_stock_batch_normalization_reloads():
    distribution = build_distribution(tfb.BatchNormalization(training=False))
    distribution.log_prob(X)
    distribution.bijector.batchnorm.moving_mean.assign([1.0, 2.0])
    assert_reloads(distribution, X)


@pytest.mark.parametrize("name", ["images", "pyramid", "table"])
def test_trained_flow_reloads(name):
    flow = load_stored_flow(name)
    keywords = {"condition": flow.condition({"label": 1}, 2)} if name == "images" else {}
    x = flow.distribution.sample(2, seed=(0, 1), **keywords)
    assert_reloads(flow.distribution, {"x": x, **keywords})


@keras.saving.register_keras_serializable("tests")
class Residual(keras.layers.Layer):
    def __init__(self, inner, **kwargs):
        super().__init__(**kwargs)
        self.inner = keras.layers.deserialize(inner) if isinstance(inner, dict) else inner

    def get_config(self):
        return super().get_config() | {"inner": keras.layers.serialize(self.inner)}

    def call(self, x):
        return x + self.inner(x)


def test_nested_and_functional_networks_reload():
    inputs = keras.Input([1])
    networks = [
        keras.Model(inputs, build_network(1)(inputs)),
        Residual(keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])),
        keras.Sequential([build_network(1)]),
    ]
    chain = b.Chain([b.AdditiveCoupling(2, network=network) for network in networks])
    assert_reloads(randomize_weights(build_distribution(chain)), X)


def test_shared_weights_stay_shared():
    network, scaling = keras.layers.Dense(1), b.Scaling(2)
    couplings = [b.AdditiveCoupling(2, moves=moves, network=network) for moves in (0, 1)]
    distribution = build_distribution(b.Chain([*couplings, scaling, scaling.copy()]))
    assert len(distribution.trainable_variables) == 3
    assert_reloads(randomize_weights(distribution), X)


@pytest.fixture(scope="module")
def trained_model():
    coupling = b.AffineCoupling(2, network=build_network(), cond_dim=1)
    chain = b.Chain([b.InvertibleLinearLU(2), coupling, tfb.Shift(1.0)])
    base = tfd.Sample(tfd.Logistic(0.0, 1.0), [2])
    model = DensityModel(tfd.TransformedDistribution(base, chain, b.route_condition))
    model.compile("adam")
    inputs = {"x": X, "condition": X[::-1, :1].copy()}
    model.fit(inputs, verbose=0)
    return model, inputs


LOADING_SCRIPT = """
import nice_tf.keras, keras, numpy as np
model, inputs = keras.saving.load_model("model.keras"), dict(np.load("inputs.npz"))
np.save("log_prob.npy", model.distribution.log_prob(inputs["x"], condition=inputs["condition"]))
model.train_on_batch(inputs)
print(int(model.optimizer.iterations))
"""


@pytest.mark.extended
def test_trained_model_loads_and_trains_in_fresh_process(trained_model):
    model, inputs = trained_model
    model.save("model.keras")
    np.savez("inputs.npz", **inputs)
    output = subprocess.check_output([sys.executable, "-c", LOADING_SCRIPT], text=True)
    assert int(output) == 9
    np.testing.assert_allclose(np.load("log_prob.npy"), model(inputs), rtol=1e-5)
    with zipfile.ZipFile("model.keras") as archive:
        assert sorted(archive.namelist()) == ["config.json", "metadata.json", "model.weights.h5"]
        assert json.loads(archive.read("config.json"))["class_name"] == "DensityModel"


def test_export_serves_log_prob_in_inference_mode(trained_model):
    model, inputs = trained_model
    model.export("exported", verbose=False)
    expected = model(inputs)
    loaded = tf.saved_model.load("exported")
    np.testing.assert_allclose(loaded.serve(inputs), expected, rtol=1e-5)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:  # As TF Serving runs it.
        graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], "exported")
        signature = graph.signature_def["serving_default"]
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        actual = session.run(signature.outputs["output_0"].name, feeds)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_export_takes_float64_table():
    distribution = load_stored_flow("table").distribution
    x = distribution.sample(2, seed=(0, 1))
    DensityModel(distribution).export("exported", verbose=False)
    loaded = tf.saved_model.load("exported")
    np.testing.assert_allclose(loaded.serve(x), distribution.log_prob(x), rtol=1e-4)


def test_function_is_rejected_without_losing_previous_file():
    Path("model.keras").write_text("previous")
    step = tfb.RealNVP(1, shift_and_log_scale_fn=lambda x, _: (x, None))
    with pytest.raises(TypeError, match=r"bijector.bijectors\[0\].shift_and_log_scale_fn, of type"):
        DensityModel(build_distribution(b.Chain([step]))).save("model.keras")
    assert Path("model.keras").read_text() == "previous"


class DoubledCoupling(b.AdditiveCoupling):
    def _invert_values(self, values, raw, options):
        return values + 2 * raw, 0.0

    def _forward_values(self, values, raw):
        return values - 2 * raw


def test_custom_bijector_needs_custom_objects():
    coupling = DoubledCoupling(2, network=b.NetworkSpec(4, 1))
    model = DensityModel(build_distribution(randomize_weights(coupling)))
    with pytest.raises(ValueError, match=r"custom_objects=\{'DoubledCoupling'"):
        reload(model)
    loaded = reload(model, custom_objects={"DoubledCoupling": DoubledCoupling})
    np.testing.assert_array_equal(loaded(X), model(X))


def test_loading_calls_only_known_classes():
    nodes = [["tuple", []], ["dict", []], ["call", "print", 0, 1]]
    with (
        keras.saving.custom_object_scope({"print": print}),
        pytest.raises(ValueError, match="unknown class 'print'"),
    ):
        deserialize_distribution(nodes)
