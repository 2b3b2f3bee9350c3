"""TF Serving's configuration, checked against the known causes of a failed start."""

import re
from pathlib import Path

import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from nice_tf.core import limits
from nice_tf.serving import model_server
from tests.support import ROOT

CONFIG_DIRECTORY = ROOT / "serve_config"


def read_model_configs(path):
    return text_format.Parse(Path(path).read_text(), ModelServerConfig()).model_config_list.config


def read_compose_service(filename):
    return yaml.safe_load((CONFIG_DIRECTORY / filename).read_text())["services"]["serving"]


def test_write_config_reproduces_committed_files(run_cli):
    Path("export/digits/1").mkdir(parents=True)
    assert run_cli("serve", "--write_config", "generated")[0] == 0
    paths = list(Path("generated").iterdir())
    assert len(paths) == 3
    for path in paths:
        assert path.read_text() == (CONFIG_DIRECTORY / path.name).read_text()
    (config,) = read_model_configs(CONFIG_DIRECTORY / "models.config")
    assert config.name == "digits"
    assert config.base_path == "/models/digits"
    assert config.model_platform == "tensorflow"
    assert not config.version_labels


def test_model_config_escapes_name():
    name = 'a" } config { name: "é\n'
    model_server.write_config_files(Path(), {name: f"/models/{name}"})
    assert [config.name for config in read_model_configs("models.config")] == [name]


def test_batching_config_has_expected_keys():
    text = (CONFIG_DIRECTORY / "batching.config").read_text()
    parameters = dict(re.findall(r"^(\w+) \{ value: (\w+) \}$", text, re.MULTILINE))
    assert set(parameters) == {
        "max_batch_size",
        "enable_large_batch_splitting",
        "max_execution_batch_size",
        "batch_timeout_micros",
        "max_enqueued_batches",
    }
    assert int(parameters["max_batch_size"]) == limits.MAX_REQUEST_ROW_COUNT
    assert int(parameters["max_execution_batch_size"]) <= limits.MAX_REQUEST_ROW_COUNT
    assert not re.search("pad_variable|allowed_batch_sizes", text)


def test_compose_pins_image_and_publishes_on_loopback():
    service, gpu_override = map(read_compose_service, ("compose.yaml", "compose.gpu.yaml"))
    assert service["image"] == "tensorflow/serving:2.20.0"
    assert gpu_override["image"] == "tensorflow/serving:2.20.0-gpu"
    assert service["ports"] == ["127.0.0.1:8501:8501"]
    assert "ports" not in gpu_override
    assert service["volumes"] == ["../export:/models:ro", ".:/config:ro"]


def test_compose_opens_grpc_only_with_override():
    service, grpc_override = map(read_compose_service, ("compose.yaml", "compose.grpc.yaml"))
    config_flags = model_server.build_config_flags("/config")
    assert service["command"] == model_server.build_grpc_flags(None, "/tmp") + config_flags
    assert grpc_override["command"] == model_server.build_grpc_flags(8500, "/tmp") + config_flags
    assert grpc_override["ports"] == ["127.0.0.1:8500:8500"]
