"""Small distributions to wrap in a `DensityModel`."""

import keras
import numpy as np
from tensorflow_probability import distributions as tfd

import nice_tf
from tests.support import ROOT

X = np.random.default_rng(0).normal(0, [3, 0.2], (256, 2)).astype(np.float32)


def build_distribution(bijector, size=2):
    return tfd.TransformedDistribution(tfd.Sample(tfd.Normal(0.0, 1.0), [size]), bijector)


def build_network(output_size=2):
    """Return a conditioner with state, randomness and a regularizer."""
    return keras.Sequential(
        [
            keras.layers.BatchNormalization(momentum=0.5),
            keras.layers.Dense(4, "tanh", kernel_regularizer="l2"),
            keras.layers.Dropout(0.5),
            keras.layers.Dense(output_size),
        ]
    )


def load_stored_flow(name):
    return nice_tf.load(ROOT / "tests/formats/6" / name)
