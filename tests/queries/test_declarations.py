"""A declaration and a model's method are all that a query needs."""

import numpy as np
import pytest
import tensorflow as tf

import nice_tf
from nice_tf.images.model import ImageModel
from nice_tf.queries.declarations import QUERIES, Query
from nice_tf.queries.layout import COMMON_FIELDS, Field
from tests.serving.run_export import iter_warmup_requests
from tests.support import DIGITS, LABELS, TINY_OPTIONS, build_untrained_flow, serve_in_thread


def test_new_query_is_served_and_removed_query_is_refused(monkeypatch):
    def sum_pixels(model, x, condition):
        return tf.reduce_sum(x, [1, 2, 3]) + tf.cast(condition[:, 0], tf.float32)

    monkeypatch.setitem(QUERIES, "sum_pixels", Query("sum_pixels", ("x", "condition"), ("total",)))
    monkeypatch.setitem(COMMON_FIELDS, "total", Field("total"))
    monkeypatch.setattr(ImageModel, "sum_pixels", sum_pixels, raising=False)
    monkeypatch.delattr(ImageModel, "inpaint")
    flow = build_untrained_flow((DIGITS[:200], LABELS[:200]), condition="label", **TINY_OPTIONS)

    requests = dict(iter_warmup_requests(flow.export("export/digits")))
    assert set(requests["sum_pixels"]) == {"x", "label"}
    assert "inpaint" not in requests
    with serve_in_thread("export") as url:
        client = nice_tf.Client(f"{url}/v1/models/digits")
        for predictor in (flow.predictor, client._resolve_version()):
            actual = predictor.sum_pixels(DIGITS[:3], np.array([[0.0], [4.0], [9.0]]))
            np.testing.assert_array_equal(actual, DIGITS[:3].sum((1, 2, 3)) + np.array([0, 4, 9]))
        for model in (flow, client):
            with pytest.raises(nice_tf.InputError, match="no query 'inpaint'"):
                model.inpaint(DIGITS[:1], "top", given={"label": 0})
