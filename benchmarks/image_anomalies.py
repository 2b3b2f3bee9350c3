"""Whether a model of one image set flags another, and blank and noise images."""

import itertools

import numpy as np
from sklearn.metrics import roc_auc_score

import nice_tf
from benchmarks.harness import get_data_directory, measure_median_seconds, print_table
from benchmarks.images import read_mnist

_TRAINING_IMAGE_COUNT = 3500
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def read_image_sets():
    """Return the training and the test images of MNIST, and of CIFAR-10 in gray at 28 x 28."""
    with np.load(get_data_directory() / "cifar10-4000.npz") as archive:
        cifar = [
            np.rint(archive[key][:, 2:30, 2:30] @ _LUMA_WEIGHTS).astype(np.uint8)[..., None]
            for key in ("x_train", "x_test")
        ]
    mnist = read_mnist("train")[0][:_TRAINING_IMAGE_COUNT], read_mnist("t10k")[0][:2000]
    return {"MNIST": mnist, "gray CIFAR-10": cifar}


def make_degenerate_images(shape):
    """Return black, gray and white images, and uniform, Gaussian and binary noise."""
    rng, size = np.random.default_rng(0), (20, *shape)
    blank = [np.full((1, *shape), value) for value in (0, 128, 255)]
    gaussian = np.clip(np.rint(rng.normal(128, 40, size)), 0, 255)
    return np.concatenate(
        [*blank, rng.integers(0, 256, size), gaussian, rng.choice([0, 255], size)]
    )


def _measure_pair(image_sets, preset, name, foreign_name, max_iter):
    (train, normal), foreign = image_sets[name], image_sets[foreign_name][1]
    flow = nice_tf.fit(train, preset=preset, max_iter=max_iter, test_share=0.0, quiet=True)
    scores = flow.score(np.concatenate([normal, foreign]))
    is_foreign, is_flagged = np.arange(len(scores)) >= len(normal), scores["quantile"] < 0.01
    score_seconds, log_prob_seconds = (
        measure_median_seconds(lambda method=method: method(normal[:256]), 1, warmup_count=1)
        for method in (flow.score, flow.log_prob)
    )
    return (
        f"`{preset}`",
        name,
        f"{roc_auc_score(is_foreign, scores['anomaly_score']):.3f}",
        f"{roc_auc_score(is_foreign, -scores['log_prob']):.3f}",
        f"{is_flagged[is_foreign].mean():.1%}",
        f"{is_flagged[~is_foreign].mean():.1%} of {len(normal):,}",
        f"{flow.score(make_degenerate_images(train.shape[1:]))['quantile'].max():.3f}",
        f"{score_seconds / log_prob_seconds:.2f}",
    )


def report_foreign_images(max_iter=300):
    image_sets = read_image_sets()
    header = ["Preset", "Trained on", "AUC", "AUC of `log_prob`", "Foreign flagged"]
    header += [
        "Normal flagged",
        "Highest blank or noise `quantile`",
        "Time of `score` / `log_prob`",
    ]
    rows = (
        _measure_pair(image_sets, preset, *names, max_iter)
        for preset in ("fast", "best")
        for names in itertools.permutations(image_sets)
    )
    print_table(
        f"Foreign images, after {max_iter} steps on {_TRAINING_IMAGE_COUNT:,}", header, rows
    )
