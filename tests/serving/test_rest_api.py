"""The REST API, over HTTP.

These tests run against the development server. To run them against TF Serving, set
NICE_TF_SERVING_URL to its URL, and NICE_TF_SERVING_EXPORT to the directory that it reads the models
`digits`, `labeled` and `shop` from. `python -m tests.serving.test_rest_api DIRECTORY` creates them.
"""

import gzip
import http.client
import json
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import requests
from hypothesis import assume, given
from hypothesis import strategies as st

import nice_tf
from nice_tf.core import limits
from tests.support import DIGITS, ROOT, serve_in_thread, train_run

MODEL_SERVER_URL = os.environ.get("NICE_TF_SERVING_URL")
RUN_NAME_BY_MODEL = {"digits": "image_run", "labeled": "conditional_image_run", "shop": "table_run"}
GZIP_HEADERS = {"Content-Encoding": "gzip"}
IMAGE = DIGITS[0].tolist()
RECORD = {
    "size": 2.5,
    "unit_price": 25.1,
    "seed_": 3,
    "column_4": 1.7e9,
    "class_": "small",
    "day": "2024-02-29",
    "site": "north",
}


def has_zero_rows(body):
    """Whether `body` has an input without rows, which would block TF Serving's batch queue."""
    if not isinstance(body, dict):
        return False
    inputs = body.get("inputs", body.get("instances"))
    return [] in (inputs.values() if isinstance(inputs, dict) else [inputs])


class ServerClient:
    """Requests to a running server, and the runs behind the models that it serves."""

    def __init__(self, url, export_dir):
        self.url = url
        self.export_dir = export_dir

    def load_flow(self, model_name):
        return nice_tf.load(self.export_dir / ".runs" / model_name)

    def get(self, path):
        return requests.get(f"{self.url}{path}", timeout=60)

    def post(self, body, model_name="digits", headers=None):
        assert not (MODEL_SERVER_URL and has_zero_rows(body))
        data = body if isinstance(body, bytes) else json.dumps(body)
        url = f"{self.url}/v1/models/{model_name}:predict"
        return requests.post(url, data, headers=headers, timeout=60)

    def predict_rows(self, signature_name, instances, model_name="digits"):
        response = self.post({"signature_name": signature_name, "instances": instances}, model_name)
        assert response.status_code == 200, response.text
        return response.json()["predictions"]

    def get_version_statuses(self, model_name):
        return self.get(f"/v1/models/{model_name}").json()["model_version_status"]


def populate_export_dir(export_dir, get_run):
    for model_name, run_name in RUN_NAME_BY_MODEL.items():
        run = get_run(run_name)
        shutil.copytree(run.export_directory, export_dir / model_name / "1")
        shutil.copytree(run.run_directory, export_dir / ".runs" / model_name)


def skip_on_model_server(reason):
    return pytest.mark.skipif(bool(MODEL_SERVER_URL), reason=reason)


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    if MODEL_SERVER_URL:
        yield ServerClient(MODEL_SERVER_URL, Path(os.environ["NICE_TF_SERVING_EXPORT"]))
        return
    export_dir = tmp_path_factory.mktemp("served")
    populate_export_dir(export_dir, request.getfixturevalue)
    with serve_in_thread(export_dir) as url:
        yield ServerClient(url, export_dir)


def test_status_lists_available_version(server):
    assert server.get_version_statuses("shop") == [
        {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    ]


def test_metadata_describes_signatures(server):
    metadata = server.get("/v1/models/labeled/versions/1/metadata").json()
    assert metadata["model_spec"] == {"name": "labeled", "signature_name": "", "version": "1"}
    tensor_info = metadata["metadata"]["signature_def"]["signature_def"]["score"]["inputs"]["x"]
    assert tensor_info["dtype"] == "DT_FLOAT"
    assert [dim["size"] for dim in tensor_info["tensor_shape"]["dim"]] == ["-1", "8", "8", "1"]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "serve_config/requests").glob("*.json")), ids=lambda path: path.stem
)
def test_example_request_is_independent_of_format_and_batch(server, path):
    body = json.loads(path.read_text())
    signature_name, instances = body["signature_name"], body["instances"]
    predictions = server.predict_rows(signature_name, instances)
    repeated_columns = {name: [row[name] for row in instances] * 2 for name in instances[0]}
    response = server.post({"signature_name": signature_name, "inputs": repeated_columns})
    outputs = response.json()["outputs"]
    if isinstance(outputs, dict):
        for name, values in outputs.items():
            expected = [row[name] for row in predictions] * 2
            np.testing.assert_allclose(values, expected, atol=0.01, err_msg=name)
    else:
        tolerance = 1 if signature_name == "inpaint" else 0.01
        np.testing.assert_allclose(outputs, predictions * 2, atol=tolerance)


def test_predict_matches_flow(server):
    flow = server.load_flow("labeled")
    instances = [{"seed": 5, "label": label} for label in (2, 77)]
    samples = server.predict_rows("sample", instances, "labeled")
    np.testing.assert_array_equal(samples[:1], flow.sample(1, 5, given={"label": 2}))
    assert np.isnan(samples[1]).all()
    instances = [{"x": IMAGE, "label": label} for label in (0, 77)]
    scores = server.predict_rows("score", instances, "labeled")
    (expected,) = flow.log_prob(DIGITS[0], given={"label": 0})
    assert scores[0]["log_prob"] == pytest.approx(expected, rel=1e-5)
    assert [score["valid"] for score in scores] == [True, False]


def test_score_flags_invalid_pixels_in_strict_json(server):
    image = DIGITS[0]
    invalid_images = [
        *(image / 16, image + 2, image - 1),
        *(image * np.nan, image + np.inf, image * 1e30),
    ]
    instances = [IMAGE, *(x.tolist() for x in invalid_images)]
    response = server.post({"signature_name": "score", "instances": instances})
    scores = json.loads(response.text, parse_constant=pytest.fail)["predictions"]
    assert [score["valid"] for score in scores] == [True] + [False] * 6
    assert scores[0]["log_prob"] == pytest.approx(server.predict_rows("", [IMAGE])[0], rel=1e-5)


INCOMPLETE_RECORD = RECORD | {"unit_price": float("nan"), "day": ""}


def test_score_accepts_table_records(server):
    unusual_records = [
        RECORD | {"class_": "new"},
        RECORD | {"day": "2023-02-29"},
        RECORD | {"size": float("inf")},
        RECORD | {"size": 1e300},
    ]
    scores = server.predict_rows("score", [RECORD, INCOMPLETE_RECORD, *unusual_records], "shop")
    assert [score["valid"] for score in scores] == [True, True, False, False, False, True]
    assert [score["estimated"] for score in scores[:2]] == [False, True]
    assert np.isfinite([score["log_prob"] for score in scores]).all()


def test_impute_fills_only_missing_values(server):
    instances = [RECORD, INCOMPLETE_RECORD, INCOMPLETE_RECORD | {"class_": "new"}]
    complete, imputed, unknown_category = server.predict_rows("impute", instances, "shop")
    assert complete == RECORD
    assert imputed["unit_price"] == pytest.approx(25, abs=2)
    assert imputed["day"].startswith("2024-")
    assert unknown_category["class_"] == "new"


def test_sample_returns_same_record_as_flow(server):
    (sample,) = server.predict_rows("sample", [9], "shop")
    expected = server.load_flow("shop").sample(1, 9).iloc[0]
    assert sample["column_4"] == pytest.approx(expected["время"], abs=0.002)
    assert sample["day"] == str(expected["day"].date())


SAMPLE = {"signature_name": "sample"}
SAMPLE_TEMPERED = {"signature_name": "sample_tempered"}


@pytest.mark.parametrize(
    ("body", "message_stem"),
    [
        (b"", "JSON Parse error: "),
        (b"[1]", "Is not object"),
        ({}, "Missing 'inputs' or 'instances' key"),
        ({"inputs": [1], "instances": [1]}, "Not formatted correctly expecting only one of "),
        (
            {"signature_name": "x", "instances": [1]},
            'Serving signature name: "x" not found in signature def',
        ),
        (SAMPLE_TEMPERED | {"instances": [1]}, "instances is a plain list"),
        (SAMPLE_TEMPERED | {"inputs": [1]}, "inputs is a plain value/list"),
        (SAMPLE_TEMPERED | {"instances": [{"seed": 1}]}, "keys must be equal to: "),
        (SAMPLE_TEMPERED | {"inputs": {"seed": [1]}}, "Missing named input: "),
        (SAMPLE | {"instances": [{"n": 1}]}, "does not have named input: "),
        *(
            (SAMPLE | {"instances": [seed]}, "is not of expected type: ")
            for seed in (1.0, "1", True, 2**63)
        ),
        (SAMPLE | {"instances": [1, 1.5]}, "Failed to process element: 1"),
        ({"inputs": [[1, 2], [3]]}, "Encountered list at unexpected "),
        ({"inputs": [[1, 2], 3]}, "found at incorrect level: "),
        ({"instances": [[1, 2], [3]]}, "Expecting tensor size: "),
        (SAMPLE | {"inputs": 1}, "at least one dimension"),
        (
            SAMPLE_TEMPERED | {"inputs": {"seed": [1, 2], "temperature": [1]}},
            "equal 0th-dimension size",
        ),
        (SAMPLE | {"instances": [1] * 5000}, "is larger than maximum input batch size"),
        ({"instances": [[[[1]]]]}, "shape"),
        ({"instances": [[None]]}, ""),
    ],
)
def test_predict_rejects_invalid_body(server, body, message_stem):
    response = server.post(body)
    assert response.status_code == 400
    assert message_stem in response.json()["error"]


@pytest.mark.parametrize(
    ("path", "status_code", "message_stem"),
    [
        ("/v1/models/digits:predict", 400, "Malformed request: "),
        ("/v1/other", 400, "Malformed request: "),
        ("/v1/models/absent", 404, "Could not find any versions of model "),
        ("/v1/models/digits/versions/99", 404, "Could not find version "),
        ("/v1/models/absent/metadata", 404, "Servable not found for request: Latest(absent)"),
        (
            "/v1/models/digits/versions/99/metadata",
            404,
            "Servable not found for request: Specific(digits, 99)",
        ),
        ("/v1/models/digits/labels/a/metadata", 400, "Unrecognized servable version label: "),
    ],
)
def test_get_rejects_invalid_path(server, path, status_code, message_stem):
    response = server.get(path)
    assert response.status_code == status_code
    assert message_stem in response.json()["error"]


@skip_on_model_server("a request of zero rows blocks TF Serving's batch queue")
@pytest.mark.parametrize(
    ("body", "message_stem"),
    [
        ({"instances": []}, "No values in 'instances' array"),
        (SAMPLE | {"inputs": []}, "has 0 rows"),
        (SAMPLE_TEMPERED | {"inputs": {"seed": [], "temperature": []}}, "has 0 rows"),
    ],
)
def test_predict_rejects_zero_rows(server, body, message_stem):
    assert has_zero_rows(body)
    response = server.post(body)
    assert response.status_code == 400
    assert message_stem in response.json()["error"]


def test_predict_decodes_gzip_and_base64(server):
    body = {"instances": [RECORD | {"class_": {"b64": "c21hbGw="}}]}
    response = server.post(gzip.compress(json.dumps(body).encode()), "shop", GZIP_HEADERS)
    assert response.json()["predictions"] == server.predict_rows("log_prob", [RECORD], "shop")


@skip_on_model_server("only the development server limits the size of a request")
def test_predict_rejects_oversized_body_before_reading_it(server):
    address = server.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address, timeout=10)) as connection:
        headers = {"Content-Length": str(limits.MAX_REQUEST_BYTES + 1)}
        connection.request("POST", "/v1/models/digits:predict", headers=headers)
        assert connection.getresponse().status == 413
    compressed_body = gzip.compress(bytes(limits.MAX_REQUEST_BYTES + 2**20), 1)
    assert server.post(compressed_body, headers=GZIP_HEADERS).status_code == 413


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(["seed", "temperature", "b64", "x"]), children)
    ),
    max_leaves=8,
)


@given(
    JSON_VALUES,
    st.sampled_from(["instances", "inputs"]),
    st.sampled_from(["sample", "sample_tempered", "score"]),
)
def test_predict_never_returns_server_error(server, value, key, signature_name):
    body = {"signature_name": signature_name, key: value}
    assume(not has_zero_rows(body))
    assert server.post(body).status_code in (200, 400)


def test_version_swap_under_32_clients_gives_no_wrong_response(server):
    old_flow, new_flow = server.load_flow("digits"), server.load_flow("digits")
    new_flow.model.scaling.log_scale.assign_add(np.full(64, 0.5, np.float32))
    expected = np.stack([flow.log_prob(DIGITS[:32]) for flow in (old_flow, new_flow)], 1)
    valid_client_count = 24
    clients_on_new_version = set()
    stop_event = threading.Event()

    def run_client(index):
        is_valid = index % 4 != 0
        image = DIGITS[index] * (1 if is_valid else np.nan)
        deadline = time.monotonic() + 120
        while not stop_event.is_set() and time.monotonic() < deadline:
            (score,) = server.predict_rows("score", [image.tolist()])
            assert score["valid"] == is_valid
            if is_valid:
                version_index = np.abs(expected[index] - score["log_prob"]).argmin()
                assert score["log_prob"] == pytest.approx(expected[index, version_index], rel=1e-4)
                if version_index == 1:
                    clients_on_new_version.add(index)
            if len(clients_on_new_version) == valid_client_count:
                stop_event.set()

    staged_directory = server.export_dir / "digits/.staged"
    shutil.move(new_flow.export("staged/digits"), staged_directory)
    with ThreadPoolExecutor(32) as executor:
        futures = [executor.submit(run_client, index) for index in range(32)]
        time.sleep(1)
        staged_directory.rename(server.export_dir / "digits/2")
        for future in futures:
            future.result()
    assert len(clients_on_new_version) == valid_client_count


@skip_on_model_server("TF Serving retries a failed version for minutes")
def test_version_without_weights_leaves_previous_version_available(server):
    model_directory = server.export_dir / "labeled"
    ignore = shutil.ignore_patterns("variables")
    shutil.copytree(model_directory / "1", model_directory / ".staged", ignore=ignore)
    (model_directory / ".staged").rename(model_directory / "2")
    deadline = time.monotonic() + 30
    while len(server.get_version_statuses("labeled")) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    states = [status["state"] for status in server.get_version_statuses("labeled")]
    assert states == ["END", "AVAILABLE"]
    assert server.predict_rows("sample", [{"seed": 1, "label": 1}], "labeled")


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    populate_export_dir(
        output_directory, lambda name: train_run(name, output_directory / ".work" / name)
    )
