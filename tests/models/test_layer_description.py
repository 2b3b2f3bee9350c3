"""The training log and the report name the layers that were built."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nice_tf
from tests.models.samples import build_untrained_model
from tests.support import DIGITS, ENLARGED_DIGITS

RNG = np.random.default_rng(0)
CATEGORIES = pd.DataFrame(RNG.choice(["a", "b"], (100, 2)), columns=["first", "second"])
SIZE_OPTIONS = {"coupling": 3, "hidden": 1, "mid_dim": 8}


@pytest.mark.parametrize(
    ("data", "options", "expected_pattern"),
    [
        (DIGITS[:100], SIZE_OPTIONS, r"^3 additive couplings of 1 x 8$"),
        (ENLARGED_DIGITS, {}, r"^\d+ convolutional additive couplings of .*, then \d+ additive"),
        (DIGITS[:100], {"preset": "best", "mid_dim": 2}, "block-autoregressive flow of discrete"),
        (
            CATEGORIES.assign(x=RNG.normal(size=100)),
            SIZE_OPTIONS,
            r"^2 autoregressive factors, then 3 spline couplings of 1 x 8; a masked network of "
            r"width 64; for anomalies, \d+ \w+ couplings",
        ),
    ],
)
def test_describe_layers_names_built_layers(data, options, expected_pattern):
    assert re.search(expected_pattern, build_untrained_model(data, **options).describe_layers())


def test_log_and_report_of_categories_name_no_coupling(capsys):
    nice_tf.fit(CATEGORIES, max_iter=1, out="run")
    for text in (capsys.readouterr().out, Path("run/report.html").read_text("utf-8")):
        assert "2 autoregressive factors; a masked network of width 64." in text
        assert "coupling" not in text
