import numpy as np
import pandas as pd
import pytest

from nice_tf import InputError
from tests.support import make_shop_table

ROWS = make_shop_table(400, seed=5).set_axis(range(1000, 1400))


def test_predict_interval_covers_target(table_run):
    predicted = table_run.flow.predict(ROWS.drop(columns="unit price"), "unit price", 0.9)
    assert list(predicted.columns) == ["unit price", "unit price_low", "unit price_high"]
    mean, lower, upper = (values for _, values in predicted.items())
    assert ROWS["unit price"].between(lower, upper).mean() == pytest.approx(0.9, abs=0.06)
    assert (mean - ROWS["unit price"]).std() < 1.5  # The noise has 1, and the column 13.


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        ROWS.assign(size="not a number"),
        ROWS.set_axis(range(7), axis=1),
        ROWS.drop(columns="size").set_axis(range(6), axis=1),
    ],
)
def test_predict_never_reads_target(table_run, rows):
    expected = table_run.flow.impute(ROWS.assign(size=np.nan))[["size"]]
    pd.testing.assert_frame_equal(table_run.flow.predict(rows, "size"), expected)


def test_predict_returns_likeliest_category(table_run):
    is_large = table_run.flow.predict(ROWS, "class")["class"] == "Large"
    assert np.mean(is_large == (ROWS["size"] > 3)) > 0.95


@pytest.mark.parametrize(
    ("rows", "target", "interval", "expected_message"),
    [
        (ROWS, "price", None, "no column 'price'"),
        (ROWS, "class", 0.9, "'class' holds categories"),
        (ROWS, "size", 90, "`interval` must be a number from 0.01 to 0.99; got 90"),
        (ROWS.drop(columns="day"), "size", None, "no column 'day'"),
        (ROWS[:0], "size", None, "no rows"),
    ],
)
def test_predict_rejects_invalid_arguments(table_run, rows, target, interval, expected_message):
    with pytest.raises(InputError, match=expected_message):
        table_run.flow.predict(rows, target, interval)


def test_sample_draws_one_row_for_each_row_of_given_frame(table_run):
    given = ROWS[["size", "day"]].astype({"day": "datetime64[ns]"})
    samples = table_run.flow.sample(given=given)
    pd.testing.assert_frame_equal(samples[["size", "day"]], given, check_dtype=False)
    assert samples["unit price"].corr(ROWS["unit price"]) > 0.95
