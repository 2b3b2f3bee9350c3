"""Using a model of a table, from Python and the command line."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nice_tf
from nice_tf.serving.saved_model_session import SavedModelSession
from tests.support import TINY_OPTIONS, build_untrained_flow, make_shop_table

NEW_ROWS = make_shop_table(2000, seed=7)


def test_sample_has_columns_kinds_and_ranges_of_file(table_run):
    rows = table_run.flow.sample(3000)
    assert list(rows) == list(NEW_ROWS)
    assert not rows.isna().any().any()
    assert rows["seed"].dtype == np.int64
    assert rows["seed"].min() == 0
    assert (rows["size"] == rows["size"].round(2)).all()
    assert set(rows["class"]) == set(NEW_ROWS["class"])
    assert set(rows["site"]) == {"north"}
    assert rows["day"].between("2024-01-01", "2024-12-31").all()
    assert rows["время"].std() == pytest.approx(3, rel=0.15)
    assert rows["unit price"].max() == 60
    assert (rows["unit price"] == 60).mean() == pytest.approx(
        (NEW_ROWS["unit price"] == 60).mean(), abs=0.03
    )
    assert rows["size"].corr(rows["unit price"]) > 0.85


def test_score_quantile_is_uniform(table_run):
    assert stats.kstest(table_run.flow.score(NEW_ROWS)["quantile"], "uniform").statistic < 0.1


def test_log_prob_matches_columns_by_name(table_run):
    shuffled = NEW_ROWS.iloc[:9, ::-1].rename(columns=str.upper).assign(extra=1)
    np.testing.assert_array_equal(
        table_run.flow.log_prob(shuffled), table_run.flow.log_prob(NEW_ROWS[:9])
    )
    assert table_run.flow.log_prob(NEW_ROWS.iloc[3].to_dict()) == pytest.approx(
        table_run.flow.log_prob(NEW_ROWS[3:4])
    )
    with pytest.raises(nice_tf.InputError, match="no column 'seed'"):
        table_run.flow.log_prob(NEW_ROWS.drop(columns="seed"))


def test_score_flags_outliers_with_finite_values(table_run, run_cli):
    rows = NEW_ROWS[:5].copy()
    rows.loc[1, "class"], rows.loc[2, "size"], rows.loc[3, "size"] = "new", 1e90, np.nan
    rows.loc[4, ["size", "seed"]] = [np.nan, 500]
    rows.to_csv("rows.csv", index=False)
    assert run_cli("score", table_run.run_directory, "rows.csv", "--out", "scores.csv")[0] == 0
    scores = pd.read_csv("scores.csv")
    assert scores["valid"].tolist() == [True, False, True, True, True]
    assert scores["estimated"].tolist() == [False, False, False, True, True]
    assert (scores["quantile"] < 0.001).tolist() == [False, True, True, False, True]
    assert np.isfinite(scores[["log_prob", "anomaly_score"]]).all(axis=None)
    assert scores["log_prob"][2] > -1e20


def test_log_prob_marginalizes_missing_value(table_run):
    grid = np.arange(0, 70, 0.02)
    for index in range(3):
        swept = NEW_ROWS.iloc[[index] * len(grid)].assign(**{"unit price": grid})
        integral = np.log(np.exp(table_run.flow.log_prob(swept).astype(float)).sum() * 0.02)
        assert table_run.flow.log_prob(swept[:1].assign(**{"unit price": np.nan}))[
            0
        ] == pytest.approx(integral, abs=0.3)


def test_score_of_row_is_independent_of_other_rows(table_run):
    rows = NEW_ROWS[:9].assign(**{"class": ["unheard of", *NEW_ROWS["class"][1:9]]})
    together = table_run.flow.score(
        pd.concat([rows, rows[-1:].assign(size=np.nan)], ignore_index=True)
    )
    assert together["estimated"].tolist() == [False] * 9 + [True]
    pd.testing.assert_frame_equal(table_run.flow.score(rows), together[:9], atol=1e-4)


def test_impute_gives_means_intervals_and_draws(table_run):
    truth = NEW_ROWS[:300].set_axis(range(500, 800))
    incomplete = truth.assign(**{"unit price": np.nan})
    filled = table_run.flow.impute(incomplete, interval=0.8)
    pd.testing.assert_frame_equal(
        filled[list(truth)].drop(columns="unit price"), truth.drop(columns="unit price")
    )
    assert np.sqrt(np.mean((filled["unit price"] - truth["unit price"]) ** 2)) < 1.5
    assert (
        0.7
        < truth["unit price"].between(filled["unit price_low"], filled["unit price_high"]).mean()
        < 0.95
    )
    drawn = table_run.flow.impute(incomplete[:4], draws=20)
    assert drawn["draw"].tolist() == list(range(1, 21)) * 4
    assert (drawn.groupby(level=0)["unit price"].nunique() > 1).sum() >= 3
    classes = table_run.flow.impute(truth.assign(**{"class": None}))["class"]
    assert np.mean((classes == "Large") == (truth["class"] == "Large")) > 0.9


def test_impute_keeps_other_cells_and_file_format(table_run, run_cli):
    Path("in.csv").write_text(
        "Title\nnote;SIZE;unit price;seed;время;class;day;site\n"
        "=A1;02,50;;3;1700000001,5;=1+1;31.01.2024;north\n"
        '" a;b";1,0e0;10,1;n/a;1700000000;;;\n',
        encoding="utf-8",
    )
    assert run_cli("impute", table_run.run_directory, "in.csv", "--out", "out.csv")[0] == 0
    before, after = (
        list(csv.reader(Path(name).read_text("utf-8").splitlines(), delimiter=";"))
        for name in ("in.csv", "out.csv")
    )
    for old, new in zip(before, after, strict=True):
        assert all(a == b or (a in ("", "n/a") and b) for a, b in zip(old, new, strict=True))
    assert float(after[2][2].replace(",", ".")) == pytest.approx(25, abs=2)
    assert "," in after[2][2]
    assert after[3][5] in ("small", "'=1+1", "<b>x</b>")
    assert after[3][6].endswith(".2024")
    assert after[3][7] == "north"
    assert (
        "replace an input"
        in run_cli("impute", table_run.run_directory, "in.csv", "--out", "./in.csv")[2]
    )


def test_sample_and_report_escape_text(table_run, run_cli):
    for name in ("s.csv", "s.parquet"):
        assert run_cli("sample", table_run.run_directory, "--count", 200, "--out", name)[0] == 0
    assert "'=1+1" in set(pd.read_csv("s.csv")["class"])
    pd.testing.assert_frame_equal(
        pd.read_parquet("s.parquet"), table_run.flow.sample(200), check_dtype=False
    )
    np.testing.assert_array_equal(
        table_run.flow.log_prob("s.csv"), table_run.flow.log_prob("s.parquet")
    )
    page = (table_run.run_directory / "report.html").read_text("utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert all(title in page for title in ("Marginals", "Pairs", "rarest rows", "Gaussian mixture"))


def test_conditional_model_keeps_and_validates_conditions():
    table = make_shop_table(200)[["size", "unit price", "class"]]
    flow = build_untrained_flow(table, condition=["class", "size"], **TINY_OPTIONS)
    rows = flow.sample(5, given={"size": 1.5, "class": "small"})
    assert rows[["size", "class"]].to_numpy().tolist() == [[1.5, "small"]] * 5
    with pytest.raises(nice_tf.InputError, match="'huge' is unknown"):
        flow.log_prob(table.assign(**{"class": "huge"}))


@pytest.mark.extended
def test_conditional_model_learns_from_conditions():
    table = make_shop_table(1500)[["size", "unit price", "class"]]
    flow = nice_tf.fit(
        table, condition=["class", "size"], max_iter=400, **TINY_OPTIONS | {"mid_dim": 32}
    )
    for size in (1.5, 2.5):
        rows = flow.sample(200, given={"size": size, "class": "small"})
        assert (rows["size"] == size).all()
        assert rows["unit price"].median() == pytest.approx(10 * size, abs=1.5)
    request = {"seed": [0], "class_": [b"small"], "size": [2.5]}
    served = SavedModelSession(flow.export()).run("sample", request)
    assert served["unit_price"] == pytest.approx(rows["unit price"][:1], abs=0.11)
    without_size = table.assign(size=np.nan)
    assert -1.5 < np.mean(flow.log_prob(without_size) - flow.log_prob(table)) / 2 < -0.3
    assert flow.impute(without_size)["size"].corr(table["size"]) > 0.9


def test_impute_keeps_dtypes():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({
        "count": pd.array(rng.poisson(4, 99), "Int64"),
        "flag": pd.array(rng.random(99) < 0.5, "boolean"),
        "kind": pd.Categorical(rng.choice([10, 20], 99)),
        "at": pd.to_datetime(1.7e9 + rng.integers(9999, size=99), unit="s", utc=True),
        "small": rng.normal(size=99).astype(np.float32),
    })  # fmt: skip
    incomplete = frame.mask(np.eye(99, 5, dtype=bool))
    filled = build_untrained_flow(incomplete, transform="affine", **TINY_OPTIONS).impute(incomplete)
    assert filled.notna().all().all()
    pd.testing.assert_frame_equal(filled[5:], frame[5:])
    assert frame["at"].min() <= filled["at"][3] <= frame["at"].max()


@pytest.mark.extended
def test_fit_matches_cauchy_density():
    train, test = stats.cauchy.rvs(size=(2, 3000), random_state=0)
    flow = nice_tf.fit(train, max_iter=100, quiet=True)
    assert flow.log_prob(test).mean() == pytest.approx(stats.cauchy.logpdf(test).mean(), abs=0.05)


@pytest.mark.extended
def test_fit_bounds_likelihood_of_repeated_values():
    table = np.random.default_rng(0).integers(2, size=(2000, 2)) * 0.5
    flow = nice_tf.fit(table, max_iter=300, **TINY_OPTIONS)
    assert flow.metrics["test"]["log_prob"] == pytest.approx(
        0, abs=0.15
    )  # Uniform on a unit square.
    assert set(flow.sample(99).ravel()) == {0, 0.5}


def test_sample_given_fixes_any_columns(table_run, run_cli):
    rows = table_run.flow.sample(200, given={"Unit Price": 45.0})
    assert (rows["unit price"] == 45).all()
    assert rows["size"].median() == pytest.approx(4.5, abs=0.2)
    assert np.mean(rows["class"] == "Large") > 0.95
    assert rows["seed"].nunique() > 4
    by_row = table_run.flow.sample(2, given=pd.DataFrame({"size": [1.0, 5.0], "seed": [0, 7]}))
    assert by_row["seed"].tolist() == [0, 7]
    assert by_row["unit price"].tolist() == pytest.approx([10, 50], abs=5)
    assert (
        run_cli("sample", table_run.run_directory, "--given", "class=Large", "--out", "s.csv")[0]
        == 0
    )
    assert np.mean(pd.read_csv("s.csv")["size"] > 2.9) > 0.9
    with pytest.raises(nice_tf.InputError, match="no column 'weight'"):
        table_run.flow.sample(given={"weight": 1})


def test_log_prob_is_constant_over_interval_of_atom(table_run):
    row = NEW_ROWS[NEW_ROWS["unit price"] == 60][:1]
    moved = row.assign(**{"unit price": 60.04, "seed": row["seed"] + 0.4})
    assert table_run.flow.log_prob(moved) == pytest.approx(table_run.flow.log_prob(row), abs=1e-4)


def test_decode_inverts_encode(table_run):
    rows = NEW_ROWS[:200].assign(**{"class": np.roll(NEW_ROWS["class"][:200], 1)})
    decoded = table_run.flow.decode(table_run.flow.encode(rows))
    assert decoded["class"].tolist() == rows["class"].tolist()
    for name in ("size", "unit price", "seed"):
        np.testing.assert_allclose(decoded[name], rows[name], atol=0.02)


def test_score_ignores_later_dates_but_not_another_century(table_run):
    days = pd.to_datetime(NEW_ROWS["day"])
    later, far = (
        table_run.flow.score(NEW_ROWS.assign(day=days + pd.Timedelta(weeks=weeks)))["quantile"]
        for weeks in (60, 5200)
    )
    np.testing.assert_allclose(later, table_run.flow.score(NEW_ROWS)["quantile"])
    assert far.max() == 0
