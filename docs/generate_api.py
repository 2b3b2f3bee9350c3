"""`python docs/generate_api.py` writes docs/api.md from the docstrings. A test compares them."""

import re
from pathlib import Path

import griffe
from griffe2md import render_object_docs

ROOT = Path(__file__).parent.parent

_MODULE_NAMES = ("nice_tf", "nice_tf.keras", "nice_tf.sklearn", "nice_tf.bijectors")
_CONFIG = {
    "filters": ["!^_", "!^(open_input|open_table|iter_imputed|read_training_data)$"],
    "heading_level": 3,
    "line_length": 100,
    "members_order": "source",
    "show_if_no_docstring": False,
    "show_object_full_path": False,
    "show_root_members_full_path": False,
    "show_bases": False,
    "summary": False,
}


def _iter_public_objects(module):
    for name in module.exports or module.classes:
        member = module[name]
        if not name.startswith("_") and (module.exports or not member.is_alias):
            yield member


def render_api():
    package = griffe.load(
        "nice_tf", search_paths=[ROOT], docstring_parser="google", allow_inspection=False
    )
    parts = ["# API reference", "Generated from the docstrings by `python docs/generate_api.py`."]
    for name in _MODULE_NAMES:
        parts.append(f"## `{name}`")
        for member in _iter_public_objects(package.modules_collection[name]):
            config = _CONFIG | {"inherited_members": member.name == "Flow"}
            parts.append(render_object_docs(member, config, format_md=True).strip())
    # Types are linked to anchors that only a page of the whole package would have.
    return re.sub(r"\[([\w.*]+)\]\(#[\w.]+\)", r"\1", "\n\n".join(parts)) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/api.md").write_text(render_api(), "utf-8")
