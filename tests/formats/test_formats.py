"""The runs and exports of every released format still open, with the numbers that they had."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import nice_tf
from nice_tf.keras import DensityModel
from nice_tf.serving.saved_model_session import SavedModelSession
from nice_tf.storage.checkpoints import read_checkpoint
from nice_tf.storage.run_directory import load_run
from nice_tf.storage.versioned_files import FORMAT_VERSION
from tests.formats.generate import TABLE, compute_outputs
from tests.support import DIGITS, LABELS, edit_json, read_files

FORMATS = Path(__file__).parent
VERSIONS = sorted(int(path.name) for path in FORMATS.iterdir() if path.name.isdecimal())
EXPECTED = {
    version: json.loads((FORMATS / f"{version}/expected.json").read_text()) for version in VERSIONS
}


def test_every_format_up_to_current_has_samples():
    assert list(range(1, FORMAT_VERSION + 1)) == VERSIONS


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in VERSIONS for name in EXPECTED[version]]
)
def test_run_gives_stored_numbers(version, name):
    actual = compute_outputs(FORMATS / str(version) / name)
    assert actual == pytest.approx(EXPECTED[version][name], rel=1e-3, abs=0.011)


@pytest.mark.parametrize("version", range(1, 7))
def test_only_tables_up_to_format_5_are_marked_as_legacy(version):
    for name in EXPECTED[version]:
        metadata = load_run(FORMATS / str(version) / name).metadata
        expected = version <= 5 and metadata.schema.kind == "table"
        assert metadata.architecture.is_legacy_table == expected


@pytest.mark.parametrize("version", VERSIONS)
def test_export_gives_stored_numbers(version):
    session = SavedModelSession(FORMATS / f"{version}/served/1", optimize=False)
    actual = session.run("log_prob", {"x": DIGITS[:3], "label": np.arange(3)})["log_prob"]
    assert actual == pytest.approx(EXPECTED[version]["images"][:3], rel=1e-4)


@pytest.mark.parametrize("version", range(7, FORMAT_VERSION + 1))
def test_keras_file_gives_stored_numbers(version):
    """It names the bijectors' parameters, and orders the weights by their attributes' names."""
    model = keras.saving.load_model(FORMATS / f"{version}/images.keras")
    condition = nice_tf.load(FORMATS / f"{version}/images").condition({"label": np.arange(3)}, 3)
    assert isinstance(model, DensityModel)
    actual = model.distribution.log_prob(DIGITS[:3], condition=condition).numpy()
    assert actual == pytest.approx(EXPECTED[version]["images"][:3], rel=1e-4)


@pytest.mark.usefixtures("skip_reports")
@pytest.mark.parametrize(
    "version",
    # The oldest takes every step of the migration.
    [1, *(pytest.param(version, marks=pytest.mark.extended) for version in VERSIONS[1:])],
)
def test_image_run_inpaints_and_resumes(version):
    shutil.copytree(FORMATS / f"{version}/images", "run")
    flow, x = nice_tf.load("run"), DIGITS[:9]
    filled = flow.inpaint(x, "odd", given={"label": LABELS[:9]})
    assert np.mean((filled - x) ** 2) < 0.4 * np.mean((DIGITS.mean(0) - x) ** 2)
    nice_tf.fit(out="run", resume=True, max_iter=75, quiet=True)
    resumed = nice_tf.load("run")
    assert [entry["step"] for entry in resumed.metadata.history] == [50, 75]
    assert resumed.metrics["validation"]["log_prob"] > flow.metrics["validation"]["log_prob"]


@pytest.mark.parametrize("version", VERSIONS)
def test_checkpoint_has_last_step_and_weights_of_run(version):
    directory = FORMATS / f"{version}/images"
    stored = load_run(directory)
    snapshot = read_checkpoint(directory, stored.metadata).snapshot
    assert snapshot.state.step == snapshot.optimizer_state["step_count"] == 50
    for key in nice_tf.load(directory).model.trainable_weights:
        np.testing.assert_array_equal(snapshot.best_weights[key], stored.weights[key])


@pytest.mark.parametrize("version", range(1, 6))
def test_resume_of_legacy_table_run_is_rejected_without_loss(version):
    shutil.copytree(FORMATS / f"{version}/table", "run")
    expected = read_files("run")
    with pytest.raises(nice_tf.InputError, match="format 5 or earlier"):
        nice_tf.fit(TABLE, out="run", resume=True, quiet=True)
    assert read_files("run") == expected


@pytest.mark.parametrize(
    ("name", "filename", "load"),
    [
        ("images", "run.json", nice_tf.load),
        ("served/1", "assets.extra/model.json", SavedModelSession),
    ],
)
def test_newer_format_is_rejected(name, filename, load):
    shutil.copytree(FORMATS / "1" / name, "copy")
    edit_json(f"copy/{filename}", lambda record: record.update(format=FORMAT_VERSION + 1))
    with pytest.raises(nice_tf.InputError, match="Upgrade nice-tf"):
        load(Path("copy"))
