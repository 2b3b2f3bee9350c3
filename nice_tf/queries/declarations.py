"""Every query's name, inputs and outputs.

A model supports a query by having a method of its name. The method takes a batch of each input and
then the options, and returns the output, or a named tuple of the outputs. Row `i` of the result
depends on row `i` of the inputs alone, and no value raises an error.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Query:
    """One query, from which its signature and its predictors' methods are derived.

    Attributes:
        name: The name of the model's method, of the predictors' method and of the signature.
        inputs: Keys of `TensorLayout.fields`.
        outputs: Keys of `TensorLayout.fields`. Those that a layout lacks are left out.
        options: Python values that the method is traced for, with those that its signature uses.
        is_served: Whether an export has a signature for it.
        fills_missing: Whether the output is `x` with its missing cells filled, and no other change.
        is_monte_carlo: Whether it runs Markov chains, which are slow and can amplify rounding.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    is_served: bool = True
    fills_missing: bool = False
    is_monte_carlo: bool = False


_ROWS = ("x", "condition")
_SCORES = ("log_prob", "quantile", "valid", "estimated", "anomaly_score")

QUERIES = {
    query.name: query
    for query in (
        Query("sample_tempered", ("seed", "temperature", "condition"), ("x",)),
        Query("sample", ("seed", "condition"), ("x",)),
        Query("log_prob", _ROWS, ("log_prob",), {"allow_missing": True}),
        Query("score", _ROWS, _SCORES, {"allow_missing": True}),
        Query("encode", _ROWS, ("z",)),
        Query("decode", ("z", "condition"), ("x",)),
        Query("explain", _ROWS, ("explanation",)),
        Query("impute", _ROWS, ("x",), fills_missing=True),
        Query("sample_missing", (*_ROWS, "draw_seed", "temperature"), ("x",), fills_missing=True),
        Query(
            "inpaint",
            ("x", "mask", "condition", "seed"),
            ("x",),
            {"method": "latent"},
            is_monte_carlo=True,
        ),
        Query("dequantize", ("x", "seed"), ("x",), is_served=False),
        # Each gives `draw_count` rows for a row, faster than `sample_missing` could.
        Query("draw_jointly", (*_ROWS, "seed"), ("x",), {"draw_count": 1}, is_served=False),
        Query("draw_marginals", ("x",), ("x",), {"draw_count": 1}, is_served=False),
    )
}
"""An export's warm-up requests use the outputs of earlier queries as the inputs of later ones."""

DESCRIBE = Query("describe", ("index",), ("description",))
"""The export answers this one itself, since REST cannot fetch `model.json`."""


def list_queries(model: object) -> list[Query]:
    """Return the queries that `model` supports."""
    return [query for query in QUERIES.values() if hasattr(model, query.name)]
