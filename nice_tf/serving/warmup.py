"""Warm-up records, which TF Serving replays before a version accepts requests.

The protobuf messages are encoded here, because six fields do not justify a dependency on
`tensorflow-serving-api`.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

WARMUP_FILENAME = "tf_serving_warmup_requests"

_LENGTH_DELIMITED_WIRE_TYPE = 2


def _encode_field(field_number: int, payload: bytes) -> bytes:
    """Encode a length-delimited protobuf field: the tag, the length as a varint, the payload."""
    header = bytearray([field_number << 3 | _LENGTH_DELIMITED_WIRE_TYPE])
    length = len(payload)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload


def _encode_prediction_log(
    model_name: str, signature_name: str, inputs: Mapping[str, np.ndarray]
) -> bytes:
    model_spec = _encode_field(1, model_name.encode()) + _encode_field(3, signature_name.encode())
    predict_request = _encode_field(1, model_spec)
    for input_name, values in inputs.items():
        tensor_proto = tf.make_tensor_proto(values).SerializeToString()
        map_entry = _encode_field(1, input_name.encode()) + _encode_field(2, tensor_proto)
        predict_request += _encode_field(2, map_entry)
    predict_log = _encode_field(1, predict_request)
    return _encode_field(6, predict_log)


def write_warmup_requests(
    path: Path, model_name: str, requests: Mapping[str, Mapping[str, np.ndarray]]
) -> None:
    """Write a TFRecord file with one `PredictionLog` for each signature.

    Args:
        path: The file to write.
        model_name: The name that the model is served under.
        requests: For each signature name, its inputs by name, each `[batch_size, ...]`.
    """
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature_name, inputs in requests.items():
            writer.write(_encode_prediction_log(model_name, signature_name, inputs))
