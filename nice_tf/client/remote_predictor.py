"""`BatchPredictor`'s queries, answered by one version of a served model."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from nice_tf.client.transport import Transport
from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.columns import Column
from nice_tf.data.source import iter_chunk_slices
from nice_tf.storage.model_description import parse_description

type Arrays = dict[str, np.ndarray]

_MAX_VALUES_PER_REQUEST = 2**20
"""As JSON, these stay below `limits.MAX_REQUEST_BYTES`."""
_MAX_INPAINTING_VALUES_PER_REQUEST = 2**15
"""Inpainting is slow, and TF Serving ends a request after 30 seconds."""
_OUTPUT_DTYPES = {"DT_FLOAT": np.float32, "DT_DOUBLE": np.float64, "DT_BOOL": bool}


class RemotePredictor:
    """Each query takes and returns the arrays of the `BatchPredictor` method of that name.

    Args:
        transport: Sends the requests.
        url: The URL of one version.
        signature_defs: Its signatures by name, as its metadata has them.
    """

    def __init__(self, transport: Transport, url: str, signature_defs: dict[str, Any]) -> None:
        self._transport, self._url, self._signature_defs = transport, url, signature_defs
        text = self._post("describe", {"index": [0]})["description"][0]
        self.description = parse_description(text, url)
        self._schema, self._tensor_names = self.description.schema, self.description.tensor_names
        schema = self._schema
        self._columns = (
            schema.columns if schema.kind == "table" and schema.has_named_columns else ()
        )

    def _get_outputs(self, signature_name: str) -> dict[str, Any]:
        if signature_name not in self._signature_defs:
            remedy = "Export" if signature_name == "describe" else "Train"
            raise InputError(
                f"{self._url} has no signature {signature_name!r}, so it is not from this release "
                f"of nice-tf. {remedy} the model again."
            )
        return self._signature_defs[signature_name]["outputs"]

    def _post(self, signature_name: str, inputs: dict[str, Any]) -> dict[str, Any]:
        output_names = list(self._get_outputs(signature_name))
        body = {"signature_name": signature_name, "inputs": inputs}
        outputs = self._transport.request_json(f"{self._url}:predict", body)["outputs"]
        return outputs if len(output_names) > 1 else {output_names[0]: outputs}

    def _call(
        self, signature_name: str, inputs: Arrays, value_count: int = _MAX_VALUES_PER_REQUEST
    ) -> Arrays:
        """Call a signature on any number of rows. Zero rows send no request."""
        row_count, row_size = len(next(iter(inputs.values()))), int(np.prod(self._schema.shape))
        value_count = min(value_count, row_size * limits.MAX_REQUEST_ROW_COUNT)
        parts = [
            self._post(signature_name, {key: array[rows].tolist() for key, array in inputs.items()})
            for rows in iter_chunk_slices(row_count, row_size, value_count)
        ]
        outputs = {}
        for name, info in self._get_outputs(signature_name).items():
            shape = [int(dimension["size"]) for dimension in info["tensor_shape"]["dim"][1:]]
            values = [row for part in parts for row in part[name]]
            dtype = _OUTPUT_DTYPES.get(info["dtype"], object)
            outputs[name] = np.array(values, dtype).reshape(row_count, *shape)
        return outputs

    def _write_columns(self, columns: Sequence[Column], cells: np.ndarray) -> Arrays:
        return {
            self._tensor_names[column.name]: column.to_wire(values)
            for column, values in zip(columns, cells.T, strict=True)
        }

    def _write_rows(self, x: np.ndarray, condition: np.ndarray) -> Arrays:
        if self._columns:
            return self._write_columns(self._columns, x)
        inputs = {"x": x.astype(np.uint8) if x.dtype == bool else x}
        if self._schema.kind == "images":
            inputs |= self._write_columns(self._schema.conditions, condition)
        return inputs

    def _read_rows(self, outputs: Arrays) -> np.ndarray:
        if not self._columns:
            return outputs["x"]
        cells = [c.from_wire(outputs[self._tensor_names[c.name]]) for c in self._columns]
        return np.stack(cells, 1)

    def log_prob(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self._call("log_prob", self._write_rows(x, condition))["log_prob"]

    def score(self, x: np.ndarray, condition: np.ndarray) -> SimpleNamespace:
        return SimpleNamespace(self._call("score", self._write_rows(x, condition)))

    def explain(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        outputs = self._call("explain", self._write_rows(x, condition))
        if not self._columns:
            return outputs["cell_scores"]
        names = [self._tensor_names[column.name] for column in self._columns]
        return np.stack([outputs[name] for name in names if name in outputs], 1)

    def sample(
        self, seeds: np.ndarray, temperature: np.ndarray, condition: np.ndarray
    ) -> np.ndarray:
        inputs = {"seed": seeds, "temperature": temperature}
        inputs |= self._write_columns(self._schema.conditions, condition)
        return self._read_rows(self._call("sample_tempered", inputs))

    def inpaint(
        self,
        x: np.ndarray,
        mask: np.ndarray,
        condition: np.ndarray,
        seeds: np.ndarray,
        method: str = "latent",
    ) -> np.ndarray:
        if method != "latent":
            raise InputError(f"A served model does not offer {format_option('method', method)}.")
        inputs = self._write_rows(x, condition) | {"mask": mask.astype(np.uint8), "seed": seeds}
        return self._call("inpaint", inputs, _MAX_INPAINTING_VALUES_PER_REQUEST)["x"]

    def _fill_missing_values(
        self, signature_name: str, x: np.ndarray, **other_inputs: np.ndarray
    ) -> np.ndarray:
        """Send only the rows that have a missing value."""
        filled = x.copy()
        if (rows := np.isnan(x).any(1)).any():
            inputs = self._write_rows(x[rows], x[rows, :0])
            inputs |= {name: values[rows] for name, values in other_inputs.items()}
            filled[rows] = self._read_rows(self._call(signature_name, inputs))
        return np.where(np.isnan(x), filled, x)

    def impute(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self._fill_missing_values("impute", x)

    def sample_imputations(
        self,
        x: np.ndarray,
        condition: np.ndarray,
        seeds: np.ndarray,
        draw_count: int,
        temperature: float = 1.0,
    ) -> np.ndarray:
        pairs = np.stack([seeds.repeat(draw_count), np.tile(np.arange(draw_count), len(x))], 1)
        draws = self._fill_missing_values(
            "sample_missing",
            x.repeat(draw_count, 0),
            seed=pairs,
            temperature=np.full(len(pairs), temperature),
        )
        return draws.reshape(len(x), draw_count, x.shape[1])

    def sample_marginals(
        self, x: np.ndarray, condition: np.ndarray, seeds: np.ndarray, draw_count: int
    ) -> np.ndarray:
        return self.sample_imputations(x, condition, seeds, draw_count)
