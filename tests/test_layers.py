"""Imports run one way, in the order that docs/architecture.md shows."""

import ast
import graphlib
import re
import typing

from nice_tf.cli.output_files import EXAMPLE_WRITERS
from nice_tf.data.schema import Schema
from nice_tf.frontend.adapters import ADAPTERS
from nice_tf.modality import MODALITIES
from nice_tf.report.baselines import BASELINE_FITTERS
from nice_tf.report.render import SECTION_BUILDERS
from tests.support import ROOT

PACKAGE = ROOT / "nice_tf"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def iter_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            full_name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".")
            package, _, name = full_name.partition(".")
            if package == "nice_tf":
                yield name if name in MODULES else name.rpartition(".")[0] or "__init__"


IMPORTS = {module: set(iter_imported_modules(path)) for module, path in MODULES.items()}


def read_documented_layers():
    """Return the names in the first column of the table of layers, from top to bottom."""
    text = (ROOT / "docs/architecture.md").read_text("utf-8").partition("\n## ")[0]
    first_cells = re.findall(r"^\|([^|]+)\|", text, re.MULTILINE)
    return re.findall(r"`(\w+)/?`", " ".join(first_cells))


def get_layer(module):
    return module.partition(".")[0]


def test_documented_layers_are_those_of_package():
    assert sorted(read_documented_layers()) == sorted(set(map(get_layer, MODULES)))


def test_module_imports_no_later_layer():
    ranks = {layer: rank for rank, layer in enumerate(read_documented_layers())}
    violations = [
        (module, imported)
        for module, imports in IMPORTS.items()
        for imported in imports
        if ranks[get_layer(imported)] > ranks[get_layer(module)]
    ]
    assert violations == []


def test_images_and_tabular_are_independent():
    edges = {
        (get_layer(module), get_layer(imported))
        for module, imports in IMPORTS.items()
        for imported in imports
    }
    assert {("modality", "images"), ("modality", "tabular")} <= edges
    for layer in ("images", "tabular", "storage", "serving"):
        assert not edges & {(layer, other) for other in {"images", "tabular"} - {layer}}


def test_every_layer_dispatches_every_kind_of_schema():
    kinds = {schema_class.kind for schema_class in typing.get_args(Schema)}
    for table in (ADAPTERS, MODALITIES, SECTION_BUILDERS, BASELINE_FITTERS, EXAMPLE_WRITERS):
        assert table.keys() == kinds


def test_imports_have_no_cycle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(MODULES)
