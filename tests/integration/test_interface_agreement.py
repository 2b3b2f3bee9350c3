"""A row gets one answer from the command line, Python, the SavedModel and REST."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
import tensorflow as tf
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import nice_tf
from tests.support import TINY_OPTIONS, TrainedRun, build_untrained_flow, serve_in_thread

CLEAN_ROW = {
    "color": "red",
    "member": "True",
    "postcode": "01067",
    "genotype": "Aa",
    "born": "02/01/1990",
    "seen": "2024-05-01 12:00:00.000+02:00",
}
EQUIVALENT_VALUES = {
    "color": ["red", "Red", " RED. ", "\u00a0red", "\uff52\uff45\uff44"],
    "member": ["True", "TRUE", "true", "1", "1.0", "yes"],
    "postcode": ["01067", "1067", "1067.0"],
    "genotype": ["Aa", "Aa "],
    "born": ["1990-1-2", "1990-01-02", "1990/01/02", "19900102", "1990-01-02T00:00:00Z"],
    "seen": ["2024-05-01 12:00:00+02", "2024-05-01T10:00Z", "2024-05-01 12:00:00.0002"],
}
OTHER_VALUES = {
    "color": ["", "NA", "green", "BLUÉ", unicodedata.normalize("NFD", "blué")],
    "member": ["", "NA", "?", "0", "FALSE", "maybe"],
    "postcode": ["", "NA", "80331", "01068"],
    "genotype": ["", "AA", "aa", "aA"],
    "born": ["", "N/A", "1975-12-31", "2300-1-1"],
    "seen": ["", "null", "2024-05-01 03:30:00.125 -0700"],
}
ROWS = st.fixed_dictionaries(
    {name: st.sampled_from(EQUIVALENT_VALUES[name] + OTHER_VALUES[name]) for name in CLEAN_ROW}
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory, rng, count = tmp_path_factory.mktemp("agreement"), np.random.default_rng(0), 300
    births = pd.Timestamp("1970") + pd.to_timedelta(rng.integers(0, 11_000, count), "D")
    times = pd.Timestamp("2024-05-01 11:00") + pd.to_timedelta(rng.integers(0, 1e7, count), "ms")
    columns = {
        "color": rng.choice(["red", "blué"], count),
        "member": rng.random(count) < 0.5,
        "postcode": rng.choice(["01067", "80331"], count),
        "genotype": rng.choice(["AA", "Aa", "aa"], count),
        "born": births.strftime("%d/%m/%Y"),
        "seen": times.strftime("%Y-%m-%d %H:%M:%S.%f").str[:-3] + "+02:00",
    }
    pd.DataFrame(columns).to_csv(directory / "people.csv", index=False)
    build_untrained_flow(directory / "people.csv", 0.05, **TINY_OPTIONS).save(directory / "run")
    return TrainedRun(directory)


@pytest.fixture(scope="module")
def saved_model(run):
    return tf.saved_model.load(str(run.export_directory))


@pytest.fixture(scope="module")
def predict_url(run):
    with serve_in_thread(run.export_directory.parent.parent) as url:
        yield f"{url}/v1/models/people:predict"


@pytest.mark.extended
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=st.lists(ROWS, min_size=20, max_size=40))
@example(rows=[CLEAN_ROW])
def test_interfaces_give_same_scores(run, saved_model, predict_url, run_cli, monkeypatch, rows):
    monkeypatch.setattr(nice_tf, "load", lambda _: run.flow)  # Tracing it again takes seconds.
    frame = pd.DataFrame(rows)
    expected = run.flow.score(frame)
    frame.to_csv("rows.csv", index=False)
    assert run_cli("score", run.run_directory, "rows.csv", "--out", "scores.csv")[0] == 0
    outputs = saved_model.signatures["score"](
        **{name: tf.constant(list(frame[name])) for name in frame}
    )
    body = {"signature_name": "score", "instances": rows}
    predictions = requests.post(predict_url, json=body, timeout=60).json()["predictions"]
    for actual in (pd.read_csv("scores.csv"), outputs, pd.DataFrame(predictions)):
        for name in expected:
            values = np.asarray(actual[name], float)
            np.testing.assert_allclose(values, expected[name], 1e-4, 1e-4, err_msg=name)


def test_equivalent_variants_score_like_clean_row(run):
    iso_row = CLEAN_ROW | {"born": "1990-01-02"}
    rows = [iso_row | {name: text} for name in CLEAN_ROW for text in EQUIVALENT_VALUES[name]]
    expected = run.flow.score(CLEAN_ROW)
    assert expected["valid"][0]
    np.testing.assert_allclose(run.flow.log_prob(rows), expected["log_prob"][0], 1e-5)


@pytest.mark.extended
def test_impute_signature_fills_missing_tokens(run, saved_model):
    row = CLEAN_ROW | {"color": "NA", "born": "null"}
    outputs = saved_model.signatures["impute"](
        **{name: tf.constant([text]) for name, text in row.items()}
    )
    actual = {name: values.numpy()[0].decode() for name, values in outputs.items()}
    (expected,) = run.flow.impute([row]).to_dict("records")
    expected["born"] = str(pd.to_datetime(expected["born"], format="%d/%m/%Y").date())
    assert actual == expected


def test_samples_keep_formats_of_training_file(run, run_cli):
    assert run_cli("sample", run.run_directory, "--out", "samples.csv")[0] == 0
    pattern = (
        r"(red|blué),(True|False),(01067|80331),(AA|Aa|aa),\d\d/\d\d/\d{4},"
        r"2024-05-01 1\d:\d\d:\d\d\.\d{3}\+02:00"
    )
    lines = pd.Series(Path("samples.csv").read_text("utf-8").splitlines()[1:])
    assert lines.str.fullmatch(pattern).all()
