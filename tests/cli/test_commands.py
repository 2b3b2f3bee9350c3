import os
from pathlib import Path

import numpy as np
import pytest

from tests.support import DIGITS


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("train --batch-size 0", "--batch_size must be an integer from 1 to 65,536; got 0"),
        ("train --lr x", "--lr must be a number"),
        ("train --preset clasic", "you meant 'classic'"),
        ("train --max_seconds nan", "must be a number"),
        ("train --mid_dim 16384 --hidden 32", "weights; the limit"),
        ("train --batch_size 65536 --mid_dim 8000 --coupling 2", "activations; the limit"),
        ("train --image_size 99999", "--image_size"),
        ("train --name ../x", "not a valid model name"),
        ("train --dataset missing.csv", "no file or directory"),
        ("train --dataset no_such_set", "neither a file"),
        ("train --dataset empty.npy", "not a valid numeric NumPy file"),
        ("train --dataset empty.parquet", "not a valid Parquet file"),
        ("train --dataset empty.xlsx", "not a valid .xlsx workbook"),
        ("train --dataset empty.xls", "Cannot read"),
        ("train --encoding base64", "--encoding must name a text encoding"),
        ("train --drop a", "Images have no columns"),
        ("train --out .", "already holds other files"),
        ("evaluate nowhere", "no run directory"),
        ("evaluate .", "not a run directory"),
        ("evaluate RUN --dataset empty.npy", "not a valid numeric NumPy file"),
        ("sample RUN --count 99999999999 --out a.npy", "from 1 to"),
        ("sample RUN --count 5000 --out a.png", "holds up to"),
        ("sample RUN --out a.csv", ".png or .npy"),
        ("sample RUN --given label --out a.png", "NAME=VALUE"),
        ("sample RUN --given label=1 --out a.png", "no condition"),
        ("sample RUN --out empty.npy/a.png", "empty.npy"),
        ("score RUN empty.npy --out a.csv", "not a valid numeric NumPy file"),
        ("inpaint RUN x.npy --mask absent --out a.npy", "--mask must be a mask file"),
        ("inpaint RUN x.npy --mask top --out x.npy", "replace an input"),
        ("impute RUN x.npy --out a.csv", "use inpaint"),
        ("report RUN --dataset x.npy", "is not the data"),
        ("export RUN --name ../x", "not a valid model name"),
        ("serve", "holds no export"),
    ],
)
def test_invalid_input_exits_with_code_2_and_writes_nothing(
    request, run_cli, command, expected_message
):
    arguments = command.split()
    if "RUN" in arguments:
        arguments[arguments.index("RUN")] = request.getfixturevalue("image_run").run_directory
    for filename in ("empty.npy", "empty.parquet", "empty.xlsx", "empty.xls"):
        Path(filename).touch()
    np.save("x.npy", DIGITS[:2])
    initial_filenames = sorted(os.listdir())
    exit_code, _, stderr = run_cli(*arguments)
    assert exit_code == 2
    assert expected_message in stderr
    assert len(stderr.splitlines()) <= 2
    assert sorted(os.listdir()) == initial_filenames
