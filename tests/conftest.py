import gc
import os
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import nice_tf
from nice_tf.core import runtime

runtime.configure_process()
runtime.initialize_tensorflow()

from tests import support  # noqa: E402

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not runtime.has_gpu():
        pytest.skip("TensorFlow sees no GPU")


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _freeze_existing_objects():
    """Walking the graphs that the fixtures hold, at every collection, would take minutes."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("NICE_TF_DATA"):
        pytest.skip("NICE_TF_DATA does not name a directory of real data")
    return Path(os.environ["NICE_TF_DATA"])


@pytest.fixture(scope="session")
def get_run(tmp_path_factory, worker_id):
    """The first worker that needs a run trains it for all."""
    worker_directory = tmp_path_factory.getbasetemp()
    root = worker_directory if worker_id == "master" else worker_directory.parent

    @cache
    def get(name):
        directory = root / name
        with FileLock(directory.with_suffix(".lock")):
            return (
                support.TrainedRun(directory)
                if directory.exists()
                else support.train_run(name, directory)
            )

    return get


@pytest.fixture(scope="session")
def image_run(get_run):
    return get_run("image_run")


@pytest.fixture(scope="session")
def conditional_image_run(get_run):
    return get_run("conditional_image_run")


@pytest.fixture(scope="session")
def best_run(get_run):
    return get_run("best_run")


@pytest.fixture(scope="session")
def table_run(get_run):
    return get_run("table_run")


@pytest.fixture(scope="session")
def uninterrupted_flow():
    """What every interrupted training with these options must also arrive at."""
    return nice_tf.fit("digits", max_iter=300, **support.TINY_OPTIONS)


@pytest.fixture
def skip_reports(monkeypatch):
    """The report is the slow part of training a tiny model into a run directory."""
    monkeypatch.setattr("nice_tf.report.write_report", lambda *_: None)


@pytest.fixture
def run_cli(capsys):
    """Run a command in this process, and return its exit code, stdout and stderr."""
    from nice_tf.cli import run

    def call(*arguments):
        try:
            exit_code = run([str(argument) for argument in arguments])
        except SystemExit as error:
            exit_code = error.code
        return exit_code, *capsys.readouterr()

    return call
