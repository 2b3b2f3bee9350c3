import shutil

import pytest

import nice_tf
from nice_tf.storage.versioned_files import FORMAT_VERSION
from tests.support import ROOT, edit_json, read_files


@pytest.mark.parametrize(
    ("version", "change"),
    [
        (FORMAT_VERSION, {"coupling": 1}),
        (FORMAT_VERSION, {"latent": "normal"}),
        (5, {"coupling": 1}),
    ],
)
def test_load_rejects_metadata_that_does_not_match_weights(version, change):
    shutil.copytree(ROOT / f"tests/formats/{version}/images", "run")
    architecture = nice_tf.load("run").metadata.architecture
    assert (architecture.coupling_count, architecture.latent) == (2, "logistic")
    edit_json("run/run.json", lambda record: record["architecture"].update(change))
    with pytest.raises(nice_tf.InputError, match="not match"):
        nice_tf.load("run")


@pytest.mark.usefixtures("skip_reports")
@pytest.mark.parametrize("version", [FORMAT_VERSION, 5])
def test_resume_rejects_metadata_that_does_not_match_checkpoint(version):
    shutil.copytree(ROOT / f"tests/formats/{version}/images", "run")

    def remove_couplings(record):
        record["architecture"]["coupling"] = record["options"]["coupling"] = 1

    edit_json("run/run.json", remove_couplings)
    expected = read_files("run")
    with pytest.raises(nice_tf.InputError, match="not match"):
        nice_tf.fit(out="run", resume=True, max_iter=75, quiet=True)
    assert read_files("run") == expected
