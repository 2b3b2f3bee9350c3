"""Checking that a reloaded export gives the trained model's answers."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nice_tf.core import runtime
from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.models.flow_model import FlowModel
from nice_tf.serving.column_ops import decode_column, encode_column
from nice_tf.serving.saved_model_session import SavedModelSession
from nice_tf.serving.signature_specs import SignatureSpecs
from nice_tf.serving.signatures import ServingFunctions

type ArraysBySignature = dict[str, dict[str, np.ndarray]]

_TOLERANCE = 1e-3
_QUANTIZING_SIGNATURES = ("sample", "sample_tempered", "inpaint", "impute", "sample_missing")


class VerificationCalls(NamedTuple):
    requests: ArraysBySignature
    expected: ArraysBySignature


def _hide_first_value(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.string:
        return tf.constant([""])
    return tf.tensor_scatter_nd_update(values, [[0] * values.shape.rank], [np.nan])


def build_verification_calls(
    model: FlowModel, options: Mapping[str, Any] | None = None
) -> VerificationCalls:
    """Return a request for each signature, made from the model's own sample, and its answers.

    The trained model itself answers, eagerly. Inpainting exists only as a graph, so its expected
    answer is the request: one hidden pixel may change. `options` are those of training.
    """
    functions, schema = ServingFunctions(model, options), model.schema
    specs = functions.specs
    inputs = {"seed": make_row_seeds(0, 1), "temperature": tf.constant([0.7])}
    for column, (name, spec) in zip(schema.conditions, specs.condition_specs.items(), strict=True):
        inputs[name] = tf.cast(
            decode_column(column, tf.constant([column.minimum], tf.float64)), spec.dtype
        )
    calls, input_specs = VerificationCalls({}, {}), specs.get_input_specs()
    for name in dict.fromkeys(["sample_tempered", "encode", *input_specs]):
        request = {key: inputs[key] for key in input_specs[name] if key in inputs}
        if name == "inpaint":
            request["mask"] = tf.reshape(tf.one_hot(0, schema.event_size), inputs["x"].shape)
        elif name == "describe":
            request["index"] = tf.zeros([1], tf.int64)
        elif name in ("impute", "sample_missing"):
            key = next(key for key in request if key not in specs.condition_specs)
            request[key] = _hide_first_value(request[key])
        if name == "sample_missing":
            request["seed"] = tf.zeros([1, 2], tf.int64)
        outputs = {"x": request["x"]} if name == "inpaint" else getattr(functions, name)(request)
        if name in ("sample_tempered", "encode"):
            inputs = {**outputs, **inputs}
        calls.requests[name] = tf.nest.map_structure(np.asarray, request)
        calls.expected[name] = tf.nest.map_structure(np.asarray, dict(outputs))
    return calls


def _matches(
    actual: np.ndarray, expected: np.ndarray, scale: np.ndarray | float, step: np.ndarray | float
) -> bool:
    """Allow an error relative to `scale`, and a rounding to the next `step` in a few values."""
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    error = np.where(
        np.isclose(actual, expected, 0, 0, equal_nan=True), 0, np.abs(actual - expected)
    )
    tolerance = _TOLERANCE * scale
    is_close, is_one_step_off = error <= tolerance, np.abs(error - step) <= tolerance
    return bool(
        np.all(is_close | is_one_step_off) and np.sum(~is_close) <= max(1, error.size // 20)
    )


def verify_export(version_directory: Path, specs: SignatureSpecs, calls: VerificationCalls) -> None:
    """Run every signature through a session, as TF Serving does.

    Raises:
        RuntimeError: If an output differs from the expected one.
    """
    session = SavedModelSession(version_directory, optimize=False)

    def call_signature(name: str) -> dict[str, np.ndarray]:
        runtime.trim_heap()  # A first call builds the whole graph, and leaves garbage.
        return session.run(name, calls.requests[name])

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(call_signature, calls.requests))
    dates = {specs.tensor_names[c.name]: c for c in specs.columns if c.is_time}
    for name, outputs in zip(calls.requests, results, strict=True):
        for key, actual in outputs.items():
            expected = calls.expected[name][key]
            if name == "inpaint":
                is_filled = (calls.requests[name]["mask"] > 0) & np.isfinite(actual)
                expected = np.where(is_filled, actual, expected)
            if name in (*_QUANTIZING_SIGNATURES, "decode"):
                scale, step = specs.get_value_scales(key)
                if column := dates.get(key):  # As text, a difference of a second would be refused.
                    actual, expected = (
                        encode_column(column, tf.constant(text)).numpy()
                        for text in (actual, expected)
                    )
                step = step * (name != "decode" or key in dates)
            else:
                scale, step = (1 + np.abs(expected) if expected.dtype.kind == "f" else 1), 0.0
                scale = 20 if key == "quantile" else scale
            if not _matches(actual, expected, scale, step):
                raise RuntimeError(
                    f"Not published: output {key!r} of the reloaded {name!r} signature differs "
                    "from the trained model's."
                )
