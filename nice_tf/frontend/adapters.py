"""How each kind of data becomes a model's inputs, and its outputs become results."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nice_tf.data.source import InputChunk, Source
from nice_tf.images import inputs as image_inputs
from nice_tf.queries.layout import TensorLayout
from nice_tf.tabular import inputs as table_inputs


@dataclass(frozen=True, kw_only=True)
class DataAdapter:
    """The functions of one kind of data, which document their arguments.

    Attributes:
        refusals: Why a method or an option of `Queries` does not apply, by its name.
    """

    open_input: Callable[..., Source]
    iter_input_chunks: Callable[..., Iterator[InputChunk]]
    parse_sample_given: Callable[..., Any]
    format_output: Callable[..., Any]
    build_layout: Callable[..., TensorLayout]
    refusals: Mapping[str, str]


ADAPTERS = {
    "images": DataAdapter(
        open_input=image_inputs.open_input,
        iter_input_chunks=image_inputs.iter_input_chunks,
        parse_sample_given=image_inputs.parse_sample_given,
        format_output=image_inputs.format_output,
        build_layout=image_inputs.build_layout,
        refusals={
            "impute": "This is a model of images: use inpaint, not impute.",
            **dict.fromkeys(
                ("explain", "keep", "predict"), "This is a model of images, and {} is for tables."
            ),
        },
    ),
    "table": DataAdapter(
        open_input=table_inputs.open_input,
        iter_input_chunks=table_inputs.iter_input_chunks,
        parse_sample_given=table_inputs.parse_sample_given,
        format_output=table_inputs.format_output,
        build_layout=table_inputs.build_layout,
        refusals={"inpaint": "This is a model of a table: use impute, not inpaint."},
    ),
}
"""By the `kind` of a schema."""
