"""Reading what pandas' `to_json` and `to_dict` produce."""

import difflib
import json
from typing import Any

import pandas as pd

from nice_tf.core.errors import InputError
from nice_tf.data.column_names import format_list, match_column_names
from nice_tf.data.readers.frames import make_frame
from nice_tf.data.schema import TableSchema
from nice_tf.data.value_formats import normalize_name

_MIN_MISSPELLING_SIMILARITY = 0.8


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"The data starts like JSON, but is not valid JSON ({error}).") from error


def _add_omitted_columns(schema: TableSchema, frame: pd.DataFrame) -> pd.DataFrame:
    """A key that no record has is a missing value, unless another key resembles it."""
    keys = {normalize_name(str(key)) for key in frame.columns}
    unknown_keys = keys - set(map(normalize_name, schema.header))
    omitted_names = [name for name in schema.names if normalize_name(name) not in keys]
    if len(omitted_names) == len(schema.names):
        return frame
    for name in omitted_names:
        if similar_keys := difflib.get_close_matches(
            normalize_name(name), unknown_keys, cutoff=_MIN_MISSPELLING_SIMILARITY
        ):
            raise InputError(
                f"The records have no key {name!r}, but have {format_list(similar_keys)}. "
                f"Rename it, or add {name!r} with the value None."
            )
    return frame.reindex(columns=[*frame.columns, *omitted_names])


def convert_records(schema: TableSchema, data: Any) -> Any:
    """Return records, JSON text or a DataFrame as a DataFrame that the readers accept.

    Omitted keys become missing values, and epoch numbers become dates. Other data is unchanged.
    """
    if isinstance(data, str) and data.lstrip().startswith(("[", "{")) and data.rstrip()[-1] in "]}":
        data = _parse_json(data)
    if not schema.has_named_columns:
        return data
    if isinstance(data, dict) and data:
        is_one_record = all(map(pd.api.types.is_scalar, data.values()))
        data = [data] if is_one_record else pd.DataFrame(data)
    if isinstance(data, list) and data and all(isinstance(item, dict) for item in data):
        data = _add_omitted_columns(schema, make_frame(data))
    if not isinstance(data, pd.DataFrame):
        return data
    frame, header = data.copy(deep=False), [str(name).strip() for name in data.columns]
    keys = set(map(normalize_name, header))
    for column in schema.columns:
        if column.is_time and normalize_name(column.name) in keys:
            index = header.index(match_column_names([column.name], header, "data")[0])
            frame.isetitem(index, column.convert_epoch_numbers(frame.iloc[:, index]).array)
    return frame
