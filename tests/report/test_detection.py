import re

import numpy as np
import pytest

from nice_tf.report.detection import build_detection_section


def make_rows(seed, correlation):
    covariance = [[1, correlation], [correlation, 1]]
    return np.random.default_rng(seed).multivariate_normal([0, 0], covariance, 600)


@pytest.mark.parametrize(("correlation", "low", "high"), [(0.95, 0.42, 0.58), (0.0, 0.72, 1.0)])
def test_detection_section_warns_only_of_wrong_samples(correlation, low, high):
    held_out = make_rows(0, 0.95)
    held_out[::10, 0] = np.nan
    text = build_detection_section(held_out, make_rows(1, correlation)).text
    assert low < float(re.search(r"AUC is ([\d.]+),", text)[1]) < high
    assert ("easy to tell" in text) == (correlation == 0)


def test_detection_section_gives_no_auc_for_few_rows():
    assert "needs 50" in build_detection_section(make_rows(0, 0)[:20], make_rows(1, 0)).text
