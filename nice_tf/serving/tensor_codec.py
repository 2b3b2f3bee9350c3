"""Converting between a model's fields and a signature's named tensors, in the graph."""

from collections.abc import Iterable, Mapping

import tensorflow as tf

from nice_tf.queries.layout import TensorLayout
from nice_tf.serving.column_ops import decode_column, encode_column

type Tensors = Mapping[str, tf.Tensor]
type Specs = dict[str, tf.TensorSpec]


def make_specs(layout: TensorLayout, keys: Iterable[str]) -> Specs:
    """Return the named tensors of the fields `keys`."""
    specs = []
    for key in keys:
        field = layout.fields[key]
        if field.columns is None:
            specs.append(tf.TensorSpec([None, *field.shape], field.dtype, field.tensor_name))
        for name, column in layout.get_named_columns(key).items():
            dtype = field.number_dtype and ("string" if column.is_text else field.number_dtype)
            specs.append(tf.TensorSpec([None], dtype or field.dtype, name))
    return {spec.name: spec for spec in specs}


def read_field(layout: TensorLayout, key: str, tensors: Tensors) -> tf.Tensor:
    """Return the field `key` from named `tensors`, which may hold other fields too."""
    field = layout.fields[key]
    if field.columns is None:
        return tensors[field.tensor_name]
    if not field.columns:
        return tf.zeros([tf.shape(next(iter(tensors.values())))[0], 0], field.dtype)
    parts = [
        encode_column(column, tensors[name]) if field.number_dtype else tensors[name]
        for name, column in layout.get_named_columns(key).items()
    ]
    return tf.stack(parts, 1)


def split_field(layout: TensorLayout, key: str, values: tf.Tensor) -> dict[str, tf.Tensor]:
    """Return `values`, which have the shape of the field `key`, by tensor name."""
    if layout.fields[key].columns is None:
        return {layout.fields[key].tensor_name: values}
    names = layout.get_named_columns(key)
    return dict(zip(names, tf.unstack(values, len(names), axis=1) if names else (), strict=True))


def write_field(layout: TensorLayout, key: str, values: tf.Tensor) -> dict[str, tf.Tensor]:
    """Invert `read_field`."""
    tensors = split_field(layout, key, values)
    if layout.fields[key].number_dtype:
        specs = make_specs(layout, [key])
        for name, column in layout.get_named_columns(key).items():
            tensors[name] = tf.cast(decode_column(column, tensors[name]), specs[name].dtype)
    return tensors
