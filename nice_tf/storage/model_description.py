"""The JSON that an export's `describe` signature gives, since REST cannot fetch `model.json`."""

import json
from dataclasses import fields
from typing import NamedTuple

from nice_tf.core.options import ReadOptions
from nice_tf.data.schema import Schema
from nice_tf.storage.schema_serializers import deserialize_schema, serialize_schema
from nice_tf.storage.versioned_files import FORMAT_VERSION, Record, parse_versioned_json

_PUBLISHED_OPTIONS = {option.name for option in fields(ReadOptions)} - {"data_dir"}
"""No option that may name the trainer's directories."""


class ModelDescription(NamedTuple):
    """What a client needs to read data as the model's `Flow` does.

    Attributes:
        tensor_names: The input name of each column that is an input.
        score_names: The outputs of `score` that users see, in order.
        options: The options of training. Only those for reading files are published.
    """

    schema: Schema
    tensor_names: dict[str, str]
    score_names: tuple[str, ...]
    options: Record


def format_description(description: ModelDescription) -> str:
    """Return `description` as versioned JSON, in ASCII."""
    options = description.options
    record = {
        "format": FORMAT_VERSION,
        "schema": serialize_schema(description.schema),
        "tensor_names": description.tensor_names,
        "score_names": description.score_names,
        "options": {name: options[name] for name in sorted(_PUBLISHED_OPTIONS & options.keys())},
    }
    return json.dumps(record)


def parse_description(text: str, url: str) -> ModelDescription:
    """Invert `format_description`. Raises `InputError`, naming `url`, for a newer format."""
    record, _ = parse_versioned_json(text, url)
    return ModelDescription(
        deserialize_schema(record["schema"]),
        record["tensor_names"],
        tuple(record["score_names"]),
        record["options"],
    )
