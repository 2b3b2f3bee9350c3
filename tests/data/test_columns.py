import numpy as np
import pandas as pd
import pytest

from nice_tf import InputError
from nice_tf.core.options import COLUMN_KINDS
from nice_tf.data.column_parser import ColumnParser
from nice_tf.data.columns import COLUMN_CLASSES
from tests.data.samples import CLEAN_CSV, read_csv_text, read_splits


def test_infer_column_finds_kinds_ranges_and_categories():
    columns = read_csv_text(CLEAN_CSV).schema.columns
    assert [column.kind for column in columns] == ["continuous", "whole", "date", "category"]
    amount, count, when, kind = columns
    assert (amount.minimum, amount.maximum, count.maximum) == (-2.25, 1234.5, 1200)
    assert when.minimum == 19_722
    assert kind.categories == ("red", "blué")


@pytest.mark.parametrize(
    ("name", "template", "message"),
    [
        ("weight", "{} kg", "with a unit"),
        ("who", "name {}", "'who' looks like an identifier.*drop='who'"),
        ("row", "{}", "'row' looks like an identifier"),
    ],
)
def test_infer_column_rejects_identifiers_and_units(name, template, message):
    lines = [f"{index % 3},{template.format(index)}\n" for index in range(30)]
    with pytest.raises(InputError, match=message):
        read_csv_text(f"a,{name}\n" + "".join(lines))


@pytest.mark.parametrize(
    ("make_values", "expected"),
    [
        (lambda rng: rng.normal(size=999).round(2), 0.01),
        (lambda rng: rng.normal(size=999).round(2).astype(np.float32), 0.01),
        (lambda rng: rng.integers(9, size=999) / 2, 0.5),
        (lambda rng: rng.integers(9, size=999) / 7 + 0.123, 1 / 7),
        (lambda rng: np.append(rng.normal(size=999).round(1), 1 / np.pi), 0.1),
        (lambda rng: rng.normal(size=999) * (rng.random(999) < 0.04), 1e-6),
        (lambda rng: rng.normal(size=999), 1e-6),
    ],
)
def test_infer_column_finds_resolution(make_values, expected):
    (column,) = read_splits(make_values(np.random.default_rng(0))).schema.columns
    assert column.resolution == pytest.approx(expected)


def test_kind_option_names_every_column_class():
    assert tuple(COLUMN_CLASSES) == COLUMN_KINDS


@pytest.mark.parametrize("kind", COLUMN_KINDS)
def test_column_conversions_invert_each_other(kind):
    """Every kind needs a column in `CLEAN_CSV`."""
    schema = read_csv_text(CLEAN_CSV).schema
    column, parser = next(c for c in schema.columns if c.kind == kind), ColumnParser("data")
    cells = np.array([column.minimum, np.nan, column.maximum])
    text = pd.Series(column.format_cells(cells), name=column.name)
    np.testing.assert_array_equal(column.parse(text, parser), cells)
    np.testing.assert_array_equal(column.parse(column.decode(cells[::2]), parser), cells[::2])
    wire_values = column.to_wire(cells).tolist()
    assert {isinstance(value, str) for value in wire_values} == {column.is_text}
    np.testing.assert_array_equal(column.from_wire(wire_values), cells)
