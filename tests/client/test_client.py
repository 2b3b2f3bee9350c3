"""`Client` gives `Flow`'s results, through the development server."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nice_tf import Client, InputError, ServerError, load
from nice_tf.client.transport import Transport
from nice_tf.core import limits
from tests.support import DIGITS, ROOT, add_missing_values, make_shop_table, serve_in_thread

ROWS = add_missing_values(make_shop_table(20, seed=5), 0.1).assign(id=range(20))
ROWS = ROWS.set_axis(range(50, 70))
ROWS.loc[50, "class"] = "unseen"


@pytest.fixture(scope="module")
def models_url(tmp_path_factory, table_run, conditional_image_run, image_run):
    directory = tmp_path_factory.mktemp("export")
    runs = {"shop": table_run, "labeled": conditional_image_run, "digits": image_run}
    for name, run in runs.items():
        shutil.copytree(run.export_directory, directory / name / "1")
    with serve_in_thread(directory) as url:
        yield f"{url}/v1/models"


@pytest.fixture
def client(models_url):
    return Client(f"{models_url}/shop", timeout=600)


@pytest.fixture
def request_bodies(monkeypatch):
    bodies, request_json = [], Transport.request_json

    def record_request(transport, url, body=None):
        if body and body["signature_name"] != "describe":
            bodies.append(body)
        return request_json(transport, url, body)

    monkeypatch.setattr(Transport, "request_json", record_request)
    return bodies


def assert_frames_close(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-3, atol=0.011)


@pytest.mark.parametrize(
    ("method_name", "arguments", "keywords"),
    [
        ("score", [ROWS], {"explain": True, "keep": "id"}),
        ("explain", [ROWS], {}),
        ("impute", [ROWS], {}),
        ("impute", [ROWS], {"draws": 3, "seed": 4}),
        ("predict", [ROWS, "size"], {}),
        ("sample", [5, 3], {"temperature": 0.8}),
        ("sample", [], {"given": ROWS[["size"]]}),
    ],
)
def test_table_query_matches_flow(client, table_run, method_name, arguments, keywords):
    actual, expected = (
        getattr(model, method_name)(*arguments, **keywords) for model in (client, table_run.flow)
    )
    assert_frames_close(actual, expected)


def test_interval_matches_flow_up_to_sampling_error(client, table_run):
    rows = make_shop_table(4, seed=5)
    actual, expected = (m.predict(rows, "unit price", 0.9) for m in (client, table_run.flow))
    np.testing.assert_allclose(actual, expected, atol=0.7)


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_json(),
        lambda frame: frame.to_json(orient="records", date_format="epoch"),
        lambda frame: frame.to_json(orient="records", date_format="epoch", date_unit="s"),
        lambda frame: json.loads(frame.to_json(orient="records", date_format="iso")),
        lambda frame: [row.dropna().to_dict() for _, row in frame.iterrows()],
    ],
)
def test_score_reads_pandas_records(client, convert):
    records = convert(ROWS.astype({"day": "datetime64[us]"}))
    assert_frames_close(client.score(records).set_axis(ROWS.index), client.score(ROWS))


def test_omitted_key_is_missing_unless_misspelled(client):
    record = make_shop_table(1).drop(columns="unit price").iloc[0].to_dict()
    assert client.score(record | {"id": 7})["estimated"].tolist() == [True]
    with pytest.raises(InputError, match="no key 'unit price', but have 'unit prise'"):
        client.score(record | {"unit prise": 3})


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        (ROWS.drop(columns="size"), "no column 'size'"),
        (ROWS.assign(size="12 kg"), "column 'size': '12 kg'"),
        (ROWS[:0], "no rows"),
    ],
)
def test_invalid_rows_send_no_request(client, request_bodies, rows, expected_message):
    with pytest.raises(InputError, match=expected_message):
        client.score(rows)
    assert request_bodies == []


def test_impute_of_complete_rows_sends_no_request(client, request_bodies):
    rows = make_shop_table(3)
    pd.testing.assert_frame_equal(client.impute(rows), rows)
    assert request_bodies == []


def test_large_table_is_split_into_requests(client, table_run, request_bodies):
    rows = make_shop_table(limits.MAX_REQUEST_ROW_COUNT + 1)
    np.testing.assert_allclose(client.log_prob(rows), table_run.flow.log_prob(rows), atol=0.02)
    row_counts = [len(body["inputs"]["size"]) for body in request_bodies]
    assert row_counts == [limits.MAX_REQUEST_ROW_COUNT, 1]


def test_call_restarts_if_its_version_is_replaced(client, monkeypatch):
    versions, request_json = ["7", "1"], Transport.request_json

    def replace_version(transport, url, body=None):
        response = request_json(transport, url, body)
        if url.endswith("/metadata"):
            response["model_spec"]["version"] = versions.pop(0)
        return response

    monkeypatch.setattr(Transport, "request_json", replace_version)
    assert len(client.sample(2)) == 2
    assert versions == []


def test_unknown_model_raises_server_error(models_url):
    with pytest.raises(ServerError, match=r"404: Servable not found.*absent"):
        Client(f"{models_url}/absent").sample()


def test_image_queries_match_flow(models_url, conditional_image_run):
    client, flow = Client(f"{models_url}/labeled", timeout=600), conditional_image_run.flow
    given = {"label": [0, 1]}
    Image.fromarray(DIGITS[0, ..., 0].astype(np.uint8)).save("zero.png")
    assert_frames_close(*(m.score("zero.png", given={"label": 0}) for m in (client, flow)))
    np.testing.assert_allclose(*(m.sample(2, given=given) for m in (client, flow)), atol=1)
    filled = [model.inpaint(DIGITS[:2], "top", given=given) for model in (client, flow)]
    np.testing.assert_allclose(*filled, atol=1)
    with pytest.raises(InputError, match="method='paper'"):
        client.inpaint(DIGITS[:2], "top", given=given, method="paper")


def test_client_queries_export_of_format_6():
    flow, given = load(ROOT / "tests/formats/6/images"), {"label": [0, 1]}
    with serve_in_thread(ROOT / "tests/formats/6/served") as url:
        client = Client(f"{url}/v1/models/served")
        assert_frames_close(*(m.score(DIGITS[:2], given=given) for m in (client, flow)))
        np.testing.assert_allclose(*(m.sample(given=given) for m in (client, flow)), atol=1)


def test_example_client_runs_without_tensorflow(models_url, image_run):
    np.save("images.npy", DIGITS[:2])
    script = (
        "import runpy, sys; sys.modules['tensorflow'] = None; "
        f"runpy.run_path({str(ROOT / 'serve_config/client.py')!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", script, f"{models_url}/digits"]
    lines = subprocess.check_output([*command, "score", "images.npy"]).splitlines()
    log_probs = [json.loads(line)["log_prob"] for line in lines]
    np.testing.assert_allclose(log_probs, image_run.flow.log_prob(DIGITS[:2]), rtol=1e-4)
    subprocess.run([*command, "sample", "samples.png"], check=True)
    assert np.ptp(Image.open("samples.png")) > 0
