"""Matching column names against a header, and listing names in messages."""

from collections.abc import Sequence
from typing import Any

from nice_tf.core.errors import InputError
from nice_tf.data.value_formats import normalize_name, unescape_csv_formula


def format_list(items: Sequence[Any], max_count: int = 12) -> str:
    """Return the first `max_count` of `items`, quoted and comma-separated."""
    return ", ".join(map(repr, items[:max_count])) + (", ..." if len(items) > max_count else "")


def match_column_names(names: Sequence[str], header: Sequence[str], source_name: str) -> list[str]:
    """Return the entry of `header` for each of `names`.

    Letter case and spacing are ignored, except to choose between several matches.

    Raises:
        InputError: If a name has no match or an ambiguous one. The message names `source_name`.
    """
    header_keys = [normalize_name(unescape_csv_formula(name)) for name in header]
    matched_names, missing_names = [], []
    for name in names:
        key = normalize_name(unescape_csv_formula(name))
        candidates = [
            candidate
            for candidate, candidate_key in zip(header, header_keys, strict=True)
            if candidate_key == key
        ]
        matches = [candidate for candidate in candidates if candidate == name] or candidates
        if len(matches) > 1:
            raise InputError(
                f"{source_name} has {len(matches)} columns named {name!r}. Rename one."
            )
        if matches:
            matched_names.append(matches[0])
        else:
            missing_names.append(name)
    if missing_names:
        raise InputError(
            f"{source_name} has no column {format_list(missing_names)}. "
            f"It has {format_list(header)}."
        )
    return matched_names
