"""Publishing a version: write it beside the others, reload and verify it, and rename it."""

import errno
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf.message import DecodeError

from nice_tf.core import runtime
from nice_tf.core.atomic_write import TEMPORARY_PREFIX, fsync_file, make_temporary_path
from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import validate_model_name
from nice_tf.queries.layout import TensorLayout
from nice_tf.queries.predictor import Predictor
from nice_tf.serving.root_module import build_root_module
from nice_tf.serving.saved_model_session import read_signature_defs
from nice_tf.serving.signatures import ServingFunctions, add_default_signature
from nice_tf.serving.tensor_codec import Specs
from nice_tf.serving.verification import VerificationCall, build_verification_calls, verify_export
from nice_tf.serving.versions import list_versions
from nice_tf.serving.warmup import WARMUP_FILENAME, write_warmup_requests
from nice_tf.storage.export_metadata import EXTRA_DIRECTORY, write_export_metadata
from nice_tf.storage.run_metadata import RunMetadata

_ABANDONED_AFTER_SECONDS = 24 * 3600


class ExportSource(NamedTuple):
    """What to publish.

    Attributes:
        functions: Those of the live model, whose answers the export must give.
        trace: Returns the signatures to save, and the variables that train their `log_prob`.
        predictor: The live model, if it has Monte Carlo queries.
        metadata: The run that the model is from, if any.
    """

    functions: ServingFunctions
    trace: Callable[[], tuple[dict[str, Any], list[tf.Variable]]]
    predictor: Predictor | None = None
    metadata: RunMetadata | None = None


def _read_input_specs(version_directory: Path) -> dict[str, Specs]:
    return {
        name: {
            key: tf.TensorSpec(info.tensor_shape, info.dtype, key)
            for key, info in definition.inputs.items()
        }
        for name, definition in read_signature_defs(version_directory).items()
    }


def validate_compatibility(input_specs: dict[str, Specs], model_directory: Path) -> None:
    """Raise `InputError` if signatures of `input_specs` would break the last version's clients.

    A new signature or a new output breaks none.
    """
    if not (versions := list_versions(model_directory)):
        return
    last_version = versions[max(versions)]
    new_specs = add_default_signature(input_specs)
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
    name: str, layout: TensorLayout, signatures: dict[str, Any]
) -> dict[str, Any]:
    def describe(tensors: Any) -> dict[str, Any]:
        return {
            key: {"dtype": tensor.dtype.name, "shape": tensor.shape.as_list()}
            for key, tensor in tensors.items()
        }

    return {
        "name": name,
        "renamed": {column: key for column, key in layout.tensor_names.items() if key != column},
        "signatures": {
            signature_name: {
                "inputs": describe(signature.structured_input_signature[1]),
                "outputs": describe(signature.structured_outputs),
            }
            for signature_name, signature in signatures.items()
        },
    }


def _write_version(
    source: ExportSource, calls: list[VerificationCall], name: str, directory: Path
) -> None:
    """The graphs are local, so that they are not in memory beside the reloaded ones."""
    layout, (signatures, trainable_variables) = source.functions.layout, source.trace()
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    module = build_root_module(layout, signatures, trainable_variables)
    tf.saved_model.save(module, str(directory), signatures, options)
    write_export_metadata(directory, source.metadata, _describe_interface(name, layout, signatures))
    requests = add_default_signature({call.query.name: call.request for call in calls})
    write_warmup_requests(directory / EXTRA_DIRECTORY / WARMUP_FILENAME, name, requests)


def _remove_abandoned_versions(model_directory: Path) -> None:
    for path in model_directory.glob(f"{TEMPORARY_PREFIX}*"):
        if path.exists() and time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
            shutil.rmtree(path, ignore_errors=True)


def publish(source: ExportSource, model_directory: Path, *, force: bool = False) -> Path:
    """Add the next version to `model_directory`, whose name is the model's, and return its path.

    Raises:
        InputError: If the last version's clients would break, unless `force`.
        RuntimeError: If the reloaded export differs from the live model.
    """
    name = model_directory.resolve().name
    validate_model_name(name)
    if not force:
        validate_compatibility(source.functions.input_specs, model_directory)
    _remove_abandoned_versions(model_directory)
    temporary_path = make_temporary_path(model_directory)
    temporary_path.mkdir(parents=True)
    try:
        with runtime.skip_collecting_existing_objects():
            calls = build_verification_calls(source.functions, source.predictor)
            _write_version(source, calls, name, temporary_path)
            runtime.release_freed_memory()
            verify_export(temporary_path, source.functions.layout, calls)
        for path in filter(Path.is_file, temporary_path.rglob("*")):
            fsync_file(path)
        while True:
            if not force:
                validate_compatibility(source.functions.input_specs, model_directory)
            version = max(list_versions(model_directory), default=0) + 1
            try:
                return temporary_path.rename(model_directory / str(version))
            except OSError as error:  # Another export may have just taken the number.
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)
