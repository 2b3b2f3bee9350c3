"""The queries, answered by one version of a served model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nice_tf.client.transport import Transport
from nice_tf.core import limits
from nice_tf.core.errors import InputError, format_option
from nice_tf.data.source import iter_chunk_slices
from nice_tf.frontend.adapters import ADAPTERS
from nice_tf.queries.declarations import DESCRIBE, Query
from nice_tf.queries.predictor import Arrays, Predictor
from nice_tf.storage.model_description import parse_description

_MAX_VALUES_PER_REQUEST = 2**20
"""As JSON, these stay below `limits.MAX_REQUEST_BYTES`."""
_MAX_MONTE_CARLO_VALUES_PER_REQUEST = 2**15
"""Markov chains are slow, and TF Serving ends a request after 30 seconds."""


class RemotePredictor(Predictor):
    """Calls the signatures over REST.

    Args:
        transport: Sends the requests.
        url: The URL of one version.
        signature_defs: Its signatures by name, as its metadata has them.
    """

    def __init__(self, transport: Transport, url: str, signature_defs: dict[str, Any]) -> None:
        if DESCRIBE.name not in signature_defs:
            raise InputError(
                f"{url} has no signature {DESCRIBE.name!r}. If an earlier release exported it from "
                "a run, export it again. Client cannot query an exported distribution."
            )
        self._transport, self._url, self._signature_defs = transport, url, signature_defs
        self.query_names = signature_defs.keys()
        text = self._post(DESCRIBE.name, {"index": [0]})["description"][0]
        self.description = parse_description(text, url)
        layout = ADAPTERS[self.description.schema.kind].build_layout(self.description.schema)
        self._layout = replace(layout, tensor_names=self.description.tensor_names)

    def _post(self, signature_name: str, inputs: dict[str, Any]) -> dict[str, Any]:
        output_names = list(self._signature_defs[signature_name]["outputs"])
        body = {"signature_name": signature_name, "inputs": inputs}
        outputs = self._transport.request_json(f"{self._url}:predict", body)["outputs"]
        return outputs if len(output_names) > 1 else {output_names[0]: outputs}

    def _write_field(self, key: str, values: np.ndarray) -> dict[str, Any]:
        field = self._layout.fields[key]
        if field.columns is None:  # As a number, JSON's `true` would be refused.
            numbers = values.astype(np.uint8) if values.dtype == bool else values
            return {field.tensor_name: numbers.tolist()}
        pairs = zip(self._layout.get_named_columns(key).items(), values.T, strict=True)
        return {name: column.to_wire(cells).tolist() for (name, column), cells in pairs}

    def _read_field(self, key: str, outputs: dict[str, Any]) -> np.ndarray:
        field = self._layout.fields[key]
        if field.columns is None:
            return np.array(outputs[field.tensor_name], field.dtype)
        parts = [
            column.from_wire(outputs[name]) if field.number_dtype else outputs[name]
            for name, column in self._layout.get_named_columns(key).items()
        ]
        return np.stack(parts, 1, dtype=field.dtype)

    def _compute_outputs(self, query: Query, inputs: Arrays, options: Mapping[str, Any]) -> Arrays:
        for name, value in options.items():
            if value != query.options[name]:
                raise InputError(f"A served model does not offer {format_option(name, value)}.")
        layout, row_count = self._layout, len(inputs[query.inputs[0]])
        row_size = int(np.prod(layout.fields["x"].shape))
        value_count = min(
            row_size * limits.MAX_REQUEST_ROW_COUNT,
            _MAX_MONTE_CARLO_VALUES_PER_REQUEST
            if query.is_monte_carlo
            else _MAX_VALUES_PER_REQUEST,
        )
        parts = {
            key: [np.empty((0, *layout.fields[key].shape), layout.fields[key].dtype)]
            for key in layout.list_output_keys(query)
        }
        for rows in iter_chunk_slices(row_count, row_size, value_count):
            request: dict[str, Any] = {}
            for key in layout.list_request_keys(query):
                request |= self._write_field(key, inputs[key][rows])
            response = self._post(query.name, request)
            for key, arrays in parts.items():
                arrays.append(self._read_field(key, response))
        return {key: np.concatenate(arrays) for key, arrays in parts.items()}
