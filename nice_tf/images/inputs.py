"""Reading images for training and for inference. `tabular.inputs` has the same functions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nice_tf.core.errors import InputError, format_option
from nice_tf.core.options import ReadOptions, TrainOptions
from nice_tf.data.conditions import parse_given
from nice_tf.data.readers.arrays import convert_to_array, is_array_like
from nice_tf.data.schema import Batch, ImageSchema
from nice_tf.data.shuffled_store import shuffle_rows
from nice_tf.data.source import Given, ImageChunk, ImageSource, InputChunk, TableSource
from nice_tf.data.source_dispatch import open_source
from nice_tf.data.splits import DataSplits, ValidationReader, split_rows, validate_row_count
from nice_tf.images.labels import LABEL_NAME, require_labels
from nice_tf.images.pixels import match_file_depth, reshape_pixels, validate_pixels
from nice_tf.images.schema_builder import ImageSchemaBuilder
from nice_tf.queries.layout import COMMON_FIELDS, Field, TensorLayout, make_condition_field
from nice_tf.queries.tensor_names import make_tensor_names

_MAX_VALIDATION_ROW_COUNT = 3000
"""Enough to resolve a quantile of 1%."""


def read_splits(
    source: ImageSource,
    options: TrainOptions,
    read_validation: ValidationReader | None = None,
    base: ImageSchema | None = None,
) -> DataSplits:
    """Infer the schema of `source` from its training images, and shuffle and split them.

    Args:
        source: The training data.
        options: The user's options.
        read_validation: Replaces the validation split, if given.
        base: The schema of a trained model, which the result's schema extends.

    Raises:
        InputError: If the images are invalid or too few, or an option applies only to tables.
    """
    column_options = {
        "drop": options.drop,
        "kind": options.kind,
        "condition": [name for name in options.condition if name != LABEL_NAME],
    }
    for name, values in column_options.items():
        if values:
            raise InputError(
                f"Images have no columns, so {format_option(name, values[0])} does not apply. "
                f"They take only {format_option('condition', LABEL_NAME)}."
            )
    seed = options.seed or 0
    builder = ImageSchemaBuilder(
        source.name,
        options.resize_shape,
        options.bit_depth,
        is_conditional=bool(options.condition),
        base=base,
    )
    store = shuffle_rows(builder.iter_batches(source.iter_chunks()), seed)
    validation_store = None
    if source.iter_validation_chunks:
        validation_store = shuffle_rows(builder.iter_batches(source.iter_validation_chunks()), seed)
    schema = builder.build_schema()
    test_store = None
    if source.iter_test_chunks:
        test_store = shuffle_rows(builder.iter_batches(source.iter_test_chunks()), seed)
        if builder.build_schema() != schema:
            raise InputError(
                f"The test split of {source.name} has labels or a pixel range that the training "
                "split does not have."
            )
    validate_row_count(len(store), source.name)
    return split_rows(
        source,
        schema,
        store,
        test_fraction=options.test_share,
        max_validation_row_count=_MAX_VALIDATION_ROW_COUNT,
        validation_store=read_validation(schema) if read_validation else validation_store,
        test_store=test_store,
    )


def open_input(
    schema: ImageSchema, data: Any, read_options: ReadOptions, *, find_splits: bool = False
) -> ImageSource:
    """Open input for a trained model.

    Args:
        schema: The model's schema.
        data: What `open_source` takes, or a single image.
        read_options: Settings that the data does not determine.
        find_splits: Whether directories named `train` and `test` are splits.

    Raises:
        InputError: If `data` cannot be opened, or is a table.
    """
    if is_array_like(data):
        pixels = reshape_pixels(schema, convert_to_array(data), "The data", read_options.bit_depth)
        return ImageSource("The data", lambda: iter([ImageChunk(pixels)]))
    resize_shape = (schema.shape[0], schema.shape[1]) if schema.is_resized else None
    source = open_source(data, read_options, resize_shape=resize_shape, find_splits=find_splits)
    if isinstance(source, TableSource):
        raise InputError(
            f"{source.name} is a table of {len(source.header)} columns, but the model takes a "
            f"stack of images, each of shape {schema.shape}."
        )
    return source


def iter_input_chunks(
    schema: ImageSchema,
    source: ImageSource,
    read_options: ReadOptions,
    given: Given = None,
    *,
    validation: str | None = "range",
) -> Iterator[InputChunk]:
    """Yield the images of `source` in order, or only those of its test split if it has one.

    Args:
        schema: The model's schema.
        source: The result of `open_input`.
        read_options: Settings that the data does not determine.
        given: The label of all images or of each. By default, the labels of `source`.
        validation: `range` for `validate_pixels`, `finite` to allow any finite pixel, or None.

    Yields:
        Chunks whose `batch.x` is `[image_count, *schema.shape]`, in the dtype of `source`.
    """
    if source.has_test_split:
        source.notes.append(f"Using the test split of {source.name}.")
    given = dict(given or {})
    per_image_values = {
        name: np.ravel(value) for name, value in given.items() if np.size(value) > 1
    }
    image_count = 0
    for chunk in (source.iter_test_chunks or source.iter_chunks)():
        file_names = chunk.file_names
        location = f"{source.name} ({file_names[0]})" if file_names else source.name
        pixels = match_file_depth(schema, chunk.pixels, source.name) if file_names else chunk.pixels
        pixels = reshape_pixels(
            schema, pixels, location, read_options.bit_depth, from_files=bool(file_names)
        )
        if validation:
            validate_pixels(schema, pixels, source.name, bounded=validation == "range")
        rows = slice(image_count, image_count + len(pixels))
        image_count = rows.stop
        if schema.conditions and not given:
            chunk_given = {LABEL_NAME: require_labels(chunk.labels, source.name)}
        else:
            chunk_given = given | {name: values[rows] for name, values in per_image_values.items()}
        condition = parse_given(schema.conditions, chunk_given, len(pixels))
        yield InputChunk(Batch(pixels, condition), file_names)
    for name, values in per_image_values.items():
        if len(values) != image_count:
            raise InputError(
                f"{len(values):,} values of {name!r} were given for {image_count:,} images."
            )


def parse_sample_given(
    schema: ImageSchema, given: Given, row_count: int
) -> tuple[np.ndarray, None]:
    """Return the `[row_count, condition_count]` cells to sample under. No pixel can be fixed."""
    return parse_given(schema.conditions, given, row_count), None


def format_output(schema: ImageSchema, x: np.ndarray) -> np.ndarray:
    """Return pixels as users get them, which is unchanged."""
    return x


def build_layout(schema: ImageSchema) -> TensorLayout:
    """Return the fields of the queries: pixels, and any label as a tensor of its own."""
    is_masked = np.arange(schema.event_size) >= schema.event_size // 2
    fields = {
        "x": Field("x", shape=schema.shape, scale=schema.maximum, resolution=1.0),
        "condition": make_condition_field(schema.conditions, "int64"),
        "z": Field("z", shape=(schema.event_size,)),
        "mask": Field("mask", shape=schema.shape, example=is_masked.reshape(schema.shape)),
    }
    names = make_tensor_names([column.name for column in schema.conditions])
    return TensorLayout(COMMON_FIELDS | fields, names)


def describe_schema(schema: ImageSchema) -> tuple[str, list[str]]:
    """Return what the examples are called, and no further lines."""
    return f"images of {' x '.join(map(str, schema.shape))}", []
