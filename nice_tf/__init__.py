"""NICE normalizing flows in TensorFlow: from images or a table to a served density model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nice_tf.core.errors import InputError, ServerError, TrainingError

if TYPE_CHECKING:
    from nice_tf.client import Client
    from nice_tf.flow import Flow, export, load, save
    from nice_tf.workflow.fit import fit

__all__ = [
    "Client",
    "Flow",
    "InputError",
    "ServerError",
    "TrainingError",
    "export",
    "fit",
    "load",
    "save",
]

_SUBMODULES = ("bijectors", "keras", "sklearn")


def __getattr__(name: str) -> Any:
    """Import TensorFlow on first use, so that `--help` never does."""
    if name not in (*__all__, *_SUBMODULES):
        raise AttributeError(f"module 'nice_tf' has no attribute {name!r}")
    if name == "Client":
        return import_module("nice_tf.client").Client
    import_module("nice_tf.core.runtime").initialize_tensorflow()
    if name in _SUBMODULES:
        return import_module(f"nice_tf.{name}")
    return getattr(import_module("nice_tf.workflow.fit" if name == "fit" else "nice_tf.flow"), name)
