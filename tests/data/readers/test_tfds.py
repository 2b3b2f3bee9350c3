import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from nice_tf import InputError
from tests.data.samples import PIXELS, read_splits, write_idx_directory
from tests.support import NICE_TF_COMMAND


def test_open_tfds_reads_prepared_data():
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    pixels = np.random.default_rng(0).integers(0, 256, (30, 28, 28), dtype=np.uint8)
    write_idx_directory("manual", pixels)
    builder = tfds.builder("mnist", data_dir="tfds", try_gcs=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tensorflow_datasets.image_classification.mnist._TRAIN_EXAMPLES", 20)
        patch.setattr("tensorflow_datasets.image_classification.mnist._TEST_EXAMPLES", 10)
        for url in builder.url_infos:
            info = tfds.download.checksums.compute_url_info(Path("manual", url.rpartition("/")[2]))
            patch.setitem(builder.url_infos, url, info)
        config = tfds.download.DownloadConfig(manual_dir="manual", try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
    splits = read_splits("mnist", data_dir="tfds", condition="label")
    assert splits.schema.shape == (28, 28, 1)
    test_images = sorted(image.tobytes() for image in splits.test.load().x)
    assert test_images == sorted(image.tobytes() for image in pixels[20:])
    assert splits.schema.conditions[0].categories == (0, 1, 2)


@pytest.mark.extended
def test_open_tfds_suggests_alternatives_without_network(monkeypatch):
    with socket.socket() as proxy:  # Bound but not listening, so it refuses every connection.
        proxy.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        result = subprocess.run(
            [*NICE_TF_COMMAND, "train", "--dataset", "mnist", "--data_dir", "tfds"],
            capture_output=True,
            text=True,
            timeout=90,
        )
    assert result.returncode == 2
    cause, remedy = result.stderr.splitlines()
    assert "Cannot download mnist" in cause
    assert "directory of IDX files" in remedy
    assert "--data_dir" in remedy


@pytest.fixture
def prepare_dataset(request):
    """Register and prepare a data set of `examples` by split, and return its name."""
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True

    def prepare(features, examples, file_format="tfrecord"):
        class Builder(tfds.core.GeneratorBasedBuilder):
            name = re.sub(r"\W", "_", request.node.name)
            VERSION = "1.0.0"

            def _info(self):
                feature_dict = tfds.features.FeaturesDict(features(tfds.features))
                return tfds.core.DatasetInfo(builder=self, features=feature_dict)

            def _split_generators(self, _):
                return {split: self._generate_examples(split) for split in examples}

            def _generate_examples(self, split):
                yield from enumerate(examples[split])

        Builder(data_dir="tfds", file_format=file_format).download_and_prepare()
        return Builder.name

    return prepare


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_open_tfds_uses_validation_and_test_splits(prepare_dataset, file_format):
    images = [{"image": image[..., None]} for image in PIXELS]
    examples = {"train": images[:20], "validation": images[20:27], "test": images[27:]}
    name = prepare_dataset(
        lambda f: {"image": f.Image(shape=(None, None, 1))}, examples, file_format
    )
    splits = read_splits(name, data_dir="tfds")
    assert (len(splits.train), len(splits.validation.x), len(splits.test)) == (20, 7, 3)
    assert {image.tobytes() for image in splits.validation.x} == set(map(bytes, PIXELS[20:27]))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_open_tfds_reads_table(prepare_dataset, file_format):
    def make_features(features):
        return {
            "size": features.Tensor(shape=(2,), dtype=np.float32),
            "nested": {"city": features.Text()},
            "label": features.ClassLabel(names=["small", "large"]),
        }

    rows = [
        {"size": [index / 2, 1.5], "nested": {"city": "Zürich"}, "label": index % 2}
        for index in range(30)
    ]
    name = prepare_dataset(
        make_features, {"train": rows[:24], "validation": rows[24:]}, file_format
    )
    splits = read_splits(name, data_dir="tfds")
    assert {column.name: set(column.categories) for column in splits.schema.columns} == {
        "size_1": set(),
        "size_2": set(),
        "nested/city": {"Zürich"},
        "label": {"small", "large"},
    }
    assert len(splits.test) == 6


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("downsampled_imagenet", "download started"),
        ("iris", "download started"),
        ("beans", "the limit is 49,152 values"),
        ("cats_vs_dogs", "no images of one fixed size"),
        ("speech_commands", "is not a table"),
    ],
)
def test_open_tfds_downloads_only_usable_data_set(monkeypatch, name, message):
    def fail_download(*_):
        raise InputError("download started")

    monkeypatch.setattr("nice_tf.data.readers.tfds._download_dataset", fail_download)
    with pytest.raises(InputError, match=message):
        read_splits(name, data_dir="tfds")
