"""Checking that a reloaded export gives the trained model's answers."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nice_tf.core import runtime
from nice_tf.core.row_seeds import list_row_seeds
from nice_tf.queries.declarations import Query
from nice_tf.queries.layout import Field, TensorLayout
from nice_tf.queries.predictor import Arrays, Predictor
from nice_tf.serving.saved_model_session import SavedModelSession
from nice_tf.serving.signatures import ServingFunctions
from nice_tf.serving.tensor_codec import read_field, write_field

_TOLERANCE = 1e-3
_MONTE_CARLO_SEED_COUNT = 4
_MONTE_CARLO_MARGIN, _MONTE_CARLO_TOLERANCE = 3.0, 0.01
"""The tolerance covers other seeds that agree by chance, as they can on a few pixels."""


class VerificationCall(NamedTuple):
    """A request of one row, by tensor name, and the trained model's outputs, by field.

    A Monte Carlo query has further rows of outputs, for other seeds.
    """

    query: Query
    request: Arrays
    expected: Arrays


def _read_outputs(layout: TensorLayout, query: Query, outputs: Any) -> Arrays:
    """As text, a date that is one second off could not be told from a wrong one."""
    tensors = {name: tf.convert_to_tensor(values) for name, values in outputs.items()}
    return {key: read_field(layout, key, tensors).numpy() for key in layout.list_output_keys(query)}


def _make_inputs(layout: TensorLayout, query: Query, earlier_outputs: Arrays) -> Arrays:
    inputs = {
        key: earlier_outputs[key].copy()
        if layout.fields[key].example is None
        else layout.make_example(key)
        for key in query.inputs
    }
    if query.fills_missing:
        indices = np.setdiff1d(np.arange(inputs["x"].shape[1]), layout.condition_indices or [])
        inputs["x"][0, indices[0]] = np.nan
    if "mask" in inputs:  # An export that passes these pixels through must not pass the check.
        inputs["x"][inputs["mask"] > 0] = -layout.fields["x"].scale
    return inputs


def build_verification_calls(
    functions: ServingFunctions, predictor: Predictor | None = None
) -> list[VerificationCall]:
    """Return a request for each signature, made from the model's own sample, and its answers.

    Args:
        functions: Those of the trained model itself, which are called eagerly.
        predictor: The same model, for Monte Carlo queries, which run only as graphs.
    """
    layout, calls = functions.layout, []
    earlier_outputs: Arrays = {}
    for query in functions.queries:
        inputs = _make_inputs(layout, query, earlier_outputs)
        request: dict[str, tf.Tensor] = {}
        for key in layout.list_request_keys(query):
            request |= write_field(layout, key, tf.constant(inputs[key]))
        if query.is_monte_carlo:
            rows = {key: row.repeat(_MONTE_CARLO_SEED_COUNT, 0) for key, row in inputs.items()}
            rows["seed"] = list_row_seeds(inputs["seed"][0], _MONTE_CARLO_SEED_COUNT)
            expected = {query.outputs[0]: getattr(predictor, query.name)(*rows.values())}
        else:
            expected = _read_outputs(layout, query, functions.call(query, request))
        earlier_outputs = expected | earlier_outputs
        calls.append(VerificationCall(query, tf.nest.map_structure(np.asarray, request), expected))
    return calls


def _matches_up_to_rounding(actual: np.ndarray, expected: np.ndarray, field: Field) -> bool:
    """Allow an error relative to the field's scale, and of one step in a few values."""
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    is_equal = np.isclose(actual, expected, 0, 0, equal_nan=True)
    error = np.abs(np.where(is_equal, 0, actual) - np.where(is_equal, 0, expected))
    magnitude = np.abs(np.nan_to_num(expected, posinf=0, neginf=0))
    tolerance = _TOLERANCE * (1 + magnitude if field.scale is None else field.scale)
    is_close, is_one_step_off = error <= tolerance, np.abs(error - field.resolution) <= tolerance
    return bool(
        np.all(is_close | is_one_step_off) and np.sum(~is_close) <= max(1, error.size // 20)
    )


def _matches_up_to_chain_noise(actual: np.ndarray, expected: np.ndarray, field: Field) -> bool:
    """A chain can amplify rounding until its result differs as that of another seed does."""
    distance, *seed_distances = (
        np.sqrt(np.mean(np.square(row - expected[0]))) for row in (actual[0], *expected[1:])
    )
    tolerance = field.resolution + _MONTE_CARLO_TOLERANCE * field.scale
    return bool(distance <= _MONTE_CARLO_MARGIN * max(seed_distances) + tolerance)


def verify_export(
    version_directory: Path, layout: TensorLayout, calls: list[VerificationCall]
) -> None:
    """Run every signature through a session, as TF Serving does.

    Raises:
        RuntimeError: If an output differs from the expected one.
    """
    session = SavedModelSession(version_directory, optimize=False)

    def call_signature(call: VerificationCall) -> Arrays:
        runtime.trim_heap()  # A first call builds the whole graph, and leaves garbage.
        return session.run(call.query.name, call.request)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(call_signature, calls))
    for (query, _, expected), outputs in zip(calls, results, strict=True):
        matches: Callable[[np.ndarray, np.ndarray, Field], bool] = (
            _matches_up_to_chain_noise if query.is_monte_carlo else _matches_up_to_rounding
        )
        for key, actual in _read_outputs(layout, query, outputs).items():
            if not matches(actual, expected[key], layout.fields[key]):
                raise RuntimeError(
                    f"Not published: output {key!r} of the reloaded {query.name!r} signature "
                    "differs from the trained model's."
                )
