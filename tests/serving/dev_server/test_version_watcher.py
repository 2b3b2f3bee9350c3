import shutil
from pathlib import Path

import pytest

from nice_tf.serving.dev_server.version_watcher import VersionWatcher
from nice_tf.serving.saved_model_session import SavedModelSession
from tests.support import ROOT

VERSION_DIRECTORY = ROOT / "tests/formats/5/served/1"
WEIGHTS_PATH = Path("export/model/2/variables/variables.data-00000-of-00001")


@pytest.fixture
def watcher():
    shutil.copytree(VERSION_DIRECTORY, "export/model/1")
    return VersionWatcher(Path("export"))


def test_refresh_models_runs_no_signature(watcher, monkeypatch):
    monkeypatch.setattr(SavedModelSession, "run", lambda *_: pytest.fail("a signature was run"))
    watcher.refresh_models()
    assert watcher.get_state("model").version == 1


@pytest.mark.parametrize(
    "damage_version",
    [
        pytest.param(lambda: shutil.rmtree(WEIGHTS_PATH.parent), id="no_directory"),
        pytest.param(WEIGHTS_PATH.with_suffix(".index").unlink, id="no_index"),
        pytest.param(WEIGHTS_PATH.unlink, id="no_data"),
        pytest.param(lambda: WEIGHTS_PATH.write_bytes(b"\0" * 8), id="truncated_data"),
    ],
)
def test_refresh_models_rejects_version_without_weights(watcher, damage_version):
    watcher.refresh_models()
    previous_session = watcher.get_state("model").session
    shutil.copytree(VERSION_DIRECTORY, "export/model/2")
    damage_version()
    watcher.refresh_models()
    state = watcher.get_state("model")
    assert state.version == 1
    assert state.session is previous_session
    assert state.ended_versions[2]
