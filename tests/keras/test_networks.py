"""A user's Keras layer as the conditioner of a coupling."""

import keras
import numpy as np
import pytest
from tensorflow_probability import bijectors as tfb

from nice_tf import bijectors as b
from nice_tf.keras import DensityModel
from tests.keras.samples import X, build_distribution, build_network


def build_model(network, chain_class=b.Chain):
    chain = chain_class([b.AffineCoupling(2, moves=1, network=network), tfb.Scale(2.0)])
    model = DensityModel(build_distribution(chain))
    model.compile(keras.optimizers.SGD(0.0))
    return model


@pytest.mark.parametrize("chain_class", [b.Chain, tfb.Chain])
def test_batch_normalization_updates_once_in_each_training_step(chain_class):
    network = build_network()
    model, x = build_model(network, chain_class), X + 4
    model.fit(x, batch_size=len(x), verbose=0)
    model.evaluate(x, verbose=0)
    model.distribution.log_prob(x)
    np.testing.assert_allclose(network.layers[0].moving_mean, 0.5 * x[:, 0].mean(), rtol=1e-5)


def test_dropout_is_active_only_in_training():
    model = build_model(build_network())
    assert not np.allclose(model(X, training=True), model(X, training=True))
    expected = model.distribution.log_prob(X)
    np.testing.assert_array_equal(model.distribution.log_prob(X), expected)
    np.testing.assert_allclose(model.predict(X, verbose=0), expected, rtol=1e-5)


@pytest.mark.parametrize("chain_class", [b.Chain, tfb.Chain])
def test_loss_counts_each_regularizer_once(chain_class):
    l1, l2 = keras.regularizers.L1(3.0), keras.regularizers.L2(0.5)
    layer = keras.layers.Dense(
        2, kernel_initializer="ones", kernel_regularizer=l1, activity_regularizer=l2
    )
    model = build_model(layer, chain_class)
    expected = -np.mean(model.distribution.log_prob(X)) + 2 * 3.0 + np.mean(X[:, 0] ** 2)
    history = model.fit(X, validation_data=(X,), epochs=2, verbose=0).history
    assert history["loss"] + history["val_loss"] == pytest.approx([expected] * 4, rel=1e-5)


def test_constraints_apply_and_frozen_layers_stay():
    constrained = keras.layers.Dense(2, kernel_constraint=keras.constraints.MaxNorm(0.01))
    frozen = keras.layers.Dense(3, kernel_initializer="ones", trainable=False)
    model = build_model(keras.Sequential([frozen, constrained]))
    model.compile(keras.optimizers.SGD(1e-3))
    model.fit(X, verbose=0)
    assert len(model.trainable_weights) == 2
    assert np.abs(constrained.kernel).max() <= 0.01
    np.testing.assert_array_equal(frozen.kernel, 1)


def test_weights_that_first_call_creates_are_trained():
    distribution = build_distribution(tfb.MaskedAutoregressiveFlow(tfb.AutoregressiveNetwork(2)))
    model = DensityModel(distribution)
    before = np.mean(distribution.log_prob(X))
    model.compile(keras.optimizers.Adam(0.05))
    model.fit(X, verbose=0)
    assert np.mean(distribution.log_prob(X.copy())) > before + 0.5
