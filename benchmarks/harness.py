"""Timing, process isolation and printing.

It imports only the standard library, because it is also the main program of every worker: in our
environment, in the peers' environment and in an earlier checkout.
"""

import contextlib
import functools
import importlib
import itertools
import os
import runpy
import statistics
import subprocess
import sys
import time
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PEER_PYTHON_VARIABLE = "NICE_TF_PEER_PYTHON"


class Environment(NamedTuple):
    """A Python executable, and the checkout whose `benchmarks` package it imports."""

    python: str | Path
    root: Path


OWN_ENVIRONMENT = Environment(sys.executable, ROOT)


@functools.cache
def get_peer_environment():
    """Return the environment of `NICE_TF_PEER_PYTHON`, or else create one in benchmarks/.venv."""
    if python := os.environ.get(PEER_PYTHON_VARIABLE):
        return Environment(python, ROOT)
    directory = ROOT / "benchmarks/.venv"
    requirements = ROOT / "benchmarks/peers.txt"
    for arguments in (
        ["venv", "--no-project", "--allow-existing", directory],
        ["pip", "install", "--python", directory, "--requirements", requirements],
    ):
        subprocess.run(["uv", "--quiet", *arguments], check=True, cwd=ROOT)
    return Environment(directory / "bin/python", ROOT)


def get_baseline_environment():
    """Return the environment of the earlier checkout that `NICE_TF_BASELINE` names."""
    root = Path(os.environ.get("NICE_TF_BASELINE", "")).resolve()
    if "NICE_TF_BASELINE" not in os.environ or not (root / ".venv/bin/python").exists():
        sys.exit("Set NICE_TF_BASELINE to an earlier checkout in which `uv sync` has been run.")
    return Environment(root / ".venv/bin/python", root)


def get_data_directory():
    if not os.environ.get("NICE_TF_DATA"):
        sys.exit("Set NICE_TF_DATA to the directory that docs/performance.md describes.")
    return Path(os.environ["NICE_TF_DATA"]).resolve()


def measure_median_seconds(function, budget_seconds=2.0, warmup_count=2, min_call_count=3):
    """Return the median duration of as many calls as fit `budget_seconds`."""
    for _ in range(warmup_count):
        function()
    durations = []
    while len(durations) < min_call_count or sum(durations) < budget_seconds:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def _call_target(target, arguments):
    module, name = target.split(".")
    return getattr(importlib.import_module(f"benchmarks.{module}"), name)(*arguments)


def _serve_requests(connection):
    """Answer the requests of `_start_worker` until it closes the connection."""
    sys.path[0] = os.getcwd()
    # Every library gets the allocator setting that our training uses.
    runpy.run_path(ROOT / "nice_tf/core/runtime.py")["configure_malloc"]()
    calls = {}
    while True:
        try:
            action, *arguments = connection.recv()
        except EOFError:
            return
        if action == "call":
            connection.send(_call_target(*arguments))
        elif action == "prepare":
            calls = _call_target(*arguments)
            connection.send(list(calls))
        else:
            call, unit_count = calls[arguments[0]]
            connection.send(measure_median_seconds(call, 0.8, min_call_count=1) / unit_count)


@contextlib.contextmanager
def _start_worker(environment):
    """Yield a function that sends one request to a new process, and returns its response."""
    connection, child_connection = Pipe()
    descriptor = child_connection.fileno()
    command = [environment.python, Path(__file__).resolve(), str(descriptor)]
    with subprocess.Popen(command, cwd=environment.root, pass_fds=[descriptor]), connection:
        child_connection.close()

        def send_request(*request):
            try:
                connection.send(request)
                return connection.recv()
            except (EOFError, ConnectionError):  # fmt: skip
                raise RuntimeError(f"{request[1]} failed under {environment.python}.") from None

        yield send_request


def run_isolated(target, *arguments, environment=OWN_ENVIRONMENT):
    """Return `module.function(*arguments)` from a new process, which has its own thread pools."""
    with _start_worker(environment) as send_request:
        return send_request("call", target, arguments)


def run_peer(target, *arguments):
    """Call `run_isolated` in the environment that has PyTorch and zuko."""
    return run_isolated(target, *arguments, environment=get_peer_environment())


def measure_in_turns(targets, *arguments, round_count=7):
    """Time several targets alternately, so that a change in the machine's load affects all alike.

    Args:
        targets: Pairs of an `Environment` and a `module.function`. Each gets its own process, and
            returns `{name: (call, unit_count)}`.
        *arguments: For every target.
        round_count: The number of turns. Much shorter turns would slow PyTorch down.

    Returns:
        For each target, the median seconds per unit of each call, by name.
    """
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_start_worker(environment)) for environment, _ in targets]
        durations = [
            {name: [] for name in send_request("prepare", target, arguments)}
            for send_request, (_, target) in zip(workers, targets, strict=True)
        ]
        names = dict.fromkeys(itertools.chain(*durations))
        for _, name in itertools.product(range(round_count), names):
            for send_request, by_name in zip(workers, durations, strict=True):
                if name in by_name:
                    by_name[name].append(send_request("measure", name))
    return [
        {name: statistics.median(turns) for name, turns in by_name.items()} for by_name in durations
    ]


def run_command(directory, *arguments):
    """Run `nice-tf` in `directory`. Return its seconds, and its peak memory in bytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "nice_tf", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def format_seconds(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def print_table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    _serve_requests(Connection(int(sys.argv[1])))
