import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from nice_tf.data.column_parser import ColumnParser
from nice_tf.tabular.cell_merging import CellMerger
from tests.data.samples import read_columns

SIZES = ["small", "medium", "large"]
BERLIN_TIME = pd.Timestamp("2024-07-01 09:00", tz="Europe/Berlin")


def impute_last_value(training_values, raw_values):
    """Return `raw_values` with the last of `training_values` in place of its last value."""
    training_values = pd.Series(training_values, name="x")
    (column,) = read_columns(pd.concat([training_values] * 4).to_frame()).values()
    (cell,) = column.parse(training_values[-1:], ColumnParser("training"))
    parser, raw_values = ColumnParser("data"), pd.Series(raw_values, name="x")
    cells = column.parse(raw_values, parser)
    merger = CellMerger(parser, [], escape_formulas=False)
    return merger.merge_cells(raw_values, column, np.nan_to_num(cells, nan=cell), np.isnan(cells))


@pytest.mark.parametrize(
    ("training_values", "raw_values", "expected", "dtype"),
    [
        ([1, 2], pd.array([1, None], "Int64"), 2, "Int64"),
        ([1, 2.5], pd.array([1, None], "Int64"), 2.5, "Float64"),
        ([1, 300], pd.array([1, None], "Int8"), 300, "Int64"),
        ([1, 2.5], [Decimal("1.0"), None], Decimal("2.5"), "object"),
        ([1, 2.5], ["1,5", ""], "2,5", "str"),
        (["FALSE", "TRUE"], pd.array([False, None], "boolean"), True, "boolean"),
        ([False, True], ["TRUE", "NA"], "TRUE", "str"),
        ([False, True], [0, np.nan], 1, "float64"),
        (["80331", "01067"], ["80331", ""], "01067", "str"),
        (["80331", "01067"], [80331, np.nan], 1067, "float64"),
        ([20240101, 20240131], pd.array([20240101, None], "Int64"), 20240131, "Int64"),
        (["2024-01-01", "2024-01-31"], ["13.01.2024", ""], "31.01.2024", "str"),
        (
            ["2024-01-01", "2024-01-31"],
            [datetime.date(2024, 1, 1), None],
            datetime.date(2024, 1, 31),
            "object",
        ),
        (
            ["2024-01-01", "2024-07-01 09:00"],
            ["2024-01-01 00:00+02", ""],
            "2024-07-01 11:00+02",
            "str",
        ),
        (
            ["2024-01-01", "2024-07-01 07:00"],
            [BERLIN_TIME, pd.NaT],
            BERLIN_TIME,
            "datetime64[us, Europe/Berlin]",
        ),
    ],
)
def test_merge_cells_follows_dtype_and_format(training_values, raw_values, expected, dtype):
    merged = impute_last_value(training_values, raw_values)
    assert (merged.iloc[-1], str(merged.dtype)) == (expected, dtype)


@pytest.mark.parametrize("is_ordered", [True, False])
def test_merge_cells_inserts_ordered_category_at_its_rank_or_drops_order(is_ordered):
    training_values = pd.Categorical(["small", "large", "medium"], SIZES, ordered=is_ordered)
    raw_values = pd.Categorical(["large", None], ["small", "large"], ordered=True)
    merged = impute_last_value(training_values, raw_values)
    assert merged.tolist() == ["large", "medium"]
    assert merged.cat.ordered == is_ordered
    assert not is_ordered or merged.cat.categories.tolist() == SIZES
