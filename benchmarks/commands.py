"""Whole commands: startup on small inputs, and time and memory as the data grows."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import (
    format_seconds,
    measure_median_seconds,
    print_table,
    run_command,
    run_isolated,
)


def _iter_command_rows(directory):
    for line in ("--help", "train --lr x"):
        command = [sys.executable, "-m", "nice_tf", *line.split()]
        seconds = measure_median_seconds(partial(subprocess.run, command, capture_output=True), 0.5)
        yield f"`{line}`", format_seconds(seconds)
    for line in (
        "train",
        "evaluate runs/digits",
        "sample runs/digits --out x.npy",
        "score runs/digits x.npy --out scores.csv",
        "inpaint runs/digits x.npy --mask top --out y.npy",
        "report runs/digits",
        "export runs/digits",
    ):
        yield f"`{line}`", format_seconds(run_command(directory, *line.split())[0])


def report_commands():
    with tempfile.TemporaryDirectory() as directory:
        rows = _iter_command_rows(directory)
        print_table("Commands on the built-in digits", ["Command", "Time"], rows)


def write_sorted_images(path, row_count):
    """Write sparse images, from dark to bright."""
    rng = np.random.default_rng(0)
    images = np.lib.format.open_memmap(path, "w+", np.uint8, (row_count, 28, 28))
    for index, chunk in enumerate(np.array_split(images, 200)):
        pixels = rng.integers(0, 56 + index, chunk.shape, np.uint8)
        chunk[:] = pixels * (rng.integers(0, 5, chunk.shape, np.uint8) == 0)
    images.flush()


def write_sorted_table(path, row_count, column_count):
    values = np.random.default_rng(0).normal(size=(row_count, column_count)).cumsum(1).round(3)
    frame = pd.DataFrame(values).add_prefix("x")
    frame.sort_values("x0").to_parquet(path, row_group_size=100_000, index=False)


def _iter_scale_rows(directory):
    for suffix, writer, *shapes in (
        (".npy", "commands.write_sorted_images", (100_000,), (1_000_000,)),
        (".parquet", "commands.write_sorted_table", (300_000, 10), (3_000_000, 10)),
        (".parquet", "commands.write_sorted_table", (100_000, 10), (100_000, 100)),
        (".parquet", "commands.write_sorted_table", (20_000, 100), (20_000, 1000)),
    ):
        cells = {}
        labels = [" x ".join(f"{size:,}" for size in shape) for shape in shapes]
        for shape in shapes:
            data, run = f"data{suffix}", f"run{'x'.join(map(str, shape))}"
            # A child's peak memory starts from this process's, so another one writes the data.
            run_isolated(writer, f"{directory}/{data}", *shape)
            for name, line in {
                "train, 200 steps": f"train --dataset {data} --out {run} --max_iter 200 --force",
                "score": f"score {run} {data} --out scores.csv",
                "sample": f"sample {run} --count {shape[0]} --out samples{suffix}",
            }.items():
                seconds, peak_bytes = run_command(directory, *line.split())
                cells.setdefault(name, []).append(f"{seconds:.0f} s, {peak_bytes / 1e9:.2f} GB")
        for name, results in cells.items():
            yield f"`{suffix}`, {' to '.join(labels)}", name, *results


def report_scale():
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            "Ten times the rows or the columns: whole command, and peak memory",
            ["Sorted data", "Command", "This size", "Ten times"],
            _iter_scale_rows(directory),
        )
