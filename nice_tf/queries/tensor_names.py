"""The names that a table's columns have in signatures."""

import keyword
import re
import unicodedata
from collections.abc import Sequence

_RESERVED_NAMES = ("seed", "temperature", "z", "b64", "self")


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
