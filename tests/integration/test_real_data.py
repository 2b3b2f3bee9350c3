"""Checks on the real data that NICE_TF_DATA names."""

import numpy as np
import pytest
import tensorflow as tf

import nice_tf
from nice_tf.core.options import TrainOptions
from nice_tf.data.readers.idx import read_idx_array
from nice_tf.modality import read_training_data


@pytest.mark.extended
def test_mnist_export_exceeds_published_likelihood(real_data):
    flow = nice_tf.fit(real_data / "mnist", max_iter=600, quiet=True)
    x = read_idx_array(real_data / "mnist/t10k-images-idx3-ubyte.gz")[..., None]
    noisy = x + np.random.default_rng(0).uniform(-0.5, 0.5, x.shape)
    loaded = tf.saved_model.load(flow.export())
    nats = loaded.log_prob(noisy.astype(np.float32)).numpy().mean() + 784 * np.log(256)
    assert nats > 1980.5
    assert nats == pytest.approx(flow.metrics["test"]["nats"], abs=1)


def test_wine_file_without_header_keeps_every_row(real_data):
    data = read_training_data(real_data / "tables/winequality-white.csv", TrainOptions())
    assert len(data.train) + len(data.validation.x) + len(data.test) == 4898
    assert [column.resolution for column in data.schema.columns[-2:]] == pytest.approx([0.1, 1])
