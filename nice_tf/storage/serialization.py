"""Conversion between dataclasses and JSON records. A client uses it without TensorFlow.

A field is stored under its own name unless `_STORED_KEYS` has another. A record may lack a field
that has a default, so a new field needs no migration if its default is the earlier behavior.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial, reduce
from operator import attrgetter, or_
from pathlib import Path
from typing import Any

from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from cattrs.preconf.json import make_converter
from cattrs.strategies import configure_tagged_union

from nice_tf.data.columns import COLUMN_CLASSES, Column
from nice_tf.data.schema import Schema
from nice_tf.storage.migrations import Document, migrate
from nice_tf.storage.versioned_files import parse_versioned_json, translate_decode_errors

_STORED_KEYS = {
    "is_ordered": "ordered",
    "is_resized": "resized",
    "has_named_columns": "named_columns",
    "coupling_count": "coupling",
    "hidden_units": "mid_dim",
    "hidden_layer_count": "hidden",
    "is_convolutional": "convolutional",
    "use_mixing": "mixing",
    "bin_count": "bins",
    "local_coupling_count": "local_couplings",
    "max_steps": "max_iter",
    "beta_1": "momentum",
    "beta_2": "decay",
    "use_preconditioner": "preconditioner",
    "use_lr_decay": "lr_decay",
    "use_ema": "ema",
    "use_xla": "xla",
}

_converter = make_converter(forbid_extra_keys=True, unstruct_collection_overrides={tuple: list})


def _get_overrides(cls: type) -> dict[str, Any]:
    return {field.name: override(rename=_STORED_KEYS.get(field.name)) for field in fields(cls)}


@_converter.register_unstructure_hook_factory(is_dataclass)
def _build_serializer(cls: type) -> Callable[..., Any]:
    return make_dict_unstructure_fn(cls, _converter, **_get_overrides(cls))


@_converter.register_structure_hook_factory(is_dataclass)
def _build_deserializer(cls: type) -> Callable[..., Any]:
    return make_dict_structure_fn(cls, _converter, **_get_overrides(cls))


def _convert_scalar(value: Any, cls: type) -> Any:
    """Return `cls(value)` if it equals `value`. cattrs alone reads "no" as True and 2.5 as 2."""
    if not isinstance(value, cls) and (value is None or cls(value) != value):
        raise TypeError(f"{value!r} is not of type {cls.__name__}")
    return cls(value)


for _scalar_type in (bool, int, float, str):
    _converter.register_structure_hook(_scalar_type, _convert_scalar)
_tag_by_kind = partial(configure_tagged_union, tag_name="kind", tag_generator=attrgetter("kind"))
_AnyColumn: Any = reduce(or_, COLUMN_CLASSES.values())
_tag_by_kind(_AnyColumn, _converter)
_converter.register_structure_hook_func(
    lambda cls: cls is Column, _converter.get_structure_hook(_AnyColumn)
)
_converter.register_unstructure_hook_func(
    lambda cls: cls is Column, _converter.get_unstructure_hook(_AnyColumn)
)
_tag_by_kind(Schema, _converter)


def serialize(value: Any) -> dict[str, Any]:
    """Return a dataclass instance as a record of JSON values."""
    return _converter.unstructure(value)


def deserialize[T](record: Any, cls: type[T]) -> T:
    """Invert `serialize`. `versioned_files.translate_decode_errors` words the errors."""
    return _converter.structure(record, cls)


def deserialize_json[T](text: str | bytes, cls: type[T], path: Path | str) -> T:
    """Read JSON of any released format. An `InputError` names `path`, where `text` is from."""
    record, version = parse_versioned_json(text, path)
    with translate_decode_errors(path):
        return deserialize(migrate(Document(record), version).record, cls)
