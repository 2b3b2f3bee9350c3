"""A training that starts from an earlier model, beside one from scratch."""

import pandas as pd

import nice_tf
from benchmarks.harness import get_data_directory, print_table

_PERIODS = ((1, 14), (15, 31))
"""The first and last day of March 2019 for the first model, and for its retraining."""


def read_taxi_periods(periods=_PERIODS):
    """Return the training rows of each period. Every fifth row is a test row, and is left out."""
    frame = pd.read_csv(get_data_directory() / "tables/taxis.csv")
    frame = frame[frame.index % 5 != 4]
    days = (pd.to_datetime(frame["pickup"]) - pd.Timestamp("2019-02-28")).dt.days
    return [frame[days.between(*period)] for period in periods]


def report_retraining():
    earlier, later = read_taxi_periods()
    base, scratch = (nice_tf.fit(rows, quiet=True) for rows in (earlier, later))
    budget = scratch.metrics["steps"] // 5
    flows = {
        "From scratch": scratch,
        "`init_from`": nice_tf.fit(later, init_from=base, quiet=True),
        f"`init_from`, `max_iter={budget}`": nice_tf.fit(
            later, init_from=base, max_iter=budget, quiet=True
        ),
    }
    rows = (
        (name, flow.metrics["steps"], f"{flow.metrics['validation']['log_prob']:.2f}")
        for name, flow in flows.items()
    )
    title = f"Taxis: {len(later):,} later trips, after {len(earlier):,}"
    print_table(title, ["Training", "Steps", "Validation nats of the kept weights"], rows)
