"""What each optimization of `serving/inference_optimization.py` gains."""

import itertools
import tempfile
from dataclasses import replace

from benchmarks.harness import OWN_ENVIRONMENT, format_seconds, measure_in_turns, print_table
from benchmarks.steps import INFERENCE_SHAPES, ROW_COUNTS, format_shape

_VARIANTS = {
    "Neither": (False, False),
    "Stacked weights": (True, False),
    "Split batch": (False, True),
    "Both": (True, True),
}
_SHAPES = ((64, 8, 2, 64), *INFERENCE_SHAPES)
"""An export always stacks its weights. It splits the batch of the second model only."""


def make_variant_calls(shape, row_counts):
    """Return the signature calls of one flow, saved with each combination of optimizations."""
    from benchmarks.ours import fit_classic_flow, make_signature_calls, tf
    from nice_tf.serving.inference_optimization import OptimizingTracer, list_coupling_weights
    from nice_tf.serving.root_module import build_root_module
    from nice_tf.serving.signatures import ServingFunctions

    flow, calls = fit_classic_flow(shape), {}
    weights = [list_coupling_weights(flow.distribution)]
    for variant, (stack_weights, split_batch) in _VARIANTS.items():
        tracer = OptimizingTracer(weights if stack_weights else [], split_batch=split_batch)
        functions = ServingFunctions(replace(flow.model, tracer=tracer))
        signatures = functions.trace_signatures()
        with tempfile.TemporaryDirectory() as directory:
            module = build_root_module(functions.layout, signatures, [])
            tf.saved_model.save(module, directory, signatures)
            loaded = tf.saved_model.load(directory)
        for key, call in make_signature_calls(flow, loaded, row_counts).items():
            calls[*key, variant] = call
    return dict(sorted(calls.items()))  # The variants of one call take their turns in sequence.


def _iter_rows():
    for shape in _SHAPES:
        (seconds,) = measure_in_turns(
            [(OWN_ENVIRONMENT, "export.make_variant_calls")], shape, ROW_COUNTS, round_count=5
        )
        for name, row_count in itertools.product(("log_prob", "sample"), ROW_COUNTS):
            plain, *optimized = (seconds[name, row_count, variant] for variant in _VARIANTS)
            speedups = (f"{plain / duration:.2f}" for duration in optimized)
            yield format_shape(shape), f"`{name}`", row_count, format_seconds(plain), *speedups


def report_optimizations():
    print_table(
        "The export's optimizations: the time with neither, and the speedup with each",
        ["Model", "Signature", "Rows", *_VARIANTS],
        _iter_rows(),
    )
