"""Run every signature of some exports with TensorFlow alone: loaded, and through a session.

    python tests/serving/run_export.py VERSION_DIRECTORY...

Each signature gets its warmup request. The outputs are printed as JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

SEED_COUNT = 32


def iter_fields(message):
    """Yield the number and the bytes of each field of a protobuf with length-delimited fields."""
    offset = 0
    while offset < len(message):
        field_number, length, shift = message[offset] >> 3, 0, 0
        while True:
            offset += 1
            length, shift = length | (message[offset] & 127) << shift, shift + 7
            if message[offset] < 128:
                break
        yield field_number, message[offset + 1 : offset + 1 + length]
        offset += 1 + length


def get_field(message, field_number):
    return dict(iter_fields(message))[field_number]


def iter_warmup_requests(directory):
    for record in tf.data.TFRecordDataset(f"{directory}/assets.extra/tf_serving_warmup_requests"):
        request = get_field(get_field(record.numpy(), 6), 1)
        entries = [entry for field_number, entry in iter_fields(request) if field_number == 2]
        inputs = {
            get_field(entry, 1).decode(): tf.make_ndarray(
                TensorProto.FromString(get_field(entry, 2))
            )
            for entry in entries
        }
        yield get_field(get_field(request, 1), 3).decode(), inputs


def assert_same_inpainting(actual, expected, mask, *, is_pyramid):
    """Compare the results of many seeds for one image.

    In a pyramid, a pixel that crosses a level changes the distribution of all later pixels at once.
    The chains are therefore chaotic: within ten steps, a rounding error grows as large as the
    effect of another seed. The mean over seeds is stable.
    """
    np.testing.assert_array_equal(actual[~mask], expected[~mask])
    if not is_pyramid:
        np.testing.assert_allclose(actual, expected, atol=1)
    standard_error = np.sqrt((actual.var(0) + expected.var(0)) / len(actual))
    assert (np.abs(actual.mean(0) - expected.mean(0)) <= 5 * standard_error).all()


def run_signatures(directory):
    metadata = json.loads(Path(directory, "assets.extra/model.json").read_text("utf-8"))
    is_pyramid = metadata.get("architecture", {}).get("transform") == "pyramid"
    loaded, results = tf.saved_model.load(directory), {}
    requests = dict(iter_warmup_requests(directory))
    assert set(requests) == set(loaded.signatures)
    if "inpaint" in requests:
        repeated = {key: rows.repeat(SEED_COUNT, 0) for key, rows in requests["inpaint"].items()}
        requests["inpaint"] = repeated | {"seed": np.arange(SEED_COUNT, dtype=np.int64)}
    expected = {
        name: loaded.signatures[name](**tf.nest.map_structure(tf.constant, inputs))
        for name, inputs in requests.items()
    }
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        definitions = tf.compat.v1.saved_model.load(session, ["serve"], directory).signature_def
        for name, inputs in requests.items():
            feeds = {definitions[name].inputs[key].name: value for key, value in inputs.items()}
            fetches = {key: info.name for key, info in definitions[name].outputs.items()}
            outputs = session.run(fetches, feeds)
            for key, value in outputs.items():
                if value.dtype.kind == "f":
                    assert np.isfinite(value).all(), (name, key)
                    reference = expected[name][key].numpy()
                    if name == "inpaint":
                        mask = inputs["mask"] > 0
                        assert_same_inpainting(value, reference, mask, is_pyramid=is_pyramid)
                    else:
                        np.testing.assert_allclose(value, reference, rtol=1e-4, atol=1e-4)
            results[name] = {key: value.tolist() for key, value in outputs.items()}
    return results


if __name__ == "__main__":
    all_results = [run_signatures(directory) for directory in sys.argv[1:]]
    assert "nice_tf" not in sys.modules
    print(json.dumps({"tensorflow": tf.__version__, "outputs": all_results}, default=bytes.decode))
