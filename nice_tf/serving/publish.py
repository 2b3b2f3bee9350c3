"""Publishing a version: write it beside the others, reload and verify it, and rename it."""

import errno
import shutil
import time
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from nice_tf.core import runtime
from nice_tf.core.atomic_write import TEMPORARY_PREFIX, fsync_file, make_temporary_path
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import validate_model_name
from nice_tf.data.schema import Schema
from nice_tf.models.architecture import Architecture
from nice_tf.models.flow_model import FlowModel
from nice_tf.serving.inference_optimization import optimize_for_inference
from nice_tf.serving.saved_model_session import read_signature_defs
from nice_tf.serving.signature_specs import (
    SignatureSpecs,
    Specs,
    add_default_signature,
    build_signature_specs,
)
from nice_tf.serving.signatures import ServingFunctions
from nice_tf.serving.verification import VerificationCalls, build_verification_calls, verify_export
from nice_tf.serving.versions import list_versions
from nice_tf.serving.warmup import WARMUP_FILENAME, write_warmup_requests
from nice_tf.storage.export_metadata import EXTRA_DIRECTORY, write_export_metadata
from nice_tf.storage.run_metadata import RunMetadata

_ABANDONED_AFTER_SECONDS = 24 * 3600


def _read_input_specs(version_directory: Path) -> dict[str, Specs]:
    return {
        name: {
            key: tf.TensorSpec(info.tensor_shape, info.dtype, key)
            for key, info in definition.inputs.items()
        }
        for name, definition in read_signature_defs(version_directory).items()
    }


def validate_compatibility(
    schema: Schema, model_directory: Path, architecture: Architecture | None = None
) -> None:
    """Raise `InputError` if a model of `schema` would break the last version's clients.

    A new signature or a new output breaks none.
    """
    if not (versions := list_versions(model_directory)):
        return
    last_version = versions[max(versions)]
    new_specs = add_default_signature(build_signature_specs(schema, architecture).get_input_specs())
    try:
        old_specs = _read_input_specs(last_version)
    except OSError, DecodeError, IndexError:
        old_specs = dict.fromkeys(new_specs, {})  # noqa: RUF024 - never mutated
    if changed := [name for name in old_specs if old_specs[name] != new_specs.get(name)]:
        raise InputError(
            f"This model's signatures differ from those of {last_version} (in {min(changed)}), so "
            f"its clients would break. Choose another {format_option('name')}, or publish anyway "
            f"with {format_option('force', True)}."
        )


def _describe_interface(
    name: str, specs: SignatureSpecs, signatures: dict[str, Any]
) -> dict[str, Any]:
    def describe(tensors: Any) -> dict[str, Any]:
        return {
            key: {"dtype": tensor.dtype.name, "shape": tensor.shape.as_list()}
            for key, tensor in tensors.items()
        }

    return {
        "name": name,
        "renamed": {column: key for column, key in specs.tensor_names.items() if key != column},
        "signatures": {
            signature: {
                "inputs": describe(inputs),
                "outputs": describe(signatures[signature].structured_outputs),
            }
            for signature, inputs in add_default_signature(specs.get_input_specs()).items()
        },
    }


def _write_version(
    model: FlowModel, metadata: RunMetadata, name: str, directory: Path
) -> VerificationCalls:
    """The graphs are local, so that they are not in memory beside the reloaded ones."""
    functions = ServingFunctions(optimize_for_inference(model), metadata.options)
    signatures = add_default_signature(functions.trace_signatures())
    calls = build_verification_calls(model, metadata.options)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(functions.build_module(signatures), str(directory), signatures, options)
    write_export_metadata(
        directory, metadata, _describe_interface(name, functions.specs, signatures)
    )
    warmup_path = directory / EXTRA_DIRECTORY / WARMUP_FILENAME
    write_warmup_requests(warmup_path, name, add_default_signature(calls.requests))
    return calls


def _remove_abandoned_versions(model_directory: Path) -> None:
    for path in model_directory.glob(f"{TEMPORARY_PREFIX}*"):
        if path.exists() and time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
            shutil.rmtree(path, ignore_errors=True)


def publish(
    model: FlowModel, metadata: RunMetadata, model_directory: Path, *, force: bool = False
) -> Path:
    """Add the next version to `model_directory`, whose name is the model's, and return its path.

    Raises:
        InputError: If the last version's clients would break, unless `force`.
        RuntimeError: If the reloaded export differs from `model`.
    """
    name = model_directory.resolve().name
    validate_model_name(name)
    if not force:
        validate_compatibility(model.schema, model_directory, model.architecture)
    _remove_abandoned_versions(model_directory)
    temporary_path = make_temporary_path(model_directory)
    temporary_path.mkdir(parents=True)
    try:
        with runtime.skip_collecting_existing_objects():
            calls = _write_version(model, metadata, name, temporary_path)
            runtime.release_freed_memory()
            verify_export(temporary_path, build_signature_specs(model.schema), calls)
        for path in filter(Path.is_file, temporary_path.rglob("*")):
            fsync_file(path)
        while True:
            if not force:
                validate_compatibility(model.schema, model_directory, model.architecture)
            version = max(list_versions(model_directory), default=0) + 1
            try:
                return temporary_path.rename(model_directory / str(version))
            except OSError as error:  # Another export may have just taken the number.
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)
