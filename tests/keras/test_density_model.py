import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_probability import distributions as tfd

import nice_tf
from nice_tf import bijectors as b
from nice_tf.models.distribution import FlowDistribution
from tests.keras.samples import X, load_stored_flow
from tests.support import DIGITS, LABELS


def build_model(cond_dim=0, distribution_class=FlowDistribution, optimizer=None):
    network = b.NetworkSpec(units=8, hidden=1)
    chain = b.Chain([b.AdditiveCoupling(2, network=network, cond_dim=cond_dim), b.Scaling(2)])
    distribution = distribution_class(tfd.Sample(tfd.Normal(0.0, 1.0), [2]), chain)
    model = nice_tf.keras.DensityModel(distribution)
    model.compile(optimizer or keras.optimizers.Adam(0.05))
    return model


def compute_loss(distribution, x, **keywords):
    return -np.mean(distribution.log_prob(x, **keywords))


@pytest.mark.parametrize("distribution_class", [FlowDistribution, tfd.TransformedDistribution])
def test_fit_trains_the_distribution_itself(distribution_class):
    model = build_model(distribution_class=distribution_class)
    assert len(model.trainable_weights) == len(model.distribution.trainable_variables) == 5
    model.fit(np.tile(X, (20, 1)), batch_size=64, verbose=0)
    entropy = np.sum(np.log(X.std(0) * np.sqrt(2 * np.pi * np.e)))
    loss = compute_loss(model.distribution, X)
    assert loss == pytest.approx(entropy, abs=0.1)
    assert model.evaluate(X, batch_size=100, verbose=0) == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(
        model.predict(X, verbose=0), model.distribution.log_prob(X), rtol=1e-5
    )


def test_early_stopping_restores_best_weights():
    model, validation = build_model(), X[:, ::-1].copy()
    stopping = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    history = model.fit(
        X, validation_data=(validation,), epochs=20, callbacks=[stopping], verbose=0
    ).history["val_loss"]
    assert len(history) < 20
    assert history[-1] > min(history) + 1
    assert compute_loss(model.distribution, validation) == pytest.approx(min(history), rel=1e-5)


def test_sample_weight_scales_each_row_loss():
    model = build_model()
    x, sample_weight = np.concatenate([X, 10 * X]), np.repeat(np.float32([2, 0]), len(X))
    actual = model.evaluate(x, sample_weight=sample_weight, verbose=0)
    assert actual == pytest.approx(compute_loss(model.distribution, X), rel=1e-5)
    data = {
        "sample_weight": np.tile(sample_weight, 20),
        "validation_data": (x, None, sample_weight),
    }
    history = model.fit(np.tile(x, (20, 1)), **data, batch_size=128, verbose=0).history
    assert history["val_loss"][-1] == pytest.approx(compute_loss(model.distribution, X), rel=1e-5)
    samples = model.distribution.sample(2000, seed=(0, 1))
    np.testing.assert_allclose(np.std(samples, 0), X.std(0), rtol=0.25)


@pytest.mark.parametrize("distribution_class", [FlowDistribution, tfd.TransformedDistribution])
def test_fit_uses_condition(distribution_class):
    model = build_model(1, distribution_class)
    condition = np.float32(np.arange(256) % 2 * 2 - 1)[:, None]
    x = X[:, ::-1] + condition * np.float32([2, 0])
    model.fit(np.tile(x, (20, 1)), np.tile(condition, (20, 1)), batch_size=64, verbose=0)
    loss = model.evaluate({"x": x, "condition": condition}, verbose=0)
    expected = compute_loss(model.distribution, x, bijector_kwargs={"condition": condition})
    assert loss == pytest.approx(expected, rel=1e-5)
    assert model.evaluate(x, -condition, verbose=0) > loss + 10


def test_load_weights_restores_distribution():
    trained, restored = build_model(), build_model()
    trained.fit(X, verbose=0)
    trained.save_weights("model.weights.h5")
    expected = trained.distribution.log_prob(X)
    assert not np.allclose(restored.distribution.log_prob(X), expected)
    restored.load_weights("model.weights.h5")
    np.testing.assert_array_equal(restored.distribution.log_prob(X), expected)


def test_fit_changes_flow_log_prob():
    flow = load_stored_flow("images")
    x, given = DIGITS[:32], {"label": LABELS[:32]}
    before = flow.log_prob(x, given=given).mean()
    model = nice_tf.keras.DensityModel(flow.distribution)
    model.compile(keras.optimizers.Adam(1e-3))
    model.fit(x, flow.condition(given, 32), epochs=10, verbose=0)
    assert flow.log_prob(x, given=given).mean() > before + 1


@pytest.mark.extended
def test_fit_trains_table_distribution_in_float64():
    distribution = load_stored_flow("table").distribution
    x = distribution.sample(32, seed=(0, 1)).numpy()  # One column needs all of float64's digits.
    before = compute_loss(distribution, tf.constant(x))
    model = nice_tf.keras.DensityModel(distribution)
    model.compile(keras.optimizers.SGD(1e-3, global_clipnorm=1.0))
    history = model.fit(x, validation_data=(x,), epochs=5, verbose=0).history
    after = compute_loss(distribution, x)
    assert history["loss"][0] == pytest.approx(before, rel=1e-4)
    assert history["val_loss"][-1] == pytest.approx(after, rel=1e-4)
    assert -model.predict(x, verbose=0).mean() == pytest.approx(after, rel=1e-4)
    assert after < before - 0.01


def test_float64_array_keeps_its_digits():
    model = nice_tf.keras.DensityModel(tfd.Normal(tf.Variable(1.7e9, dtype=tf.float64), 1.0))
    model.compile(keras.optimizers.SGD(0.0))
    x = np.float64([1.7e9 + 1, 1.7e9 + 3])
    expected = compute_loss(model.distribution, x)
    assert model.fit(x, verbose=0).history["loss"] == pytest.approx([expected])
    assert -model.predict(x, verbose=0).mean() == pytest.approx(expected)


def test_fit_accepts_dataset():
    model, dataset = build_model(), tf.data.Dataset.from_tensor_slices(X).batch(64)
    before = compute_loss(model.distribution, X)
    history = model.fit(dataset, validation_data=dataset, verbose=0).history
    assert history["val_loss"] == pytest.approx([compute_loss(model.distribution, X)], rel=1e-5)
    assert history["val_loss"][0] < before - 1
