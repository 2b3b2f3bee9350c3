"""What an export holds, and what it answers when it is loaded."""

import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

import nice_tf
from tests.support import DIGITS, ENLARGED_DIGITS, LABELS, build_untrained_flow

TABLE_SIGNATURES = {"impute", "explain", "sample_missing"}
COMMON_SIGNATURES = {
    "describe",
    *("serving_default", "log_prob", "score"),
    *("sample", "sample_tempered", "encode", "decode"),
}


@pytest.fixture(scope="module")
def loaded(image_run):
    return tf.saved_model.load(image_run.export_directory)


@pytest.fixture(scope="module")
def split_batch_export(tmp_path_factory):
    """A flow that is wide enough for its export to split each batch in two, and that export."""
    options = {"condition": "label", "coupling": 2, "mid_dim": 448}
    flow = build_untrained_flow((ENLARGED_DIGITS, LABELS[:300]), 0.01, **options)
    return flow, flow.export(tmp_path_factory.mktemp("export") / "wide")


@pytest.mark.extended
def test_every_signature_runs_with_tensorflow_alone(
    image_run, conditional_image_run, split_batch_export, table_run, best_run, get_run
):
    """It uses TF Serving's version of TensorFlow, if NICE_TF_SERVING_PYTHON names such a Python."""
    serving_python = os.environ.get("NICE_TF_SERVING_PYTHON")
    runs = (image_run, table_run, conditional_image_run, best_run, get_run("best_digits_run"))
    exports = [run.export_directory for run in runs]
    script = Path(__file__).with_name("run_export.py")
    distribution_export = nice_tf.export(image_run.flow.distribution, "distribution")
    exports += [split_batch_export[1], distribution_export]
    command = [serving_python or sys.executable, script, *exports]
    result = json.loads(subprocess.check_output(command))
    assert not serving_python or result["tensorflow"] == "2.20.0"
    images, table, *_ = result["outputs"]
    assert set(images) == COMMON_SIGNATURES | {"inpaint"}
    assert set(table) == COMMON_SIGNATURES | TABLE_SIGNATURES
    np.testing.assert_allclose(images["sample"]["x"], image_run.flow.sample(1, seed=0), atol=1)
    expected = image_run.flow.log_prob(np.array(images["sample_tempered"]["x"]))
    np.testing.assert_allclose(images["log_prob"]["log_prob"], expected, rtol=1e-4)
    assert table["sample"]["class_"] == table_run.flow.sample(1, seed=0)["class"].tolist()


@pytest.mark.parametrize(
    "run_name", ["image_run", "table_run", pytest.param("best_run", marks=pytest.mark.extended)]
)
def test_export_has_no_operation_that_tf_serving_rejects(get_run, run_name):
    content = (get_run(run_name).export_directory / "saved_model.pb").read_bytes()
    graph = saved_model_pb2.SavedModel.FromString(content).meta_graphs[0]
    names = {operation.name for operation in graph.meta_info_def.stripped_op_list.op}
    assert names & {"MatMul", "BatchMatMulV2"}
    assert not [name for name in names if "PyFunc" in name or "Random" in name or "Xla" in name]
    functions = graph.graph_def.library.function
    assert not any(function.attr["_XlaMustCompile"].b for function in functions)


def test_export_stores_each_weight_once(image_run):
    variables = tf.train.list_variables(str(image_run.export_directory / "variables/variables"))
    weight_count = sum(array.size for array in image_run.flow.model.get_weights().values())
    center_size = image_run.flow.schema.event_size
    assert sum(np.prod(shape) for _, shape in variables if shape) == weight_count + center_size


def test_warmup_requests_match_export_metadata(table_run):
    directory = table_run.export_directory / "assets.extra"
    requests = [
        prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        for record in tf.data.TFRecordDataset(str(directory / "tf_serving_warmup_requests"))
    ]
    names = {request.model_spec.signature_name for request in requests}
    assert names == COMMON_SIGNATURES | TABLE_SIGNATURES
    text = (directory / "model.json").read_text("utf-8")
    metadata = json.loads(text)
    assert metadata["renamed"] == {
        "unit price": "unit_price",
        "seed": "seed_",
        "время": "column_4",
        "class": "class_",
    }
    assert metadata["metrics"]["test"] == table_run.flow.metrics["test"]
    assert str(Path(table_run.flow.metadata.source).parent) not in text
    for request in requests:
        expected = metadata["signatures"][request.model_spec.signature_name]["inputs"]
        assert set(request.inputs) == set(expected)


def test_seed_gives_same_sample_in_every_interface(image_run, loaded, run_cli):
    expected = image_run.flow.sample(3, seed=7)
    run_cli("sample", image_run.run_directory, "--count", 3, "--seed", 7, "--out", "s.npy")
    np.testing.assert_array_equal(np.load("s.npy"), expected)
    np.testing.assert_array_equal(loaded.sample(3, 7), expected)
    np.testing.assert_array_equal(loaded.sample(tf.constant(3), seed=tf.constant(7)), expected)
    by_seed = loaded.signatures["sample"](seed=tf.constant([7 + 2**32, 99, 7], tf.int64))["x"]
    np.testing.assert_array_equal(by_seed.numpy()[[2, 0]], expected[:2])


@pytest.mark.extended
def test_split_batch_keeps_rows_and_gradient(split_batch_export):
    flow, loaded = split_batch_export[0], tf.saved_model.load(split_batch_export[1])
    assert len(loaded.variables) < len(flow.model.trainable_weights)
    assert loaded.log_prob(ENLARGED_DIGITS[:0], {"label": LABELS[:0]}).shape == [0]
    for row_count in (1, 5):
        x, given = ENLARGED_DIGITS[:row_count], {"label": LABELS[:row_count]}
        expected = flow.log_prob(x, given=given)
        np.testing.assert_allclose(loaded.log_prob(x, given), expected, rtol=1e-4, strict=True)
        expected = flow.sample(row_count, seed=3, given=given)
        np.testing.assert_allclose(loaded.sample(row_count, 3, given), expected, atol=1)
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        decoded = loaded.decode(loaded.encode(x, given), given)
    np.testing.assert_allclose(tape.gradient(decoded, x), 1, atol=1e-2)


def test_loaded_log_prob_has_gradient_of_distribution(image_run, loaded):
    def compute_gradient(log_prob_fn, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            log_prob = log_prob_fn(x)
        return tape.gradient(log_prob, x)

    x = tf.constant(DIGITS[:3] + 0.1)
    actual = tf.function(compute_gradient)(
        lambda x: loaded.log_prob(loaded.decode(loaded.encode(x))), x
    )
    expected = compute_gradient(image_run.flow.distribution.log_prob, x)
    np.testing.assert_allclose(actual, expected, rtol=0.01, atol=0.01)


def test_loaded_log_prob_trains_keras_model_as_prior(loaded):
    class Prior(keras.layers.Layer):
        def call(self, images):
            self.add_loss(-tf.reduce_mean(loaded.log_prob(images)))
            return images

    model = keras.Sequential(
        [keras.Input([1]), keras.layers.Dense(64), keras.layers.Reshape((8, 8, 1)), Prior()]
    )
    model.compile(keras.optimizers.Adam(0.1), jit_compile=False)
    losses = model.fit(np.ones((4, 1)), epochs=30, verbose=0).history["loss"]
    assert losses[-1] < losses[0] - 10


@pytest.mark.extended
def test_loaded_table_functions_match_flow(table_run):
    flow, table = table_run.flow, tf.saved_model.load(table_run.export_directory)
    rows = table.sample(4, 3)
    with tf.GradientTape() as tape:
        tape.watch(rows["size"])
        log_prob = table.log_prob(rows)
    np.testing.assert_allclose(log_prob, flow.log_prob(flow.sample(4, 3)), rtol=1e-4)
    assert np.abs(tape.gradient(log_prob, rows["size"])).min() > 0
    decoded = table.decode(table.encode(rows))
    np.testing.assert_allclose(decoded["column_4"], rows["column_4"], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "run_name", ["image_run", pytest.param("table_run", marks=pytest.mark.extended)]
)
def test_trainable_variables_fine_tune_loaded_log_prob(get_run, run_name):
    loaded = tf.saved_model.load(get_run(run_name).export_directory)
    x = loaded.sample(32, 0)
    with tf.GradientTape() as tape:
        log_prob = tf.reduce_mean(loaded.log_prob(x))
    gradients = tape.gradient(log_prob, loaded.trainable_variables)
    for variable, gradient in zip(loaded.trainable_variables, gradients, strict=True):
        gradient = tf.convert_to_tensor(gradient)
        assert np.abs(gradient).max() > 0
        variable.assign_add(1e-4 * tf.sign(gradient))
    inputs = x if isinstance(x, dict) else {"x": x}
    assert np.mean(loaded.signatures["log_prob"](**inputs)["log_prob"]) > log_prob + 0.01


def test_loaded_conditional_sample_matches_flow(conditional_image_run):
    conditional = tf.saved_model.load(conditional_image_run.export_directory)
    np.testing.assert_array_equal(
        conditional.sample(2, 0, {"label": tf.constant([4], tf.int64)}),
        conditional_image_run.flow.sample(2, given={"label": 4}),
    )


def test_graph_rejects_wrong_shapes(image_run):
    """`Session.run` checks shapes and TF Serving does not, so this uses a raw callable."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        directory = str(image_run.export_directory)
        definitions = tf.compat.v1.saved_model.load(session, ["serve"], directory).signature_def

        def call_signature(name, **inputs):
            options = config_pb2.CallableOptions(
                feed=[definitions[name].inputs[key].name for key in inputs],
                fetch=[info.name for info in definitions[name].outputs.values()],
            )
            return session._make_callable_from_options(options)(*inputs.values())

        with pytest.raises(tf.errors.InvalidArgumentError, match="differ in their rows"):
            call_signature("sample_tempered", seed=np.int64([1, 2]), temperature=np.float32([1]))
        for name, key, shape in (
            ("log_prob", "x", (1, 1, 1, 1)),
            ("score", "x", (1, 16, 8, 1)),
            ("decode", "z", (2, 1)),
        ):
            with pytest.raises(tf.errors.InvalidArgumentError, match="not compatible"):
                call_signature(name, **{key: np.ones(shape, np.float32)})
