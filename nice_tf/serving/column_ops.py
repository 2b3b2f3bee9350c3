"""Graph operations between a signature's `[batch_size]` values and float64 cells.

They are registered here, and not methods of the column classes, which import no TensorFlow.
"""

from functools import singledispatch

import tensorflow as tf

from nice_tf.data.columns import CategoryColumn, Column, DateColumn
from nice_tf.serving import date_ops, string_ops


@singledispatch
def encode_column(column: Column, values: tf.Tensor) -> tf.Tensor:
    """Return the cells of `values`, which are strings if `column.is_text`."""
    return tf.cast(values, tf.float64)


@singledispatch
def decode_column(column: Column, cells: tf.Tensor) -> tf.Tensor:
    """Invert `encode_column`."""
    return cells


encode_column.register(CategoryColumn, string_ops.encode_categories)
decode_column.register(CategoryColumn, string_ops.decode_categories)
encode_column.register(DateColumn, date_ops.parse_dates)
decode_column.register(DateColumn, date_ops.format_dates)
