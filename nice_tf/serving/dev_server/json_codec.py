"""Converting TF Serving's JSON bodies to and from arrays.

Error messages contain the stems of TF Serving's own, so that a client can match on either.
"""

import base64
import binascii
import json
from collections.abc import Mapping
from http import HTTPStatus
from itertools import chain
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from nice_tf.core import limits

_JSON_TYPES_BY_DTYPE_KIND: dict[str, set[type]] = {
    "f": {int, float},
    "i": {int},
    "b": {bool},
    "O": {str, bytes},
}
_MAX_RANK = 16
_MAX_QUOTED_NAME_LENGTH = 100


class RestError(Exception):
    """A failed request, which is answered with `{"error": message}` and `status_code`."""

    def __init__(self, message: str, status_code: int = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status_code = status_code


def _decode_base64_object(json_object: dict[str, Any]) -> Any:
    if list(json_object) == ["b64"] and isinstance(json_object["b64"], str):
        return base64.b64decode(json_object["b64"], validate=True)
    return json_object


def parse_request(body: bytes) -> dict[str, Any]:
    """Parse the body of a predict request, which must hold either `instances` or `inputs`."""
    try:
        request = json.loads(body, object_hook=_decode_base64_object)
    except (ValueError, RecursionError, binascii.Error) as error:
        raise RestError(f"JSON Parse error: {error}") from error
    if not isinstance(request, dict):
        raise RestError("JSON Value: Is not object")
    if "instances" in request and "inputs" in request:
        raise RestError(
            "JSON Value: Not formatted correctly expecting only one of "
            "'inputs' or 'instances' keys to exist"
        )
    if "instances" not in request and "inputs" not in request:
        raise RestError("Missing 'inputs' or 'instances' key")
    if not isinstance(request.get("signature_name", ""), str):
        raise RestError(
            "JSON Value: Not formatted correctly 'signature_name' key must be a string value."
        )
    return request


def _decode_tensor(value: Any, dtype: tf.DType) -> np.ndarray:
    """Convert nested lists to an array, a level at a time so that no Python loop visits numbers."""
    shape: list[int] = []
    elements = [value]
    while list in (element_types := set(map(type, elements))):
        if len(element_types) > 1 or len(shape) == _MAX_RANK:
            raise RestError(f"JSON Value: found at incorrect level: {len(shape)}")
        lengths = set(map(len, elements))
        if len(lengths) > 1:
            raise RestError(
                f"Encountered list at unexpected size: {max(lengths)} at level: {len(shape)}"
            )
        shape.append(lengths.pop())
        elements = list(chain.from_iterable(elements))
    numpy_dtype = np.dtype(dtype.as_numpy_dtype)
    type_message = f"JSON Value: is not of expected type: {dtype.name}"
    if not element_types <= _JSON_TYPES_BY_DTYPE_KIND[numpy_dtype.kind]:
        raise RestError(type_message)
    try:
        if str in element_types:
            elements = [item.encode() if isinstance(item, str) else item for item in elements]
        with np.errstate(over="ignore"):
            return np.array(elements, numpy_dtype).reshape(shape)
    except (OverflowError, UnicodeEncodeError) as error:
        raise RestError(type_message) from error


def _validate_row_count(row_count: int) -> None:
    if row_count == 0:
        # TF Serving accepts this request, so a client must learn of it during development.
        raise RestError(
            "'inputs' has 0 rows. Send at least one: TF Serving never answers such a request, "
            "and it blocks the batch queue."
        )
    if row_count > limits.MAX_REQUEST_ROW_COUNT:
        raise RestError(
            f"Task size {row_count} is larger than maximum input batch size "
            f"{limits.MAX_REQUEST_ROW_COUNT}"
        )


def _validate_same_shape(array: np.ndarray, expected: np.ndarray) -> None:
    if array.size != expected.size:
        raise RestError(f"Expecting tensor size: {expected.size} but got: {array.size}")
    if array.shape != expected.shape:
        raise RestError(f"Expecting shape {list(expected.shape)} but got: {list(array.shape)}")


def _validate_input_names(record: Mapping[str, Any], dtypes: Mapping[str, tf.DType]) -> None:
    if unknown_names := record.keys() - dtypes.keys():
        quoted_name = min(unknown_names)[:_MAX_QUOTED_NAME_LENGTH]
        raise RestError(f"JSON object: does not have named input: {quoted_name}")
    if len(record) < len(dtypes):
        raise RestError(f"JSON object: keys must be equal to: {','.join(dtypes)}")


def _decode_row_format(instances: Any, dtypes: Mapping[str, tf.DType]) -> dict[str, np.ndarray]:
    if not isinstance(instances, list):
        raise RestError(
            "JSON Value: Not formatted correctly Expecting 'instances' to be an list/array"
        )
    if not instances:
        raise RestError("No values in 'instances' array")
    _validate_row_count(len(instances))
    has_names = isinstance(instances[0], dict)
    if not has_names and len(dtypes) > 1:
        raise RestError(
            "instances is a plain list, but expecting list of objects "
            "as multiple input tensors required"
        )
    rows_by_input: dict[str, list[np.ndarray]] = {name: [] for name in dtypes}
    for index, instance in enumerate(instances):
        try:
            if has_names != isinstance(instance, dict):
                raise RestError("JSON Value: Expecting all rows to be objects, or none")
            record = instance if has_names else dict.fromkeys(dtypes, instance)
            _validate_input_names(record, dtypes)
            for name, rows in rows_by_input.items():
                rows.append(_decode_tensor(record[name], dtypes[name]))
                _validate_same_shape(rows[-1], rows[0])
        except RestError as error:
            raise RestError(
                f"Failed to process element: {index} of 'instances' list. Error: {error}"
            ) from error
    return {name: np.stack(rows) for name, rows in rows_by_input.items()}


def _decode_columnar_format(columns: Any, dtypes: Mapping[str, tf.DType]) -> dict[str, np.ndarray]:
    if not isinstance(columns, dict):
        if len(dtypes) > 1:
            raise RestError(
                "inputs is a plain value/list, but expecting an object "
                "as multiple input tensors required"
            )
        columns = dict.fromkeys(dtypes, columns)
    if missing_names := dtypes.keys() - columns.keys():
        raise RestError(f"Missing named input: {min(missing_names)} in 'inputs' object.")
    inputs = {name: _decode_tensor(columns[name], dtype) for name, dtype in dtypes.items()}
    if not all(array.ndim for array in inputs.values()):
        raise RestError("Batching Run() input tensors must have at least one dimension")
    row_counts = {len(array) for array in inputs.values()}
    if len(row_counts) > 1:
        raise RestError("Batching Run() input tensors must have equal 0th-dimension size")
    _validate_row_count(row_counts.pop())
    return inputs


def decode_inputs(request: Mapping[str, Any], signature_def: SignatureDef) -> dict[str, np.ndarray]:
    """Return the inputs of a parsed request by name, each `[batch_size, ...]`.

    Raises:
        RestError: If the names, types or row counts do not match `signature_def`. As in TF Serving,
            the other dimensions are left for the graph to check.
    """
    dtypes = {name: tf.as_dtype(info.dtype) for name, info in sorted(signature_def.inputs.items())}
    if "instances" in request:
        return _decode_row_format(request["instances"], dtypes)
    return _decode_columnar_format(request["inputs"], dtypes)


def encode_outputs(outputs: Mapping[str, np.ndarray], *, use_row_format: bool) -> str:
    """Return the response body for `outputs`, each `[batch_size, ...]`.

    The name of a single output is dropped, and non-finite numbers are written as bare tokens.
    """
    columns = {name: array.tolist() for name, array in sorted(outputs.items())}
    payload: Any = columns
    if len(columns) == 1:
        (payload,) = columns.values()
    elif use_row_format:
        rows = zip(*columns.values(), strict=True)
        payload = [dict(zip(columns, row, strict=True)) for row in rows]
    body = json.dumps(
        {"predictions" if use_row_format else "outputs": payload},
        default=lambda raw_string: raw_string.decode(errors="replace"),
        check_circular=False,
    )
    return f"{body}\n"
