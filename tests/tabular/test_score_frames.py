import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nice_tf import InputError
from tests.support import make_shop_table

IDS = ["007", "1.50", "+44 20", 'a,"b"', "", "NA"]


def make_rows():
    rows = make_shop_table(6, seed=5).astype({"seed": float})
    rows.loc[0, ["size", "unit price", "class", "seed"]] = [2.5, 25.0, "small", 40]
    rows.loc[1, ["size", "unit price", "class"]] = [4.5, 45.0, "=new"]
    rows.loc[2, "site"] = "south"
    rows.loc[3] = np.nan
    return rows.assign(id=IDS)


def test_score_explain_names_column_and_values(table_run):
    rows = make_rows().set_axis(list("abcdef"))
    scores = table_run.flow.score(rows, explain=True)
    replaced, *others = scores.loc[:"d", "top_column":].to_numpy().tolist()
    assert replaced == ["seed", "40.0", "3"]
    assert others == [["class", "=new", "Large"], ["site", "south", "north"], ["", "", ""]]
    pd.testing.assert_frame_equal(scores.iloc[:, :-3], table_run.flow.score(rows))


def test_score_command_keeps_cells_as_written_and_escapes_other_text(table_run, run_cli):
    make_rows().to_csv("rows.csv", index=False)
    arguments = ["score", table_run.run_directory, "rows.csv", "--explain", "--keep", "ID", "size"]
    for filename in ("scores.csv", "scores.parquet"):
        assert run_cli(*arguments, "--out", filename)[0] == 0
    records = list(csv.DictReader(Path("scores.csv").read_text("utf-8").splitlines()))
    assert list(records[0])[:3] == ["id", "size", "log_prob"]
    assert [record["id"] for record in records] == IDS
    assert records[1]["observed_value"] == "'=new"
    stored = pd.read_parquet("scores.parquet")
    assert stored["id"].tolist() == IDS
    np.testing.assert_allclose(
        [float(record["quantile"]) for record in records], stored["quantile"]
    )


@pytest.mark.parametrize(
    ("keep", "expected_message"),
    [("absent", "no column 'absent'"), ("valid", "keep='valid' has the name of an output")],
)
def test_score_rejects_invalid_keep(table_run, keep, expected_message):
    with pytest.raises(InputError, match=expected_message):
        table_run.flow.score(make_rows().assign(valid=1), keep=keep)


def test_report_explains_rarest_rows(table_run):
    page = (table_run.run_directory / "report.html").read_text("utf-8")
    assert ">top_column<" in page
    assert ">expected_value<" in page
