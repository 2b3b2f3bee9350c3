"""Transferring a table's schema, statistics and weights to new rows, without any training."""

import numpy as np
import pytest

from nice_tf.core.errors import InputError
from nice_tf.core.options import TrainOptions
from nice_tf.training.strategy_context import StrategyContext
from nice_tf.workflow.initialization import build_initial_flow
from nice_tf.workflow.run_resolution import InMemoryInputs, resolve_run
from tests.support import make_shop_table

ROWS = make_shop_table(2000, seed=3)


def resolve(base, frame, **options):
    options = TrainOptions.from_keywords({"init_from": "base", **options})
    return resolve_run(frame, options, None, None, InMemoryInputs(base=base))


def start_from(base, frame):
    return build_initial_flow(resolve(base, frame), None, StrategyContext())


def test_schema_keeps_order_and_indices_and_follows_new_ranges(table_run):
    base, frame = table_run.flow, ROWS.assign(extra=1.5, day="2025-03-01")
    frame.loc[:1500, ["class", "size"]] = ["new", 500.0]
    frame["seed"] += 100.5
    splits = resolve(base, frame[frame.columns[::-1]]).splits
    old, new = ({c.name: c for c in schema.columns} for schema in (base.schema, splits.schema))
    assert list(new) == list(old)
    assert new["class"].categories == (*old["class"].categories, "new")
    assert new["size"].maximum == 500
    assert (new["seed"].kind, new["seed"].minimum) == ("continuous", 100.5)
    assert not new["day"].is_constant
    assert "Ignored columns that the model lacks: 'extra'." in splits.notes


def test_new_category_leaves_density_of_other_rows_nearly_unchanged(table_run):
    base, frame = table_run.flow, ROWS.copy()
    frame.loc[:9, "class"] = "new"
    flow = start_from(base, frame)
    np.testing.assert_allclose(flow.log_prob(ROWS[:200]), base.log_prob(ROWS[:200]), atol=0.3)
    assert np.isfinite(flow.log_prob(frame[:200])).all()


def test_drifted_column_gets_new_map(table_run):
    base, frame = table_run.flow, ROWS.assign(время=ROWS["время"] + 1e4)
    flow = start_from(base, frame)
    expected = base.log_prob(ROWS[:200]).mean()
    assert flow.log_prob(frame[:200]).mean() == pytest.approx(expected, abs=0.2)
    assert base.log_prob(frame[:200]).mean() < expected - 10


def test_constant_column_that_starts_to_vary_is_modeled(table_run):
    base = table_run.flow
    flow = start_from(base, ROWS.assign(site=np.resize(["north", "south"], len(ROWS))))
    assert flow.schema.event_size == base.schema.event_size + 1
    old, new = (model.get_weights() for model in (base.model, flow.model))
    np.testing.assert_array_equal(new["masked.block_0.kernel_0"], old["masked.block_0.kernel_0"])
    assert np.isfinite(flow.log_prob(ROWS[:20])).all()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ROWS.drop(columns="day"), {}, "no column 'day'"),
        (ROWS, {"drop": "day"}, "needs the column 'day'"),
        (ROWS, {"kind": {"seed": "category"}}, "'seed': 'whole'"),
        (ROWS, {"condition": "class"}, "has no condition='class'"),
        (ROWS, {"coupling": 3}, "trained with coupling=4, not 3"),
        (np.zeros((9, 8, 8)), {}, "kind 'table'"),
    ],
)
def test_mismatch_with_base_run_is_rejected(table_run, data, options, message):
    with pytest.raises(InputError, match=message):
        resolve(table_run.flow, data, **options)
