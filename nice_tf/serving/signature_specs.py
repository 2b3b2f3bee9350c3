"""The signatures' named inputs and outputs, and their conversion to and from a model's tensors."""

import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.data.columns import Column
from nice_tf.data.schema import ImageSchema, Schema, TableSchema
from nice_tf.models.architecture import Architecture
from nice_tf.serving.column_ops import decode_column, encode_column

type Tensors = Mapping[str, tf.Tensor]
type Specs = dict[str, tf.TensorSpec]

_RESERVED_NAMES = ("seed", "temperature", "z", "b64", "self")
_TEMPERATURE_SPEC = {"temperature": tf.TensorSpec([None], name="temperature")}
_SEED_SPEC = {"seed": tf.TensorSpec([None], tf.int64, "seed")}


def add_default_signature(by_signature: dict[str, Any]) -> dict[str, Any]:
    """Return the dict with `log_prob`'s entry under `serving_default` as well."""
    return {"serving_default": by_signature["log_prob"]} | by_signature


def make_tensor_names(column_names: Sequence[str]) -> dict[str, str]:
    """Return a distinct tensor name for each column. A valid name stays as it is."""
    stems = {}
    for index, name in enumerate(column_names, 1):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", letters).strip("_") or f"column_{index}"
        stem = f"column_{stem}" if stem[0].isdigit() else stem
        # TF Serving writes an output whose name ends in _bytes as base64, and TensorFlow makes a
        # Python parameter of each input.
        is_special = stem.endswith("_bytes") or keyword.iskeyword(stem.lower())
        stems[name] = f"{stem}_" if is_special else stem
    tensor_names, taken = {}, set(_RESERVED_NAMES)
    for name in sorted(column_names, key=lambda name: stems[name] != name):
        tensor_names[name] = stems[name]
        while tensor_names[name].lower() in taken:
            tensor_names[name] += "_"
        taken.add(tensor_names[name].lower())
    return {name: tensor_names[name] for name in column_names}


class SignatureSpecs:
    """The signatures of a model.

    Attributes:
        columns: The columns that are inputs of their own; none if there is one input `x`.
        tensor_names: The input name of each of those, and of each condition.
        x_specs: The inputs that hold an example.
        condition_specs: The inputs that hold a condition.
        row_specs: The inputs of `log_prob`.
    """

    def __init__(
        self, schema: Schema, columns: Sequence[Column], x_dtype: tf.DType, number_dtype: tf.DType
    ) -> None:
        self.schema, self.columns, self._number_dtype = schema, columns, number_dtype
        self.tensor_names = make_tensor_names([c.name for c in columns or schema.conditions])
        self.condition_specs = self._make_specs(schema.conditions)
        matrix_spec = {"x": tf.TensorSpec([None, *schema.shape], x_dtype, "x")}
        self.x_specs = self._make_specs(columns) or matrix_spec
        self.row_specs = self.x_specs

    def _make_specs(self, columns: Sequence[Column]) -> Specs:
        dtypes = {
            self.tensor_names[column.name]: tf.string if column.is_text else self._number_dtype
            for column in columns
        }
        return {name: tf.TensorSpec([None], dtype, name) for name, dtype in dtypes.items()}

    def get_input_specs(self) -> dict[str, Specs]:
        """Return the inputs of each signature."""
        z = {"z": tf.TensorSpec([None, self.schema.event_size], name="z")}
        return {
            "log_prob": self.row_specs,
            "score": self.row_specs,
            "encode": self.row_specs,
            "decode": z | self.condition_specs,
            "sample": _SEED_SPEC | self.condition_specs,
            "sample_tempered": _SEED_SPEC | _TEMPERATURE_SPEC | self.condition_specs,
            "describe": {"index": tf.TensorSpec([None], tf.int64, "index")},
        }

    def get_value_scales(self, output_name: str) -> tuple[Any, Any]:
        """Return the range and the resolution of the data values in an output."""
        raise NotImplementedError

    def _encode_cells(self, inputs: Tensors, columns: Sequence[Column]) -> tf.Tensor:
        if not columns:
            return tf.zeros([tf.shape(next(iter(inputs.values())))[0], 0], tf.float64)
        cells = [encode_column(c, inputs[self.tensor_names[c.name]]) for c in columns]
        return tf.stack(cells, 1)

    def find_missing_values(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return which values of each input are missing, from a table's parsed cells `x`."""
        if not self.columns:
            return {"x": tf.math.is_nan(x)}
        masks = tf.unstack(tf.math.is_nan(x), len(self.columns), axis=1)
        return dict(zip(self.tensor_names.values(), masks, strict=True))

    def read_condition(self, inputs: Tensors) -> tf.Tensor:
        """Return the model's float64 `[batch_size, condition_count]` condition cells."""
        return self._encode_cells(inputs, self.schema.conditions)

    def read_rows(self, inputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the model's `x` and `condition`."""
        return inputs["x"], self.read_condition(inputs)

    def write_rows(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return the model's `x` as named outputs."""
        if not self.columns:
            return {"x": x}
        pairs = zip(self.columns, tf.unstack(x, len(self.columns), axis=1), strict=True)
        return {self.tensor_names[c.name]: decode_column(c, cells) for c, cells in pairs}


class ImageSignatureSpecs(SignatureSpecs):
    def __init__(self, schema: ImageSchema) -> None:
        super().__init__(schema, (), tf.float32, tf.int64)
        self.row_specs = self.x_specs | self.condition_specs
        self._maximum = schema.maximum

    def get_value_scales(self, output_name: str) -> tuple[Any, Any]:
        return self._maximum, 1.0

    def get_input_specs(self) -> dict[str, Specs]:
        mask = {"mask": tf.TensorSpec([None, *self.schema.shape], name="mask")}
        return super().get_input_specs() | {"inpaint": self.row_specs | mask | _SEED_SPEC}


class TableSignatureSpecs(SignatureSpecs):
    def __init__(self, schema: TableSchema, *, is_legacy: bool = False) -> None:
        columns = schema.columns if schema.has_named_columns else ()
        super().__init__(schema, columns, tf.float64, tf.float64)
        self._table, self._is_legacy = schema, is_legacy

    def get_value_scales(self, output_name: str) -> tuple[Any, Any]:
        named = [c for c in self.columns if self.tensor_names[c.name] == output_name]
        columns = named or self._table.columns
        ranges = np.array([column.maximum - column.minimum for column in columns])
        return ranges, np.array([column.resolution for column in columns])

    def get_input_specs(self) -> dict[str, Specs]:
        specs = super().get_input_specs() | {"impute": self.row_specs}
        if self._is_legacy:
            return specs
        draw_specs = {"seed": tf.TensorSpec([None, 2], tf.int64, "seed")} | _TEMPERATURE_SPEC
        return specs | {"explain": self.row_specs, "sample_missing": self.row_specs | draw_specs}

    def read_rows(self, inputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        x = self._encode_cells(inputs, self.columns) if self.columns else inputs["x"]
        return x, tf.gather(x, tf.constant(self._table.condition_indices, tf.int32), axis=1)


def build_signature_specs(
    schema: Schema, architecture: Architecture | None = None
) -> SignatureSpecs:
    """Return the signatures of a model. Without `architecture`, it is one of this release."""
    if schema.kind == "images":
        return ImageSignatureSpecs(schema)
    is_legacy = architecture is not None and not architecture.masked_network_units
    return TableSignatureSpecs(schema, is_legacy=is_legacy)
