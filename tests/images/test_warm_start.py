"""Transferring a model of images to new images, without any training."""

import numpy as np
import pytest

from nice_tf.core.errors import InputError
from tests.support import DIGITS, LABELS
from tests.tabular.test_warm_start import resolve, start_from


def test_new_label_and_other_mean_leave_density_unchanged(conditional_image_run):
    base = conditional_image_run.flow
    labels = np.where(LABELS > 4, LABELS + 1, LABELS)
    flow = start_from(base, (DIGITS // 2, labels.astype(str)))
    assert flow.schema.maximum == 16
    assert flow.schema.conditions[0].categories == tuple(range(11))
    assert flow.model.statistics["mean"].mean() < 0.6 * base.model.statistics["mean"].mean()
    rows = (DIGITS[:20], LABELS[:20])
    np.testing.assert_allclose(flow.log_prob(rows), base.log_prob(rows), rtol=1e-5)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DIGITS[:, :6], {}, r"shape \(8, 8, 1\), but data has \(6, 8, 1\)"),
        (DIGITS * 10, {}, "up to 16, but data has 160"),
        ((DIGITS, LABELS), {"condition": "label"}, "has no condition='label'"),
    ],
)
def test_mismatch_with_base_run_is_rejected(image_run, data, options, message):
    with pytest.raises(InputError, match=message):
        resolve(image_run.flow, data, **options)
