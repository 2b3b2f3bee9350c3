import numpy as np
import pytest

import nice_tf
from nice_tf.tabular.anomaly_rules import IMPOSSIBLE_VALUE_SCORE
from tests.support import ROOT, make_shop_table

ROWS = make_shop_table(60, seed=5).set_axis(range(100, 160))


def test_explain_returns_modeled_columns_under_input_index(table_run):
    cell_scores = table_run.flow.explain(ROWS)
    assert list(cell_scores.columns) == list(ROWS.columns.drop("site"))
    assert cell_scores.index.equals(ROWS.index)
    assert 0 < cell_scores.min(axis=None) < cell_scores.median(axis=None) < 1
    np.testing.assert_allclose(table_run.flow.explain(ROWS[3:4]), cell_scores[3:4], atol=1e-3)


@pytest.mark.parametrize(("name", "value"), [("seed", 40), ("время", 1.7e9 + 40)])
def test_explain_ranks_replaced_cell_highest(table_run, name, value):
    assert set(table_run.flow.explain(ROWS.assign(**{name: value})).idxmax(axis=1)) == {name}


def test_explain_finds_common_category_that_contradicts_row(table_run):
    rows = ROWS[ROWS["size"] < 2].assign(**{"class": "Large"})
    assert set(table_run.flow.explain(rows).idxmax(axis=1)) == {"class"}


def test_explain_is_finite_for_missing_impossible_and_unseen_values(table_run):
    rows = ROWS[:2].assign(**{"size": [np.nan, 1e90], "seed": [-1, 2], "class": ["small", "new"]})
    missing, unseen = table_run.flow.explain(rows).to_dict("records")
    assert np.isfinite([*missing.values(), *unseen.values()]).all()
    assert missing["size"] == 0
    assert missing["seed"] >= IMPOSSIBLE_VALUE_SCORE
    assert unseen["class"] >= IMPOSSIBLE_VALUE_SCORE > unseen["size"]


def test_explain_of_legacy_model_raises_input_error():
    flow = nice_tf.load(ROOT / "tests/formats/5/table")
    rows = dict.fromkeys(flow.schema.names, np.nan)
    with pytest.raises(nice_tf.InputError, match="earlier release"):
        flow.explain(rows)
