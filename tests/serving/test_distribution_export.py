"""`nice_tf.export` of a user's own distribution."""

import json
import os

import keras
import numpy as np
import pytest
import requests
import tensorflow as tf
from tensorflow_probability import bijectors as tfb
from tensorflow_probability import distributions as tfd

import nice_tf
from nice_tf import bijectors
from nice_tf.keras import DensityModel
from nice_tf.serving.saved_model_session import SavedModelSession
from tests.serving.run_export import iter_warmup_requests
from tests.support import TINY_OPTIONS, build_untrained_flow, make_shop_table, serve_in_thread

BASE = tfd.Sample(tfd.Normal(0.0, 1.0), [4])
X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
CONDITION = np.eye(2, dtype=np.float32)[[0, 1, 1, 0, 1]]


def build_coupling(*layers, **options):
    network = keras.Sequential([keras.layers.Dense(8, "tanh"), *layers, keras.layers.Dense(4)])
    return bijectors.AffineCoupling(4, network=network, **options)


@pytest.fixture(scope="module")
def conditional():
    normalization = keras.layers.BatchNormalization()
    coupling = build_coupling(normalization, keras.layers.Dropout(0.5), cond_dim=2)
    normalization.moving_mean.assign(np.full(8, 0.3))
    chain = bijectors.Chain([tfb.Shift(tf.Variable(tf.ones(4))), coupling])
    return tfd.TransformedDistribution(BASE, chain, bijectors.route_condition)


@pytest.fixture(scope="module")
def version_directory(conditional, tmp_path_factory):
    return nice_tf.export(DensityModel(conditional), tmp_path_factory.mktemp("export") / "mine")


def test_signatures_have_usual_tensor_names_and_warmup_requests(version_directory):
    metadata = json.loads((version_directory / "assets.extra/model.json").read_text("utf-8"))
    actual = {
        name: (set(tensors["inputs"]) - {"condition"}, set(tensors["outputs"]))
        for name, tensors in metadata["signatures"].items()
    }
    assert actual == {
        "serving_default": ({"x"}, {"log_prob"}),
        "log_prob": ({"x"}, {"log_prob"}),
        "sample": ({"seed"}, {"x"}),
        "encode": ({"x"}, {"z"}),
        "decode": ({"z"}, {"x"}),
    }
    assert dict(iter_warmup_requests(version_directory)).keys() == actual.keys()


def test_server_answers_as_distribution_does(conditional, version_directory):
    with serve_in_thread(version_directory.parent) as url:

        def predict(name, condition=CONDITION, **inputs):
            lists = {key: np.asarray(value).tolist() for key, value in inputs.items()}
            body = {"signature_name": name, "inputs": lists | {"condition": condition.tolist()}}
            response = requests.post(f"{url}/v1/models/mine:predict", json=body, timeout=60)
            return np.array(response.json()["outputs"])

        expected = conditional.log_prob(X, condition=CONDITION)
        np.testing.assert_allclose(predict("log_prob", x=X), expected, rtol=1e-5)
        assert np.abs(predict("log_prob", 1 - CONDITION, x=X) - expected).max() > 0.01
        np.testing.assert_allclose(predict("decode", z=predict("encode", x=X)), X, atol=1e-4)
        samples = predict("sample", seed=range(5))
        assert len(np.unique(samples[:, 0])) == 5
        np.testing.assert_allclose(predict("sample", CONDITION[3:4], seed=[3]), samples[3:4], 1e-5)
        with pytest.raises(nice_tf.InputError, match="exported distribution"):
            nice_tf.Client(f"{url}/v1/models/mine").log_prob(X)


def test_loaded_object_samples_base_distribution_and_is_trainable(conditional, version_directory):
    loaded, given = tf.saved_model.load(version_directory), {"condition": CONDITION[:1]}
    z = loaded.encode(loaded.sample(2000, 0, given), {"condition": CONDITION[[0] * 2000]})
    np.testing.assert_allclose(np.cov(z, rowvar=False), np.eye(4), atol=0.12)
    with tf.GradientTape(persistent=True) as tape:
        actual = loaded.log_prob(X, {"condition": CONDITION})
        expected = conditional.log_prob(X, condition=CONDITION)
    actual_norms, expected_norms = (
        sorted(float(tf.norm(gradient)) for gradient in tape.gradient(log_prob, variables))
        for log_prob, variables in (
            (actual, loaded.trainable_variables),
            (expected, conditional.trainable_variables),
        )
    )
    assert actual_norms == pytest.approx(expected_norms, rel=1e-3)


def build_stock_autoregressive_flow():
    network = tfb.AutoregressiveNetwork(2, hidden_units=[4])
    base = tfd.MultivariateNormalDiag(tf.zeros(3))
    return tfd.TransformedDistribution(base, tfb.MaskedAutoregressiveFlow(network))


def build_scalar_float64_distribution():
    return tfd.TransformedDistribution(tfd.Gamma(np.float64(2), 1), tfb.Log())


@pytest.mark.parametrize(
    "build_distribution", [build_stock_autoregressive_flow, build_scalar_float64_distribution]
)
def test_stock_distribution_is_exported(build_distribution):
    distribution = build_distribution()
    session = SavedModelSession(nice_tf.export(distribution, "stock"), optimize=False)
    x = session.run("sample", {"seed": [0, 1, 2]})["x"]
    assert x.dtype == distribution.dtype.as_numpy_dtype
    actual = session.run("log_prob", {"x": x})["log_prob"]
    np.testing.assert_allclose(actual, distribution.log_prob(x), rtol=1e-5)


def test_condition_reaches_coupling_in_stock_chain_and_new_inputs_need_force(version_directory):
    os.makedirs("mine")
    os.symlink(version_directory, "mine/1")
    coupling = build_coupling(cond_dim=1)
    distribution = tfd.TransformedDistribution(BASE, tfb.Chain([tfb.Scale(2.0), coupling]))
    with pytest.raises(nice_tf.InputError, match="force=True"):
        nice_tf.export(distribution, "mine")
    directory = nice_tf.export(distribution, "mine", force=True)
    assert directory.name == "2"
    inputs = {"x": X, "condition": CONDITION[:, :1]}
    actual = SavedModelSession(directory, optimize=False).run("encode", inputs)["z"]
    np.testing.assert_allclose(actual, coupling.inverse(X / 2, condition=CONDITION[:, :1]), 1e-5)


@pytest.mark.extended
def test_distribution_of_conditional_table_is_exported():
    table = make_shop_table(200)[["size", "seed", "class"]]
    flow = build_untrained_flow(table, 0.05, condition="class", transform="affine", **TINY_OPTIONS)
    session = SavedModelSession(nice_tf.export(flow.distribution, "table"), optimize=False)
    inputs = {
        "x": table[["size", "seed"]][:3],
        "condition": flow.condition(table[["class"]][:3], 3),
    }
    actual = session.run("log_prob", {name: np.asarray(value) for name, value in inputs.items()})
    np.testing.assert_allclose(actual["log_prob"], flow.log_prob(table[:3]), rtol=1e-4)


def transform_base(function):
    identity = tfb.Inline(
        function,
        function,
        lambda y: tf.zeros(()),
        is_constant_jacobian=True,
        forward_min_event_ndims=0,
    )
    return tfd.TransformedDistribution(BASE, identity)


@pytest.mark.parametrize(
    ("build_distribution", "expected_message"),
    [
        (lambda: BASE, "got Sample"),
        (lambda: tfd.TransformedDistribution(tfd.Normal(X[0], 1), tfb.Exp()), "batch_shape"),
        (lambda: tfd.TransformedDistribution(tfd.Normal(np.float16(0), 1), tfb.Exp()), "float16"),
        (lambda: tfd.TransformedDistribution(BASE, tfb.BatchNormalization()), "that row alone"),
        (lambda: transform_base(tf.function(tf.negative, jit_compile=True)), "jit_compile"),
        (
            lambda: transform_base(
                lambda x: tf.ensure_shape(tf.numpy_function(np.negative, [x], x.dtype), x.shape)
            ),
            "numpy_function",
        ),
    ],
)
def test_unservable_distribution_is_rejected(tmp_path, build_distribution, expected_message):
    with pytest.raises(nice_tf.InputError, match=expected_message):
        nice_tf.export(build_distribution(), "mine")
    assert not list(tmp_path.glob("mine/*"))


def test_distribution_needs_output_directory(conditional):
    with pytest.raises(nice_tf.InputError, match="pass `folder`"):
        nice_tf.export(conditional)
