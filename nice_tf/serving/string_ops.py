"""Graph operations between cells and categories. No input makes them fail."""

import unicodedata
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from nice_tf.data.columns import UNKNOWN_CATEGORY, CategoryColumn
from nice_tf.data.value_formats import normalize_name, normalize_spacing

_WHITESPACE_PATTERN = r"[\s\pZ\x0b\x1c-\x1f\x{85}]+"  # What `str.split` splits on.
_HASH_BUCKET_COUNT = 2**63 - 1
_FULLWIDTH_FORMS = {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)}

# TF Serving's JSON parser does not round doubles correctly. An ULP is a unit in the last place.
_MAX_PARSER_ERROR_ULPS = 3


def collapse_whitespace(text: tf.Tensor) -> tf.Tensor:
    """Strip each string, and replace each run of whitespace in it by one space."""
    return tf.strings.strip(tf.strings.regex_replace(text, _WHITESPACE_PATTERN, " "))


def look_up(text: tf.Tensor, table: Mapping[str, float], default: float | tf.Tensor) -> tf.Tensor:
    """Return float64 `table[text]`, or `default` where a string is not a key.

    A search among constant hashes needs no initializer, unlike a `tf.lookup` table.
    """
    keys = [key.encode(errors="surrogatepass") for key in table]
    with tf.init_scope():
        hashes = tf.strings.to_hash_bucket_fast(tf.constant(keys, tf.string), _HASH_BUCKET_COUNT)
        order = np.argsort(hashes)
        sorted_hashes = np.append(np.asarray(hashes)[order], _HASH_BUCKET_COUNT)
    values = np.append(np.array(list(table.values()), np.float64)[order], 0)
    text_hashes = tf.strings.to_hash_bucket_fast(text, _HASH_BUCKET_COUNT)
    indices = tf.searchsorted(sorted_hashes, text_hashes)
    is_key = tf.gather(sorted_hashes, indices) == text_hashes
    return tf.where(is_key, tf.gather(values, indices), default)


def _match_strings(text: tf.Tensor, column: CategoryColumn) -> tf.Tensor:
    """Apply `CategoryLookup.find_code`. A graph cannot normalize Unicode, so each form is a key."""
    lookup = column.lookup
    variants = {
        " ".join(variant.split())
        for key in (*lookup.exact, *lookup.by_spacing, *lookup.by_name)
        for variant in (
            key,
            key.translate(_FULLWIDTH_FORMS),
            *(unicodedata.normalize(form, key) for form in ("NFC", "NFD")),
        )
    }
    by_spacing = {
        variant: lookup.by_spacing[key]
        for variant in sorted(variants)
        if (key := normalize_spacing(variant)) in lookup.by_spacing
    }
    by_name = {
        variant.lower().rstrip("."): lookup.by_name[key]
        for variant in sorted(variants)
        if variant.strip(".") and (key := normalize_name(variant)) in lookup.by_name
    }
    spaced_text = collapse_whitespace(text)
    names = tf.strings.regex_replace(tf.strings.lower(spaced_text, "utf-8"), r"\.+$", "")
    codes = look_up(spaced_text, by_spacing, look_up(names, by_name, np.float64(UNKNOWN_CATEGORY)))
    has_distinct_keys = all(normalize_spacing(key) in lookup.by_spacing for key in lookup.exact)
    return codes if has_distinct_keys else look_up(text, lookup.exact, codes)


def _match_numbers(values: tf.Tensor, categories: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the index of each value's nearest category, and whether it is within parser error."""
    tolerances = _MAX_PARSER_ERROR_ULPS * np.spacing(np.abs(categories))
    # Where float64 holds every integer, the next integer is a different code.
    tolerances = np.where(np.abs(categories) < 2**53, np.minimum(tolerances, 0.5), tolerances)
    distances = tf.abs(values[:, None] - categories)
    is_match = distances <= tolerances
    return tf.argmin(tf.where(is_match, distances, np.inf), 1), tf.reduce_any(is_match, 1)


def encode_categories(column: CategoryColumn, values: tf.Tensor) -> tf.Tensor:
    """Return the index of each value in `column.categories`.

    A number may differ from its category in the last digit, as TF Serving's parser makes it do.

    Args:
        column: The column.
        values: `[batch_size]`, string if `column.is_text` and numeric otherwise.

    Returns:
        float64 `[batch_size]`: NaN for a missing value, and `UNKNOWN_CATEGORY` for a value that is
        no category.
    """
    if column.is_text:
        return _match_strings(values, column)
    values = tf.cast(values, tf.float64)
    indices, is_known = _match_numbers(values, np.array(column.categories, np.float64))
    codes = tf.where(is_known, tf.cast(indices, tf.float64), UNKNOWN_CATEGORY)
    return tf.where(tf.math.is_nan(values), values, codes)


def decode_categories(column: CategoryColumn, cells: tf.Tensor) -> tf.Tensor:
    """Return the category whose index is nearest to each cell.

    Args:
        column: The column.
        cells: float64 `[batch_size]`.

    Returns:
        `[batch_size]`, string if `column.is_text` and float64 otherwise. A NaN cell gives `""` or
        NaN.
    """
    missing_value, dtype = ("", tf.string) if column.is_text else (np.nan, tf.float64)
    missing_index = np.float64(len(column.categories))
    indices = tf.math.rint(tf.clip_by_value(cells, 0, column.maximum))
    indices = tf.cast(tf.where(tf.math.is_nan(cells), missing_index, indices), tf.int32)
    return tf.gather(tf.constant([*column.categories, missing_value], dtype), indices)
