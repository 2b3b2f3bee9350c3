"""The paper's data sets with each preset: likelihood, time, and the quality of MNIST samples."""

import functools
import tempfile

import numpy as np
from scipy import linalg
from sklearn.neural_network import MLPClassifier

import nice_tf
from benchmarks.harness import (
    format_seconds,
    get_data_directory,
    measure_median_seconds,
    print_table,
    run_command,
    run_isolated,
)
from benchmarks.images import measure_classic_seconds, read_mnist

_RUNS = (
    ("mnist", "--preset fast"),
    ("cifar10.npz", "--preset fast"),
    ("svhn.npz", "--preset fast"),
    ("mnist", "--preset best"),
    ("cifar10.npz", "--preset best"),
)
_SAMPLE_COUNT = 5000


@functools.cache
def _fit_classifier():
    x, labels = read_mnist("train")
    classifier = MLPClassifier((256, 64), early_stopping=True, n_iter_no_change=2, random_state=0)
    return classifier.fit(x.reshape(len(x), -1) / np.float32(255), labels)


def _compute_feature_moments(images):
    classifier, features = _fit_classifier(), images.reshape(len(images), -1) / 255
    for kernel, bias in zip(classifier.coefs_[:-1], classifier.intercepts_[:-1], strict=True):
        features = np.maximum(features @ kernel + bias, 0)
    return features.mean(0), np.cov(features.T)


def compute_frechet_distance(images):
    """Return the distance to MNIST's test images, in the last hidden layer of a classifier."""
    mean, covariance = _compute_feature_moments(images)
    test_mean, test_covariance = _compute_feature_moments(read_mnist("t10k")[0])
    cross_trace = np.sqrt(np.abs(linalg.eigvals(covariance @ test_covariance))).sum()
    return (
        np.sum((mean - test_mean) ** 2) + np.trace(covariance + test_covariance) - 2 * cross_trace
    )


def evaluate_run(run_directory, dataset):
    """Return the test bits/dim, the time of 64 samples, and for MNIST their Fréchet distance."""
    flow = nice_tf.load(run_directory)
    bits = f"{flow.metrics['test']['bits_per_dim']:.3f}"
    results = bits, format_seconds(measure_median_seconds(lambda: flow.sample(64)))
    if dataset != "mnist":
        return *results, ""
    return *results, f"{compute_frechet_distance(flow.sample(_SAMPLE_COUNT, temperature=0.8)):.1f}"


def _measure_run(dataset, flags):
    with tempfile.TemporaryDirectory() as directory:
        arguments = ("train", "--dataset", get_data_directory() / dataset, "--out", "run")
        seconds, _ = run_command(directory, *arguments, *flags.split())
        results = run_isolated("likelihood.evaluate_run", f"{directory}/run", dataset)
    times = f"{seconds:.0f} s", f"T/{measure_classic_seconds() / seconds:.0f}"
    return dataset, f"`{flags}`", *times, *results


def report_likelihood():
    header = ["Data", "Options", "Whole command", "Fraction of T", "Test bits/dim"]
    header += ["64 samples", "Fréchet distance"]
    title = f"Likelihood (T is {measure_classic_seconds():,.0f} s)"
    print_table(title, header, (_measure_run(*run) for run in _RUNS))
