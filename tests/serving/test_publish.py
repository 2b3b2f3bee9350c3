import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

from nice_tf.core.errors import InputError
from nice_tf.images.model import build_model
from nice_tf.serving.flow_export import validate_layout_compatibility
from tests.support import DIGITS, ROOT, TINY_OPTIONS, build_untrained_flow


@pytest.fixture(scope="module")
def flow():
    return build_untrained_flow(DIGITS[:200], 0.05, **TINY_OPTIONS)


@pytest.mark.extended
def test_concurrent_exports_get_distinct_versions(image_run):
    command = [sys.executable, ROOT / "export/export_model.py", image_run.run_directory]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(subprocess.check_call, [command] * 2))
    assert sorted(os.listdir("export/digits")) == ["1", "2"]


def test_changed_inputs_need_force(image_run, conditional_image_run, run_cli):
    directory = Path("export/digits")
    directory.mkdir(parents=True)
    (directory / "7").symlink_to(image_run.export_directory)
    export_command = ["export", conditional_image_run.run_directory]
    for command in (export_command, ["train", "--condition", "label"]):
        exit_code, _, message = run_cli(*command)
        assert exit_code == 2
        assert "--force" in message
    assert not Path("runs").exists()
    assert run_cli(*export_command, "--force")[0] == 0
    assert sorted(os.listdir(directory)) == ["7", "8"]


def save_signature_stub(directory, name):
    """Save a model of 8 x 8 images whose only signature, `name`, has one output."""
    module = tf.Module()
    module.function = tf.function(
        lambda x: {"log_prob": tf.reduce_sum(x, [1, 2, 3])},
        [tf.TensorSpec([None, 8, 8, 1], name="x")],
    )
    tf.saved_model.save(module, directory, {name: module.function})


def test_new_signatures_and_outputs_need_no_force_but_removed_one_does(flow):
    save_signature_stub("digits/1", "score")
    assert flow.export("digits") == Path("digits/2")
    save_signature_stub("digits/3", "classify")
    with pytest.raises(InputError, match=r"in classify.*force=True"):
        validate_layout_compatibility(flow.model.layout, Path("digits"))


def test_export_that_differs_from_trained_model_is_not_published(flow, monkeypatch):
    model = flow.model
    untrained = build_model(model.schema, model.architecture, model.statistics)
    monkeypatch.setattr("nice_tf.serving.flow_export.optimize_for_inference", lambda _: untrained)
    with pytest.raises(RuntimeError, match="differs from the trained model"):
        flow.export("digits")
    assert os.listdir("digits") == []
