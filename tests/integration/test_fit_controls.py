"""One training with row weights, validation data and a Keras callback."""

import keras
import numpy as np
import pandas as pd
import pytest

import nice_tf
from tests.support import TINY_OPTIONS

WEIGHTS = {"common": 4.0, "rare": 1.0}


def make_rows(row_count, seed):
    """Half of the rows are in each group, and the rare group has a larger standard deviation."""
    group = np.resize(list(WEIGHTS), row_count)
    value = np.random.default_rng(seed).normal(0, np.where(group == "rare", 20, 1))
    return pd.DataFrame({"group": group, "value": value})


@pytest.mark.extended
def test_fit_follows_weights_and_validation_data():
    train, validation, history = make_rows(2000, 0), make_rows(600, 1), keras.callbacks.History()
    weights = validation["group"].map(WEIGHTS)
    flow = nice_tf.fit(
        train,
        sample_weight=train["group"].map(WEIGHTS),
        validation_data=(validation, None, weights),
        callbacks=[history],
        max_iter=200,
        **TINY_OPTIONS,
    )
    assert np.mean(flow.sample(4000)["group"] == "common") == pytest.approx(0.8, abs=0.03)
    scores = flow.score(validation)
    assert np.average(scores["quantile"], weights=weights) == pytest.approx(0.5, abs=0.01)
    expected = np.average(scores["log_prob"], weights=weights)
    assert flow.metrics["validation"]["rows"] == 600
    assert flow.metrics["validation"]["log_prob"] == pytest.approx(expected, abs=0.01)
    assert flow.metrics["test"]["log_prob"] == pytest.approx(expected, abs=0.3)
    assert min(history.history["val_loss"]) == pytest.approx(-expected, abs=0.05)
