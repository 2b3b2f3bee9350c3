"""How the inputs and outputs of the queries appear as a signature's named tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nice_tf.data.columns import Column
from nice_tf.queries.declarations import Query


@dataclass(frozen=True)
class Field:
    """One `[batch_size, *shape]` input or output of a model's method.

    Attributes:
        tensor_name: Its name in a signature, where it is one tensor.
        dtype: The dtype that the method takes or gives.
        shape: The shape of one row.
        columns: If not None, a signature has one `[batch_size]` tensor for each of these instead.
        number_dtype: If not None, those tensors hold the columns' values where the method has
            cells: strings for text, and otherwise numbers of this dtype.
        example: One row for the warm-up requests. By default, an earlier query's output.
        scale: What a rounding error is relative to. By default, 1 plus the value's magnitude.
        resolution: The step that a value is rounded to, so that a rounding error can grow to it.
    """

    tensor_name: str
    dtype: str = "float32"
    shape: tuple[int, ...] = ()
    columns: Sequence[Column] | None = None
    number_dtype: str | None = None
    example: Any = None
    scale: Any = None
    resolution: Any = 0.0


COMMON_FIELDS = {
    "seed": Field("seed", "int64", example=0),
    "draw_seed": Field("seed", "int64", (2,), example=0),
    "temperature": Field("temperature", example=0.7),
    "log_prob": Field("log_prob"),
    "quantile": Field("quantile", scale=20.0),
    "valid": Field("valid", "bool"),
    "anomaly_score": Field("anomaly_score"),
    "index": Field("index", "int64", example=0),
    "description": Field("description", "string"),
}
"""The fields that do not depend on the model."""


def make_condition_field(conditions: Sequence[Column], number_dtype: str) -> Field:
    """Return a field of float64 cells that has a tensor for each of `conditions`."""
    example = [column.minimum for column in conditions]
    return Field("", "float64", (len(conditions),), conditions, number_dtype, example)


@dataclass(frozen=True)
class TensorLayout:
    """The fields of one model.

    Attributes:
        fields: By the keys that the queries' declarations use.
        tensor_names: The tensor name of each column that has one, by the column's name.
        condition_indices: If not None, the columns of `x` that hold its condition.
    """

    fields: Mapping[str, Field]
    tensor_names: dict[str, str] = field(default_factory=dict)
    condition_indices: list[int] | None = None

    def list_request_keys(self, query: Query) -> list[str]:
        """Return the inputs that a request holds, which omits a condition that is part of `x`."""
        is_condition_in_x = self.condition_indices is not None and "x" in query.inputs
        return [key for key in query.inputs if key != "condition" or not is_condition_in_x]

    def list_output_keys(self, query: Query) -> list[str]:
        return [key for key in query.outputs if key in self.fields]

    def get_named_columns(self, key: str) -> dict[str, Column]:
        """Return the columns of a field by tensor name."""
        return {self.tensor_names[c.name]: c for c in self.fields[key].columns or ()}

    def make_example(self, key: str) -> np.ndarray:
        """Return the `example` of a field as a batch of one row."""
        source = self.fields[key]
        return np.full((1, *source.shape), source.example, source.dtype)
