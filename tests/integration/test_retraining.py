"""`train --init_from` and `--no_export`, from the command line."""

import shutil
from pathlib import Path

import pytest

import nice_tf
from tests.support import ROOT, make_shop_table, read_files


@pytest.mark.extended
@pytest.mark.usefixtures("skip_reports")
def test_retraining_compares_models_publishes_nothing_and_resumes(table_run, run_cli):
    shutil.copytree(table_run.run_directory, "runs/shop")
    base_files, frame = read_files("runs/shop"), make_shop_table(1000, seed=7)
    frame["unit price"] += 15
    frame.loc[:99, "class"] = "new"
    frame.to_csv("next.csv", index=False)
    flags = ["--init_from", "runs/shop", "--no_export", "--resume", "--max_iter", 50]
    exit_code, output, message = run_cli("train", "--dataset", "next.csv", *flags)
    assert exit_code == 0, message
    assert "nice-tf export runs/shop-2" in output
    assert "better by" in output + message
    assert not Path("export").exists()
    assert read_files("runs/shop") == base_files

    flow = nice_tf.load("runs/shop-2")
    comparison, validation = flow.metrics["comparison"], flow.read_training_data().validation
    assert comparison["unscored_rows"] == sum(validation.x[:, 4] == 4) > 0
    assert comparison["gain"] > 1
    assert comparison["old_flagged_fraction"] > 0.5
    scores = flow.score(frame)
    assert scores["valid"].all()
    assert (scores["quantile"] < 0.01).mean() < 0.04

    shutil.rmtree("runs/shop")
    resumed = nice_tf.fit(out="runs/shop-2", resume=True, max_iter=50, quiet=True)
    assert resumed.metrics["validation"] == pytest.approx(flow.metrics["validation"])


@pytest.mark.parametrize(
    ("run", "message"),
    [("absent", "not a run directory"), (ROOT / "tests/formats/5/table", "format 5 or earlier")],
)
def test_unusable_base_run_is_rejected(run_cli, run, message):
    exit_code, _, actual = run_cli("train", "--init_from", run)
    assert exit_code == 2
    assert "--init_from" in actual
    assert message in actual
    assert not Path("runs").exists()
