"""Small tables on which a model of continuous columns alone gives a wrong result."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import nice_tf
from tests.support import TINY_OPTIONS, add_missing_values, build_untrained_flow


def fit(table, **options):
    return nice_tf.fit(table, **TINY_OPTIONS | {"mid_dim": 32, "max_iter": 400} | options)


@pytest.mark.extended
def test_model_learns_that_city_determines_country():
    cities = np.random.default_rng(0).integers(40, size=3000)
    table = (
        pd.DataFrame({"city": cities, "country": cities % 8}).astype(str).radd(["city ", "land "])
    )
    flow = fit(table)
    pairs = set(map(tuple, table.to_numpy()))
    assert np.mean([tuple(row) in pairs for row in flow.sample(2000).to_numpy()]) > 0.98
    assert np.mean(flow.impute(table.assign(country=None))["country"] == table["country"]) > 0.98
    swapped = table.assign(country=[f"land {(city + 1) % 8}" for city in cities])
    assert np.mean(flow.score(swapped)["quantile"] < 0.01) > 0.98


@pytest.mark.extended
def test_probabilities_of_categories_sum_to_one_and_ties_are_not_rare():
    table = pd.DataFrame(
        np.random.default_rng(0).random((2000, 2)) < [0.5, 0.3], columns=["a", "b"]
    )
    flow = fit(table, max_iter=100)
    combinations = pd.DataFrame(product([False, True], repeat=2), columns=["a", "b"])
    probabilities = np.exp(flow.log_prob(combinations))
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    assert probabilities == pytest.approx([0.35, 0.15, 0.35, 0.15], abs=0.03)
    assert flow.score(table)["quantile"].min() > 0.1
    assert flow.score(combinations[1:2])["quantile"][1] > 0.1


@pytest.fixture(scope="module")
def debts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({
        "debt": np.where(rng.random(3000) < 0.6, 0, rng.lognormal(8, 1, 3000).round(2)),
        "children": rng.poisson(1.2, 3000),
        "error_count": 0,
        "income": rng.normal(size=3000).round(3),
        "rating": rng.integers(1, 6, 3000),
        "shop": [f"shop {index}" for index in np.minimum(rng.zipf(1.6, 3000), 400)],
        "region": rng.choice(["north", "south"], 3000),
    })  # fmt: skip
    return table, fit(table)


@pytest.mark.parametrize(
    "change",
    [{"debt": -500}, {"children": 1.5}, {"error_count": 10**6}, {"rating": 6}, {"region": "east"}],
    ids=str,
)
@pytest.mark.extended
def test_score_ranks_impossible_value_as_rare(debts, change):
    table, flow = debts
    assert flow.score(table[:50].assign(**change))["quantile"].max() < 0.01


@pytest.mark.extended
def test_score_ranks_unseen_category_by_rate_of_new_categories(debts):
    table, flow = debts
    scores = flow.score(table[:200].assign(shop="a new shop"))
    assert not scores["valid"].any()
    assert np.mean(scores["quantile"] < 0.01) < 0.1


@pytest.mark.extended
def test_frequent_value_has_its_probability_and_does_not_decide_rank(debts):
    table, flow = debts
    assert np.mean(flow.sample(4000)["debt"] == 0) == pytest.approx(0.6, abs=0.03)
    rows = table.iloc[[0, 0]].assign(debt=[0, 2500.0], income=[4.0, 0.0])
    on_floor, typical = flow.score(rows)["anomaly_score"]
    assert on_floor > typical + 1


@pytest.mark.extended
def test_skewed_condition_keeps_its_effect():
    rng = np.random.default_rng(0)
    theta = rng.normal(0, 3, 3000)
    table = pd.DataFrame({"count": rng.poisson(np.exp(theta)), "theta": theta.round(4)})
    flow = fit(table, condition="count", max_iter=800)
    for count, mean, stddev in ((0, -2.6, 2.1), (10, 2.2, 0.33), (100, 4.6, 0.1)):
        drawn = flow.sample(1000, given={"count": count})["theta"]
        assert drawn.mean() == pytest.approx(mean, abs=0.3)
        assert drawn.std() == pytest.approx(stddev, rel=0.25, abs=0.1)


@pytest.mark.extended
def test_fit_learns_correlation_with_half_of_cells_missing():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 1)) + 0.2 * rng.normal(size=(3000, 4))).round(3)
    correlations = np.corrcoef(fit(add_missing_values(table, 0.5)).sample(2000).T)
    assert correlations.min() > 0.85


@pytest.mark.parametrize("transform", ["additive", "spline"])
def test_density_with_atoms_integrates_to_one(transform):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    table = np.stack([np.maximum(x, 0).round(2), x + rng.normal(size=1000)], 1)
    flow = build_untrained_flow(table, 0.05, transform=transform, **TINY_OPTIONS)
    first, second = np.arange(-300, 900) * 0.01, np.arange(-15, 15, 0.25)
    grid = np.stack(np.meshgrid(first, second), -1).reshape(-1, 2)
    assert np.exp(flow.log_prob(grid)).sum() * 0.0025 == pytest.approx(1, abs=0.01)
