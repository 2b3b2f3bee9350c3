"""The time and memory of tables, beside the earlier checkout in NICE_TF_BASELINE."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    OWN_ENVIRONMENT,
    format_seconds,
    get_baseline_environment,
    measure_in_turns,
    print_table,
)
from benchmarks.tables import read_table

_FIT_SCRIPT = """
import json, resource, sys, time
import nice_tf
fit, start = nice_tf.fit, time.perf_counter()
flow = fit(sys.argv[1], quiet=True, **json.loads(sys.argv[2]))
seconds = time.perf_counter() - start
if sys.argv[3]:
    flow.export(sys.argv[3])
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))
"""


def _measure_fit(environment, path, export_directory="", **options):
    """Return the seconds of `fit` in a new process, and that process's peak bytes."""
    command = [environment.python, "-c", _FIT_SCRIPT, path, json.dumps(options), export_directory]
    output = subprocess.run(
        command, cwd=environment.root, check=True, stdout=subprocess.PIPE
    ).stdout
    return json.loads(output)


def make_signature_calls(version_directories, x):
    from benchmarks.ours import tf

    is_hidden = np.random.default_rng(0).random(x.shape) < 0.2
    is_hidden[:, 0] = True
    requests = {"score": x[:1], "impute": np.where(is_hidden, np.nan, x)}
    models = [tf.saved_model.load(directory) for directory in version_directories]
    return {
        (name, index): (
            partial(lambda m, n, x: m.signatures[n](x=x), model, name, tf.constant(rows)),
            1,
        )
        for name, rows in requests.items()
        for index, model in enumerate(models)
    }


def _format_row(name, baseline, current):
    return name, format_seconds(baseline), format_seconds(current), f"{baseline / current:.2f}"


def _iter_rows(directory):
    environments = (get_baseline_environment(), OWN_ENVIRONMENT)
    magic = read_table("magic.csv").iloc[:, :10].sample(frac=1, random_state=0)
    tables = {
        "100 rows of MAGIC": magic[:100],
        "100 rows of Titanic": read_table("titanic.csv")[:100],
        "Adult": read_table("adult-train.csv.gz"),
    }
    for name, table in tables.items():
        table.to_csv(path := directory / "table.csv", index=False)
        yield _format_row(f"`fit`, {name}", *(_measure_fit(e, path)[0] for e in environments))

    np.save(path := directory / "magic.npy", magic.to_numpy())
    exports = [directory / name for name in ("baseline", "current")]
    for environment, export in zip(environments, exports, strict=True):
        _measure_fit(environment, path, export, max_iter=500)  # Fewer steps train no regressor.
    target = (OWN_ENVIRONMENT, "table_baseline.make_signature_calls")
    versions = [export / "1" for export in exports]
    (seconds,) = measure_in_turns([target], versions, magic.to_numpy()[:2048], round_count=2)
    yield _format_row(
        "`score` signature, 1 row of 10 columns", seconds["score", 0], seconds["score", 1]
    )
    yield _format_row(
        "`impute` signature, 2,048 such rows", seconds["impute", 0], seconds["impute", 1]
    )

    np.save(path := directory / "wide.npy", np.random.default_rng(0).normal(size=(2000, 1000)))
    peak_bytes = _measure_fit(OWN_ENVIRONMENT, path, directory / "wide")[1]
    yield "Peak memory to fit and export 2,000 x 1,000", "", f"{peak_bytes / 1e9:.2f} GB", ""


def report_table_baseline():
    with tempfile.TemporaryDirectory() as directory:
        header = ["", "Baseline", "Current", "Speedup"]
        print_table("Tables beside the baseline", header, _iter_rows(Path(directory)))
