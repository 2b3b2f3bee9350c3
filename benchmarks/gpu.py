"""`python -m benchmarks.gpu`: the training step on a GPU, beside the classic model in PyTorch.

NICE_TF_PEER_PYTHON may name a Python that has PyTorch; by default uv creates an environment.
"""

import argparse

import numpy as np

from benchmarks.harness import format_seconds, print_table, run_isolated, run_peer
from benchmarks.steps import CLASSIC_SHAPE
from nice_tf.core import runtime

_CLASSIC_CASES = ("float32", "bfloat16")
_OTHER_CASES = {
    "fast": "the fast preset",
    "best": "the best preset",
    "table": "the default for 10 columns",
}
_PEER_VARIANTS = ("eager", "fused", "compiled", "compiled bfloat16")


def measure_step_seconds(case):
    from benchmarks import ours

    rng, shape = np.random.default_rng(0), (20_000, 28, 28)
    if case in _CLASSIC_CASES:
        training = ours.build_classic_training(CLASSIC_SHAPE, case)
    elif case == "table":
        training = ours.build_training(rng.normal(size=(20_000, 10)).cumsum(1), {})
    else:
        sparse_pixels = rng.integers(256, size=shape, dtype=np.uint8) * (rng.random(shape) < 0.2)
        training = ours.build_training(sparse_pixels, {"preset": case})
    return ours.measure_step_seconds(training)


def get_gpu_name():
    """Return the name of the first GPU that TensorFlow sees, or None."""
    runtime.initialize_tensorflow()
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    return tf.config.experimental.get_device_details(gpus[0])["device_name"] if gpus else None


def _iter_rows():
    def format_row(name, seconds, speedup):
        return name, format_seconds(seconds), f"{1 / seconds:,.0f}", speedup

    eager_seconds = None
    for variant in _PEER_VARIANTS:
        seconds = run_peer("classic_torch.measure_step_seconds", CLASSIC_SHAPE, variant, "cuda")
        eager_seconds = eager_seconds or seconds
        yield format_row(f"PyTorch, {variant}", seconds, f"{eager_seconds / seconds:.1f}")
    for case in _CLASSIC_CASES:
        seconds = run_isolated("gpu.measure_step_seconds", case)
        yield format_row(f"Ours, {case}", seconds, f"{eager_seconds / seconds:.1f}")
    for case, description in _OTHER_CASES.items():
        seconds = run_isolated("gpu.measure_step_seconds", case)
        yield format_row(f"Ours, {description}", seconds, "another model")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    if not (gpu_name := run_isolated("gpu.get_gpu_name")):
        parser.error("TensorFlow sees no GPU.")
    header = ["", "Step", "Steps a second", "Times eager"]
    print_table(f"A step of the classic model on an {gpu_name}", header, _iter_rows())
