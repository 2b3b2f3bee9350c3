"""The JSON that an export's `describe` signature gives, since REST cannot fetch `model.json`."""

import json
from dataclasses import dataclass, fields
from typing import Any

from nice_tf.core.options import ReadOptions
from nice_tf.data.schema import Schema
from nice_tf.storage.serialization import deserialize_json, serialize
from nice_tf.storage.versioned_files import FORMAT_VERSION

_PUBLISHED_OPTIONS = {option.name for option in fields(ReadOptions)} - {"data_dir"}
"""No option that may name the trainer's directories."""


@dataclass(frozen=True)
class ModelDescription:
    """What a client needs to read data as the model's `Flow` does.

    Attributes:
        tensor_names: The input name of each column that is an input.
        score_names: The outputs of `score` that users see, in order.
        options: The options of training. Only those for reading files are published.
    """

    schema: Schema
    tensor_names: dict[str, str]
    score_names: tuple[str, ...]
    options: dict[str, Any]


def format_description(description: ModelDescription) -> str:
    """Return `description` as versioned JSON, in ASCII."""
    names = sorted(_PUBLISHED_OPTIONS & description.options.keys())
    options = {name: description.options[name] for name in names}
    return json.dumps({"format": FORMAT_VERSION, **serialize(description), "options": options})


def parse_description(text: str, url: str) -> ModelDescription:
    """Invert `format_description`. Raises `InputError`, naming `url`, for a newer format."""
    return deserialize_json(text, ModelDescription, url)
