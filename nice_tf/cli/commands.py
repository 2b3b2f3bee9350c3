"""One function for each command.

Large libraries are imported inside the functions, after the options have been validated.
"""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import nice_tf
from nice_tf.cli.arguments import (
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    collect_options,
    parse_given,
    validate_output_is_no_input,
    validate_output_suffix,
)
from nice_tf.core import runtime
from nice_tf.core.errors import InputError
from nice_tf.core.options import ReadOptions, TrainOptions, validate_model_name

if TYPE_CHECKING:
    from nice_tf.data.schema import Schema
    from nice_tf.flow import Flow


@contextmanager
def _open_flow(arguments: Namespace) -> Iterator[Flow]:
    """Yield the run's flow, and afterward print its notes on the data that it read."""
    if not arguments.run_directory.is_dir():
        raise InputError(
            f"There is no run directory {arguments.run_directory}. "
            "Training writes them under runs/."
        )
    flow = nice_tf.load(arguments.run_directory)
    flow.read_options = replace(flow.read_options, **collect_options(arguments, ReadOptions))
    validate_output_is_no_input(arguments, flow.metadata.source)
    yield flow
    for note in flow.notes:
        print(note, file=sys.stderr)


def _print_next_steps(schema: Schema, run_directory: Path, version_directory: Path | None) -> None:
    from nice_tf.modality import MODALITIES

    modality = MODALITIES[schema.kind]
    quoted_run = shlex.quote(str(run_directory))
    given_flags = "".join(
        f" --given {shlex.quote(f'{column.name}=VALUE')}" for column in schema.conditions
    )
    status, last_step = "Nothing was published.", f"export {quoted_run}"
    if version_directory:
        status = f"Published {version_directory}."
        last_step = f"serve {shlex.quote(str(version_directory.parent.parent))}"
    print(
        f"Wrote {run_directory}, with {modality.run_files}.\n"
        f"{status}\n"
        "Try next:\n"
        f"  nice-tf sample {quoted_run} --count 64{given_flags} "
        f"--out {modality.sample_filename}\n"
        f"  nice-tf score {quoted_run} YOUR_DATA --out scores.csv\n"
        f"  nice-tf {last_step}"
    )


def _run_train(arguments: Namespace) -> None:
    options = TrainOptions.from_keywords(collect_options(arguments, TrainOptions))
    runtime.initialize_tensorflow()
    from nice_tf.workflow.fit import train

    result = train(arguments.dataset, options, always_write=True)
    if result.run_directory and not options.quiet:
        _print_next_steps(result.flow.schema, result.run_directory, result.export_directory)


def _run_evaluate(arguments: Namespace) -> None:
    with _open_flow(arguments) as flow:
        from nice_tf.models.metrics import format_metrics

        metrics = flow.evaluate(arguments.dataset, given=parse_given(arguments))
        if not arguments.dataset and not flow.metrics["test"]:
            flow.notes.append("No test rows were held out, so this is the validation result.")
        print(json.dumps(metrics) if arguments.json else format_metrics(metrics))


def _run_sample(arguments: Namespace) -> None:
    with _open_flow(arguments) as flow:
        from nice_tf.cli.output_files import EXAMPLE_WRITERS

        parts = flow.iter_samples(
            arguments.count,
            arguments.seed,
            temperature=arguments.temperature,
            given=parse_given(arguments),
        )
        EXAMPLE_WRITERS[flow.schema.kind](arguments.out, flow.schema, parts, arguments.count)


def _run_score(arguments: Namespace) -> None:
    validate_output_suffix(arguments.out, *TABLE_SUFFIXES)
    with _open_flow(arguments) as flow:
        from nice_tf.cli.output_files import write_scores

        source, keep = flow.open_input(arguments.input), arguments.keep or ()
        frames = flow.iter_scores(
            source, given=parse_given(arguments), explain=arguments.explain, keep=keep
        )
        write_scores(arguments.out, frames, source, keep)


def _run_inpaint(arguments: Namespace) -> None:
    validate_output_suffix(arguments.out, *IMAGE_SUFFIXES)
    with _open_flow(arguments) as flow:
        from nice_tf.cli.output_files import EXAMPLE_WRITERS

        images = flow.inpaint(
            arguments.input,
            arguments.mask,
            seed=arguments.seed,
            method=arguments.method,
            given=parse_given(arguments),
        )
        EXAMPLE_WRITERS[flow.schema.kind](arguments.out, flow.schema, [images], len(images))


def _run_impute(arguments: Namespace) -> None:
    suffix = validate_output_suffix(arguments.out, *TABLE_SUFFIXES)
    with _open_flow(arguments) as flow:
        from nice_tf.data.writers import write_table, write_with_source_dialect
        from nice_tf.tabular.imputed_frames import ImputeOptions

        options = ImputeOptions(arguments.interval, arguments.draws, arguments.seed)
        source = flow.open_table(arguments.input)
        is_text_to_text = source.heading is not None and suffix != ".parquet"
        frames = flow.iter_imputed(source, options, escape_formulas=is_text_to_text)
        if is_text_to_text:
            write_with_source_dialect(arguments.out, frames, source)
        else:
            write_table(arguments.out, frames, header=source.has_named_columns)


def _run_report(arguments: Namespace) -> None:
    arguments.out = arguments.out or arguments.run_directory / "report.html"
    validate_output_suffix(arguments.out, ".html")
    with _open_flow(arguments) as flow:
        from nice_tf.report import write_report

        splits = flow.read_training_data(arguments.dataset)
        if splits is None and arguments.dataset:
            raise InputError(
                f"{arguments.dataset} is not the data that {arguments.run_directory} "
                "was trained on."
            )
        write_report(flow, splits, arguments.out)
        print(f"Wrote {arguments.out}.")


def _run_export(arguments: Namespace) -> None:
    if arguments.name is not None:
        validate_model_name(arguments.name)
    with _open_flow(arguments) as flow:
        model_directory = arguments.export_dir / (arguments.name or flow.metadata.name)
        print(f"Published {flow.export(model_directory, force=arguments.force)}.")


def _run_serve(arguments: Namespace) -> int:
    from nice_tf.core.console import log_to_console
    from nice_tf.serving import launch, model_server

    if config_directory := arguments.write_config:
        model_names = launch.find_published_models(arguments.export_dir)
        # compose.yaml mounts the export directory at /models.
        base_paths = {name: f"/models/{name}" for name in model_names}
        model_server.write_config_files(config_directory, base_paths)
        print(f"Wrote {config_directory / model_server.MODEL_CONFIG_FILENAME}.")
        return 0
    with log_to_console():
        return launch.launch_server(
            arguments.export_dir,
            host=arguments.host,
            port=arguments.port,
            grpc_port=arguments.grpc_port,
            local=arguments.local,
        )


COMMANDS: dict[str, Callable[[Namespace], int | None]] = {
    "train": _run_train,
    "evaluate": _run_evaluate,
    "sample": _run_sample,
    "score": _run_score,
    "inpaint": _run_inpaint,
    "impute": _run_impute,
    "report": _run_report,
    "export": _run_export,
    "serve": _run_serve,
}
"""By subcommand. A function that returns None has succeeded; otherwise it returns the exit code."""
