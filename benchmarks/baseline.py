"""Our steps and inference beside those of the earlier checkout in NICE_TF_BASELINE.

Each checkout runs its own `benchmarks.ours` with its own Python.
"""

from benchmarks import steps
from benchmarks.harness import (
    OWN_ENVIRONMENT,
    format_seconds,
    get_baseline_environment,
    measure_in_turns,
    print_table,
    run_isolated,
)


def _iter_rows(baseline_environment):
    precisions = run_isolated("ours.get_native_precisions")
    cases = [
        *(("step", shape, (shape, precisions)) for shape in steps.STEP_SHAPES),
        ("spline", steps.SPLINE_ARGUMENTS, steps.SPLINE_ARGUMENTS),
        *(("inference", shape, (shape, steps.ROW_COUNTS)) for shape in steps.INFERENCE_SHAPES),
    ]
    for benchmark, shape, arguments in cases:
        target = f"ours.{benchmark}_calls"
        baseline, current = measure_in_turns(
            [(baseline_environment, target), (OWN_ENVIRONMENT, target)], *arguments
        )
        for name in filter(baseline.__contains__, current):
            yield (
                benchmark,
                steps.format_shape(shape),
                name if isinstance(name, str) else ", ".join(map(str, name)),
                format_seconds(baseline[name]),
                format_seconds(current[name]),
                f"{baseline[name] / current[name]:.2f}",
            )


def report_baseline():
    print_table(
        "Beside the baseline. `floor` is the same code in both, and so shows the noise",
        ["Benchmark", "Model", "Call", "Baseline", "Current", "Speedup"],
        _iter_rows(get_baseline_environment()),
    )
