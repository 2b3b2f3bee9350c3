import numpy as np
import pytest

from nice_tf.data.schema import ImageSchema
from nice_tf.models.metrics import compare_with_paper


def test_compare_with_paper_converts_cifar_to_published_range():
    schema, log_prob = ImageSchema((32, 32, 3), 255), -4.477 * 3072 * np.log(2)
    comparison = compare_with_paper("cifar10", schema, 10_000, log_prob)
    assert comparison["our_nats"] == pytest.approx(comparison["nats"], abs=1.5)
    assert compare_with_paper("cifar10", schema, 9_999, log_prob) is None
