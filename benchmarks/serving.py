"""Every signature in this process, and over REST from the development server."""

import json
import tempfile
from functools import partial

import numpy as np
import requests

from benchmarks.harness import format_seconds, measure_median_seconds, print_table
from benchmarks.ours import nice_tf, tf
from benchmarks.steps import ROW_COUNTS
from tests.support import start_dev_server


def _make_inputs_by_signature(flow, row_count):
    seed, x = np.arange(row_count), flow.sample(row_count)
    common = {
        "log_prob": {"x": x},
        "score": {"x": x},
        "encode": {"x": x},
        "decode": {"z": flow.encode(x)},
        "sample": {"seed": seed},
        "sample_tempered": {"seed": seed, "temperature": np.full(row_count, 0.7, np.float32)},
    }
    mask = np.random.default_rng(0).random(x.shape) < 0.2
    if flow.schema.kind == "table":
        mask[:, 0] = True
        return common | {"impute": {"x": np.where(mask, np.nan, x)}}
    return common | {"inpaint": {"x": x, "mask": mask.astype(np.float32), "seed": seed}}


def _iter_rows(flow, version_directory, url):
    loaded, session = tf.saved_model.load(version_directory), requests.Session()
    inputs = {row_count: _make_inputs_by_signature(flow, row_count) for row_count in ROW_COUNTS}

    def make_rest_call(name, arrays):
        lists = {key: array.tolist() for key, array in arrays.items()}
        body = json.dumps({"signature_name": name, "inputs": lists})
        return lambda: session.post(url, body).raise_for_status()

    def make_direct_call(name, arrays):
        return partial(loaded.signatures[name], **tf.nest.map_structure(tf.constant, arrays))

    for name in inputs[1]:
        for route, make_call in (("in process", make_direct_call), ("REST", make_rest_call)):
            cells = []
            for row_count, by_signature in inputs.items():
                call = make_call(name, by_signature[name])
                seconds = measure_median_seconds(call, 0.15, 0, 3 if row_count < 256 else 1)
                cells.append(f"{format_seconds(seconds)}, {row_count / seconds:,.0f}/s")
            yield f"`{name}`", route, *cells


def report_serving():
    table = np.random.default_rng(0).normal(size=(5000, 10)).cumsum(1)
    for title, data in (("digits", "digits"), ("10 columns", table)):
        with tempfile.TemporaryDirectory() as directory:
            flow = nice_tf.fit(data, max_iter=500, quiet=True)
            version_directory = flow.export(f"{directory}/model")
            with start_dev_server(directory) as url:
                print_table(
                    f"The default model of {title}: latency, and rows a second",
                    ["Signature", "Rows", *map(str, ROW_COUNTS)],
                    _iter_rows(flow, version_directory, f"{url}/v1/models/model:predict"),
                )
