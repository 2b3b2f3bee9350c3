"""Write the sample files of a new format: `python -m tests.formats.generate tests/formats/N`.

Never rewrite the files of a released format.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import nice_tf
from tests.images.samples import make_photographs
from tests.support import (
    DIGITS,
    ENLARGED_DIGITS,
    TINY_OPTIONS,
    add_missing_values,
    make_shop_table,
    make_square_wave_table,
)

TABLE = add_missing_values(make_shop_table(300))
_DEFAULT_SIZES = dict.fromkeys(("coupling", "hidden", "mid_dim"))
_TRAININGS = {
    "images": ("digits", {"condition": "label"}),
    "best": (DIGITS, {"preset": "best", "mid_dim": 2}),
    "pyramid": (DIGITS, {"preset": "best", "mid_dim": 2, "coupling": None}),
    "wavefront": (make_photographs(300, 5), {"preset": "best", "mid_dim": 2, "coupling": None}),
    "local": (ENLARGED_DIGITS, _DEFAULT_SIZES),
    "whitened": (make_photographs(500, 16)[..., :1], _DEFAULT_SIZES),
    "table": (TABLE, {}),
}
_ROWS_TO_SCORE = {
    "images": (DIGITS[:3], np.arange(3)),
    "best": DIGITS[:3],
    "pyramid": DIGITS[:3],
    "wavefront": make_photographs(3, 5),
    "local": ENLARGED_DIGITS[:3],
    "whitened": make_photographs(3, 16)[..., :1],
    "table": add_missing_values(make_shop_table(3, seed=5), 0.15),
}


def _compute_imputations(flow, name):
    rows, statistics = make_square_wave_table(3, seed=5).assign(y=np.nan), flow.model.statistics
    values = flow.impute(rows)["y"].tolist()
    if name != "imputation":  # The values must depend on the parts that this sample run is for.
        assert statistics["regressor_weights"].min() > 0.3
    if "shrinkage_weights" in statistics:
        assert statistics["shrinkage_weights"][1] > 0.5
    if name == "imputation" or "shrinkage_weights" in statistics:
        values += flow.impute(rows.assign(b=np.nan))["b"].tolist()
    return values


def compute_outputs(run_directory):
    """Return the numbers that `expected.json` holds under the name of `run_directory`."""
    flow, name = nice_tf.load(run_directory), run_directory.name
    if name not in _ROWS_TO_SCORE:
        return _compute_imputations(flow, name)
    sample = flow.sample(2, 3, given={"label": 1} if name == "images" else None)
    scores = flow.score(_ROWS_TO_SCORE[name])
    sampled_values = np.ravel(sample["size"] if name == "table" else sample[:, 4])
    return np.concatenate([scores["log_prob"], scores["quantile"], sampled_values]).tolist()


def write_samples(directory):
    directory.mkdir()
    for name, (data, options) in _TRAININGS.items():
        with tempfile.TemporaryDirectory() as run_directory:
            flow = nice_tf.fit(data, out=run_directory, **TINY_OPTIONS | {"max_iter": 50} | options)
            flow.save(directory / name)
            if name == "images":
                shutil.copytree(f"{run_directory}/checkpoints", directory / "images/checkpoints")
    nice_tf.export(directory / "images", directory / "served")
    distribution = nice_tf.load(directory / "images").distribution
    nice_tf.keras.DensityModel(distribution).save(directory / "images.keras")
    expected = {name: compute_outputs(directory / name) for name in _TRAININGS}
    (directory / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
