"""Explanations and prediction intervals, with default settings."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import nice_tf
from benchmarks.harness import print_table
from benchmarks.tables import read_table, split_rows

_TAMPERED_ROW_COUNT = 200
_SHIFT_STDDEVS = 4
_COVERAGE = 0.9
_TARGET = "median_house_value"


def read_splits(name):
    """Return the training and the test rows. Row i is a test row when i % 5 == 4."""
    if name == "adult":
        return read_table("adult-train.csv.gz"), read_table("adult-test.csv.gz")
    return split_rows(read_table(f"{name}.csv"))


def _draw_replacement(rng, column, values, original, *, is_swap):
    other_values = values[values != original].dropna()
    if is_swap:
        return other_values.iloc[rng.integers(len(other_values))]
    if column.categories:
        return rng.choice(other_values.unique())
    sign = rng.choice([-1, 1])
    if column.is_time:
        shift = (_SHIFT_STDDEVS * pd.to_datetime(values).std()).round("s")
        return str(pd.Timestamp(original) + sign * shift)
    shift = column.resolution * round(_SHIFT_STDDEVS * values.std() / column.resolution)
    # A value below the minimum is often impossible, which a rule alone would find.
    return original + (shift if original - shift < column.minimum else sign * shift)


def measure_explanations(flow, train, test, *, is_swap):
    """Replace one cell in each of 200 complete test rows.

    Args:
        flow: The model of `train`.
        train: The training rows.
        test: The test rows.
        is_swap: Use the value of another row. Otherwise a number or a date moves by 4 standard
            deviations, and a category becomes any other.

    Returns:
        How many rows have a `quantile` below 0.01, and the fraction of those whose `top_column` is
        the replaced one.
    """
    rng, columns = np.random.default_rng(0), flow.schema.modeled_columns
    records = test.dropna().sample(_TAMPERED_ROW_COUNT, random_state=0).to_dict("records")
    tampered = [columns[index] for index in rng.integers(len(columns), size=len(records))]
    for record, column in zip(records, tampered, strict=True):
        name = column.name
        record[name] = _draw_replacement(rng, column, train[name], record[name], is_swap=is_swap)
    scores = flow.score(pd.DataFrame(records), explain=True)
    is_right = scores["top_column"] == [column.name for column in tampered]
    is_flagged = scores["quantile"] < 0.01
    return is_flagged.sum(), is_right[is_flagged].mean()


def _evaluate_interval(lower, upper, truth):
    """Return the coverage, and the mean interval score (Gneiting and Raftery, 2007)."""
    lower, upper, truth = map(np.asarray, (lower, upper, truth))
    misses = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return np.mean(misses == 0), np.mean(upper - lower + 2 / (1 - _COVERAGE) * misses)


def measure_intervals(flow, train, test):
    """Return the coverage and the interval score of 90% intervals on housing, by method."""
    features = pd.concat([train, test]).drop(columns=_TARGET)
    features = features.astype({"ocean_proximity": "category"})
    bounds = [
        HistGradientBoostingRegressor(loss="quantile", quantile=quantile, random_state=0)
        .fit(features.iloc[: len(train)], train[_TARGET])
        .predict(features.iloc[len(train) :])
        for quantile in ((1 - _COVERAGE) / 2, (1 + _COVERAGE) / 2)
    ]
    ours = flow.predict(test, _TARGET, _COVERAGE)
    return {
        "`HistGradientBoostingRegressor`": _evaluate_interval(*bounds, test[_TARGET]),
        "`flow.predict`": _evaluate_interval(
            ours[f"{_TARGET}_low"], ours[f"{_TARGET}_high"], test[_TARGET]
        ),
    }


def report_monitoring():
    rows, intervals = [], {}
    for name in ("housing", "taxis", "adult"):
        train, test = read_splits(name)
        flow = nice_tf.fit(train, quiet=True)
        results = (measure_explanations(flow, train, test, is_swap=swap) for swap in (False, True))
        rows.append([name, *(f"{fraction:.1%} of {count}" for count, fraction in results)])
        if name == "housing":
            intervals = measure_intervals(flow, train, test)
    header = ["", "An unusual value", "Another row's value"]
    print_table("Flagged rows whose top column is the tampered one", header, rows)
    print_table(
        f"90% intervals of {_TARGET}",
        ["", "Coverage", "Interval score"],
        (
            [name, f"{coverage:.1%}", f"{score:,.0f}"]
            for name, (coverage, score) in intervals.items()
        ),
    )
