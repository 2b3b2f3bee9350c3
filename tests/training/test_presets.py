import numpy as np
import pytest

from benchmarks.ours import build_training
from nice_tf.core.options import TrainOptions
from nice_tf.modality import MODALITIES, read_training_data
from nice_tf.training.config import DeviceCapabilities
from tests.support import DIGITS, TINY_OPTIONS, make_shop_table


@pytest.mark.parametrize(
    ("data", "keywords", "has_fast_bfloat16", "expected"),
    [
        (DIGITS, {}, True, "float32"),
        (DIGITS, {"mid_dim": 1024}, True, "bfloat16"),
        (DIGITS, {"preset": "best"}, True, "float32"),
        (DIGITS, {"preset": "best", "transform": "affine"}, True, "bfloat16"),
        (DIGITS, {"preset": "classic"}, True, "bfloat16"),
        (DIGITS, {"preset": "classic", "precision": "float32"}, True, "float32"),
        (DIGITS, {"preset": "classic"}, False, "float32"),
        (DIGITS.astype(np.uint16) * 4000, {"preset": "classic"}, True, "float32"),
        (make_shop_table(100), {"mid_dim": 2000}, True, "float32"),
    ],
)
def test_choose_training_config_selects_precision(data, keywords, has_fast_bfloat16, expected):
    options = TrainOptions(**keywords)
    splits = read_training_data(data, options)
    modality = MODALITIES[splits.schema.kind]
    architecture = modality.choose_architecture(splits, options)
    device = DeviceCapabilities(has_gpu=False, has_fast_bfloat16=has_fast_bfloat16)
    config = modality.choose_training_config(splits, architecture, options, device)
    assert config.precision == expected


def test_block_of_wide_table_stays_under_64_mib():
    table = np.random.default_rng(0).normal(size=(60, 200))
    training = build_training(table, TINY_OPTIONS | {"batch_size": 2048}, has_gpu=True)
    block, *_ = training.make_step_arguments()
    assert 2**25 < sum(tensor.numpy().nbytes for tensor in block) <= 2**26


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [({}, True), ({"max_iter": 300}, False), ({"max_iter": 300, "preset": "classic"}, True)],
)
def test_choose_training_config_compiles_all_but_short_runs(keywords, expected):
    options, modality = TrainOptions(**keywords), MODALITIES["images"]
    splits = read_training_data(DIGITS, options)
    architecture = modality.choose_architecture(splits, options)
    device = DeviceCapabilities(has_gpu=False, has_fast_bfloat16=False)
    assert (
        modality.choose_training_config(splits, architecture, options, device).use_xla == expected
    )


def test_default_length_grows_with_foreground():
    def choose_step_count(foreground_fraction):
        rng, modality = np.random.default_rng(0), MODALITIES["images"]
        shape = (14_000, 16, 16)  # Enough that no limit on the epochs applies.
        images = rng.integers(1, 255, shape) * (rng.random(shape) < foreground_fraction)
        splits, options = read_training_data(images, TrainOptions()), TrainOptions()
        architecture = modality.choose_architecture(splits, options)
        device = DeviceCapabilities(has_gpu=False, has_fast_bfloat16=False)
        return modality.choose_training_config(splits, architecture, options, device).max_steps

    assert choose_step_count(0.6) == 4 * choose_step_count(0.1)
