import json
import shutil
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pytest

import nice_tf
from nice_tf.core.errors import InputError
from nice_tf.models.architecture import Architecture
from nice_tf.storage.model_description import (
    ModelDescription,
    format_description,
    parse_description,
)
from nice_tf.storage.run_metadata import read_metadata
from nice_tf.storage.serialization import deserialize, serialize
from nice_tf.training.state import TrainingState
from tests.support import ROOT, edit_json

FORMATS = ROOT / "tests/formats"
TABLE, IMAGES = read_metadata(FORMATS / "6/table"), read_metadata(FORMATS / "6/images")


@pytest.mark.parametrize(
    "value",
    [
        TABLE,
        IMAGES,
        replace(TABLE.schema, condition_names=("class",), has_named_columns=False),
        replace(IMAGES.schema, is_resized=True),
        *TABLE.schema.columns,
        TABLE.architecture,
        TABLE.training_config,
        TrainingState(step=3, best_losses=[1.5], history=TABLE.history),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_field_survives_json(value):
    record = serialize(value)
    assert json.loads(json.dumps(record)) == record
    assert len(record.keys() - {"kind"}) == len({field.name for field in fields(value)} - {"kind"})
    assert deserialize(record, type(value)) == value


def test_integer_categories_stay_integers():
    assert repr(IMAGES.schema.conditions[0].categories) == repr(tuple(range(10)))


def test_new_field_takes_its_default():
    @dataclass(frozen=True, kw_only=True)
    class NewArchitecture(Architecture):
        head_count: int = 4

    actual = deserialize(serialize(TABLE.architecture), NewArchitecture)
    assert (actual.head_count, actual.hidden_units) == (4, 8)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda record: record.pop("format"), "'format' is missing"),
        (lambda record: record.pop("name"), "'name' is missing"),
        (lambda record: record["architecture"].update(mixing="no"), "'no' is not of type bool"),
        (lambda record: record["architecture"].update(bins=2.5), r"2.5 .* \$.architecture"),
        (lambda record: record["architecture"].update(binz=2), "binz"),
        (lambda record: record["schema"].update(kind="audio"), "'audio' is missing or unknown"),
        (lambda record: record["schema"]["columns"][1].update(maximum=None), r"columns\[1\]"),
        (lambda record: record.update(history=3), "history"),
    ],
)
def test_damaged_metadata_error_names_the_cause(edit, cause):
    shutil.copy(FORMATS / "6/table/run.json", "run.json")
    edit_json("run.json", edit)
    with pytest.raises(InputError, match=f"run.json is damaged .*{cause}"):
        read_metadata(Path())


def test_legacy_table_keeps_its_censoring_widths():
    shutil.copytree(FORMATS / "5/table", "run")
    edit_json("run/run.json", lambda record: record["schema"]["columns"][0].update(above=50.0))
    flow = nice_tf.load(nice_tf.load("run").save("copy"))
    x = np.tile(flow.model.maximums, (200, 1))
    offsets = flow.predictor.dequantize(x, np.arange(200)) - x
    assert 45 < offsets[:, 0].max() < 51


def test_description_of_format_6_is_migrated():
    expected = ModelDescription(TABLE.schema, {"size": "size"}, ("log_prob",), {"sheet": "a"})
    text = format_description(replace(expected, options={"sheet": "a", "data_dir": "/data"}))
    assert parse_description(text, "url") == expected
    schema = json.loads((FORMATS / "6/table/run.json").read_text())["schema"]
    text = json.dumps(json.loads(text) | {"format": 6, "schema": schema})
    assert parse_description(text, "url") == expected
