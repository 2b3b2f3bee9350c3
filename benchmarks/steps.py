"""Training steps and inference beside PyTorch and zuko, on the same models."""

from benchmarks.harness import (
    OWN_ENVIRONMENT,
    format_seconds,
    get_peer_environment,
    measure_in_turns,
    print_table,
    run_isolated,
)

CLASSIC_SHAPE = (784, 4, 5, 1000)
"""The event size, the couplings, the hidden layers and the units."""
STEP_SHAPES = (CLASSIC_SHAPE, (784, 4, 2, 256), (10, 4, 2, 128))
INFERENCE_SHAPES = ((784, 16, 2, 128), CLASSIC_SHAPE)
SPLINE_ARGUMENTS = (10, 6, 2, 64, 50_000)
"""A shape, and the number of rows to score and to sample."""
ROW_COUNTS = (1, 16, 256, 2048)


def format_shape(shape):
    return "{} wide, {} x ({} x {})".format(*shape)


def _measure_beside_peer(peer_target, own_target, *arguments):
    targets = [(get_peer_environment(), peer_target), (OWN_ENVIRONMENT, own_target)]
    return measure_in_turns(targets, *arguments)


def _iter_step_rows():
    precisions = run_isolated("ours.get_native_precisions")
    for shape in STEP_SHAPES:
        peer, ours = _measure_beside_peer(
            "classic_torch.make_step_calls", "ours.step_calls", shape, precisions
        )
        for precision in precisions:
            variants = [peer[variant, precision] for variant in ("eager", "fused", "compiled")]
            step, floor = ours[precision], ours["floor", precision]
            references = peer["eager", "float32"], variants[0], min(variants)
            yield (
                format_shape(shape),
                precision,
                *map(format_seconds, [*variants, step]),
                *(f"{reference / step:.2f}" for reference in references),
                f"{floor / step:.0%}",
            )


def report_steps():
    header = ["Model", "Products", "Eager", "Fused Adam", "Compiled", "Ours"]
    header += ["Times eager float32", "Times eager", "Times best", "Floor / ours"]
    print_table("A step of 256 rows, beside PyTorch", header, _iter_step_rows())


def report_splines():
    peer, ours = _measure_beside_peer(
        "zuko_peer.make_coupling_calls", "ours.spline_calls", *SPLINE_ARGUMENTS
    )
    peer["full step"] = peer["step"]
    rows = [
        (name, format_seconds(peer[name]), format_seconds(seconds), f"{peer[name] / seconds:.1f}")
        for name, seconds in ours.items()
    ]
    title = f"Spline couplings, {format_shape(SPLINE_ARGUMENTS)}: a step of 256 rows, and "
    print_table(f"{title}{SPLINE_ARGUMENTS[-1]:,} rows", ["", "zuko", "Ours", "Times"], rows)


def _iter_inference_rows():
    for shape in INFERENCE_SHAPES:
        peer, ours = _measure_beside_peer(
            "classic_torch.make_inference_calls", "ours.inference_calls", shape, ROW_COUNTS
        )
        for name in ("log_prob", "sample"):
            keys = [(name, row_count) for row_count in ROW_COUNTS]
            cells = [f"{peer[key] / ours[key]:.2f} ({format_seconds(ours[key])})" for key in keys]
            yield format_shape(shape), f"`{name}`", *cells


def report_inference():
    print_table(
        "The export: times PyTorch's speed (and our time)",
        ["Model", "Rows", *map(str, ROW_COUNTS)],
        _iter_inference_rows(),
    )
