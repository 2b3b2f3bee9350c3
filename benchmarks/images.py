"""Whole commands on real images, with the likelihood recomputed from the export."""

import functools
import math
import tempfile
from pathlib import Path

import numpy as np

import nice_tf
from benchmarks.harness import get_data_directory, print_table, run_command, run_isolated, run_peer
from benchmarks.steps import CLASSIC_SHAPE
from nice_tf.data.readers.idx import read_idx_array
from nice_tf.images.masks import resolve_mask


@functools.cache
def measure_classic_seconds():
    """Return T: the time of the classic model's 20,000 steps in eager PyTorch."""
    return 20_000 * run_peer("classic_torch.measure_step_seconds", CLASSIC_SHAPE, "eager")


def read_mnist(split):
    """Return the images and the labels of `train` or `t10k`."""
    images, labels = (
        read_idx_array(get_data_directory() / f"mnist/{split}-{name}-ubyte.gz")
        for name in ("images-idx3", "labels-idx1")
    )
    return images[..., None], labels


def evaluate_mnist_export(version_directory):
    """Return the test likelihood in the paper's units."""
    from benchmarks.ours import tf

    x = read_mnist("t10k")[0]
    x = (x + np.random.default_rng(0).uniform(-0.5, 0.5, x.shape)).astype(np.float32)
    loaded = tf.saved_model.load(version_directory)
    return np.mean([loaded.log_prob(batch) for batch in np.split(x, 20)]) + 784 * math.log(256)


def _measure_mnist_run(directory, name, *flags):
    dataset = get_data_directory() / "mnist"
    seconds, _ = run_command(directory, "train", "--dataset", dataset, "--name", name, *flags)
    nats = run_isolated("images.evaluate_mnist_export", f"{directory}/export/{name}/1")
    return (
        f"`{' '.join(map(str, flags))}`" if flags else "default",
        f"{seconds:.0f} s",
        f"T/{measure_classic_seconds() / seconds:.0f}",
        f"{nats:.1f}",
        f"{8 - nats / (784 * math.log(2)):.3f}",
    )


def _print_mnist_runs(title, rows):
    header = ["Options", "Whole command", "Fraction of T", "Test nats", "Bits/dim"]
    print_table(f"{title} (T is {measure_classic_seconds():,.0f} s)", header, rows)


def inpaint_with_full_covariance(train, x, mask):
    """Return the conditional means of flattened images under a full-covariance Gaussian."""
    mean, covariance = train.mean(0), np.cov(train.T, dtype=np.float32)
    ridge = covariance + 10 * np.eye(len(mean), dtype=np.float32)
    means = [
        mean + covariance[:, known] @ np.linalg.solve(ridge[known][:, known], (row - mean)[known])
        for row, known in zip(x, ~mask, strict=True)
    ]
    return np.clip(means, 0, 255)


def inpaint_with_gaussian_prior(run_directory, x, mask):
    return nice_tf.load(run_directory).model.inpainter.compute_gaussian_mean(x, mask).numpy()


def _iter_inpainting_rows(directory, run, x, train):
    np.save(f"{directory}/x.npy", x)
    train, flat = (images.reshape(len(images), -1).astype(np.float32) for images in (train, x))
    for mask_name in ("random_75", "top"):
        arguments = ("inpaint", run, "x.npy", "--mask", mask_name, "--out", "y.npy")
        seconds, _ = run_command(directory, *arguments)
        mask = resolve_mask(mask_name, x.shape, 0).reshape(flat.shape)
        estimates = (
            train.mean(0),
            inpaint_with_full_covariance(train, flat, mask),
            run_isolated("images.inpaint_with_gaussian_prior", f"{directory}/{run}", flat, mask),
            np.load(f"{directory}/y.npy").reshape(flat.shape),
        )
        mean_error, *errors = (np.mean((estimate - flat)[mask] ** 2) for estimate in estimates)
        ratios = (f"{error / mean_error:#.3g}" for error in errors)
        yield f"`{mask_name}`", *ratios, f"{seconds:.1f} s"


def _print_inpainting(title, directory, run, x, train):
    print_table(
        f"Inpainting {len(x):,} {title}: squared error over the mean image's",
        ["Mask", "One Gaussian", "Our prior", "Ours", "Whole command"],
        _iter_inpainting_rows(directory, run, x, train),
    )


def report_mnist():
    flags_by_name = {
        f"budget-{divisor}": ("--max_seconds", round(measure_classic_seconds() / divisor))
        for divisor in (400, 100)
    } | {"default": ()}
    with tempfile.TemporaryDirectory() as directory:
        _print_mnist_runs(
            "NICE proper on MNIST",
            (_measure_mnist_run(directory, name, *flags) for name, flags in flags_by_name.items()),
        )
        test, train = read_mnist("t10k")[0][:100], read_mnist("train")[0]
        _print_inpainting("MNIST test images", directory, "runs/default", test, train)


def report_labels():
    dataset = get_data_directory() / "mnist"
    flow = nice_tf.fit(dataset, condition="label", max_iter=2000, coupling=8, quiet=True)
    x, labels = read_mnist("t10k")
    log_probs = [flow.log_prob(x, given={"label": label}) for label in range(10)]
    accuracy = np.mean(np.argmax(log_probs, axis=0) == labels)
    print_table(
        "Classifying MNIST by Bayes' rule, with equal priors",
        ["Options", "Test accuracy"],
        [["`--condition label --coupling 8 --max_iter 2000`", f"{accuracy:.1%}"]],
    )


def sample_patches(images, side):
    """Return training and test patches. Of every 128 columns, the last 40 are for testing."""
    rng = np.random.default_rng(0)
    shape = (side, side, images.shape[3])
    windows = np.lib.stride_tricks.sliding_window_view(images, shape, (1, 2, 3))
    lefts = np.arange(windows.shape[2])

    def sample(count, lefts):
        image_index, top = (rng.integers(length, size=count) for length in windows.shape[:2])
        return windows[image_index, top, rng.choice(lefts, count), 0]

    is_test = (lefts % 128 >= 88) & (lefts % 128 <= 128 - side)
    return sample(12_000, lefts[lefts % 128 <= 88 - side]), sample(1000, lefts[is_test])


def evaluate_patches(directory, preset, max_iter):
    """Return the test bits/dim of a full-covariance Gaussian and of a flow."""
    path, run_directory = Path(directory, "patches.npz"), Path(directory, preset)
    flow = nice_tf.fit(path, out=run_directory, preset=preset, max_iter=max_iter, quiet=True)
    from nice_tf.report.baselines import compare_with_baseline

    comparison = compare_with_baseline(flow, flow.read_training_data())
    log_probs = comparison.baseline_log_prob, comparison.flow_log_prob
    return [f"{-log_prob / flow.schema.event_size / math.log(2):.3f}" for log_prob in log_probs]


def report_photographs():
    from sklearn.datasets import load_sample_images

    train, test = sample_patches(np.stack(load_sample_images().images), 32)
    with tempfile.TemporaryDirectory() as directory:
        np.savez(f"{directory}/patches.npz", x_train=train, x_test=test)
        rows = (
            [
                f"`--preset {preset} --max_iter {max_iter}`",
                *run_isolated("images.evaluate_patches", directory, preset, max_iter),
            ]
            for preset, max_iter in (("fast", 200), ("paper", 10))
        )
        title = "Patches of photographs, 32 x 32 x 3: test bits/dim"
        print_table(title, ["Options", "One Gaussian", "Ours"], rows)
        _print_inpainting("patches", directory, "fast", test[:100], train)


def report_patches():
    """Default settings on Matplotlib's sample images. Only the portrait was used for tuning."""
    from matplotlib import cbook
    from matplotlib.image import imread

    portrait = imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    with cbook.get_sample_data("s1045.ima.gz") as file:
        scan = np.frombuffer(file.read(), ">u2").astype(np.uint8).reshape(256, 256, 1)
    heights = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"][..., None]
    terrain = np.interp(heights, [heights.min(), heights.max()], [0, 255]).astype(np.uint8)
    cases = (("scan", scan, 16), ("terrain", terrain, 16), ("portrait", portrait, 20))
    for name, image, side in cases:
        train, test = sample_patches(image[None], side)
        with tempfile.TemporaryDirectory() as directory:
            np.savez(f"{directory}/{name}.npz", x_train=train, x_test=test)
            run_command(directory, "train", "--dataset", f"{name}.npz")
            _print_inpainting(f"patches of a {name}", directory, f"runs/{name}", test, train)
