"""The command line's grammar. It imports no large library, so help and errors are immediate."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from nice_tf.core import limits
from nice_tf.core.errors import InputError
from nice_tf.core.options import (
    INPAINTING_METHODS,
    MASK_NAMES,
    ReadOptions,
    TrainOptions,
    validate_range,
)


def _make_number_parser(name: str, minimum: float, maximum: float) -> Callable[[str], float]:
    """Return an argparse `type` for the option `name`, which is an integer if `minimum` is one."""

    def parse_number(text: str) -> float:
        value: Any
        try:
            value = type(minimum)(text)
        except ValueError:
            value = text
        try:
            validate_range(name, value, minimum, maximum)
        except InputError as error:
            raise argparse.ArgumentError(None, str(error)) from error
        return value

    return parse_number


class _Parser(argparse.ArgumentParser):
    """An `ArgumentParser` with short errors, and with methods for the options that recur."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, suggest_on_error=True, **kwargs)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"nice-tf: {message}\nSee: {self.prog} --help\n")

    def add_option(
        self, name: str, help_text: str, *, bounds: tuple[float, float] | None = None, **kwargs: Any
    ) -> None:
        """Add `--some_name` and its alias `--some-name`. `bounds` makes it a number in a range."""
        if bounds:
            kwargs |= {"type": _make_number_parser(name, *bounds), "metavar": "N"}
        if kwargs.get("default") not in (None, False):
            help_text += f" (default: {kwargs['default']})"
        flags = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
        self.add_argument(*flags, help=help_text.replace("%", "%%"), **kwargs)

    def add_dataclass_options(self, options_class: type[ReadOptions]) -> None:
        """Add an option for each field of `options_class`."""
        for field in fields(options_class):
            kwargs: dict[str, Any] = {"bounds": field.metadata.get("range")}
            if choices := field.metadata.get("choices"):
                kwargs["choices"] = choices
            elif field.default is False:
                kwargs["action"] = "store_true"
            elif field.default == ():
                kwargs |= {"action": "extend", "nargs": "+", "metavar": "COLUMN"}
            self.add_option(field.name, field.metadata["help"], **kwargs)

    def add_run_argument(self) -> None:
        self.add_argument("run_directory", type=Path, metavar="RUN", help="a run directory")

    def add_input_argument(self) -> None:
        help_text = "a file or directory, as for train's --dataset"
        self.add_argument("input", metavar="INPUT", help=help_text)
        self.add_dataclass_options(ReadOptions)

    def add_out_option(self, formats: str) -> None:
        help_text = f"the file to write: {formats}"
        self.add_option("out", help_text, type=Path, required=True, metavar="FILE")

    def add_seed_option(self) -> None:
        self.add_option("seed", "the random seed", bounds=(0, limits.MAX_SEED), default=0)

    def add_given_option(self) -> None:
        help_text = "a conditional model's condition"
        self.add_option("given", help_text, action="extend", nargs="+", metavar="NAME=VALUE")


def _define_train(parser: _Parser) -> None:
    parser.add_option(
        "dataset",
        "digits (the default); a TFDS name; a directory of IDX files, images or Parquet parts; a "
        ".npy, .npz, .csv, .tsv, .jsonl, .gz, .xlsx or .parquet file; or - for standard input",
    )
    parser.add_dataclass_options(TrainOptions)


def _define_evaluate(parser: _Parser) -> None:
    parser.add_run_argument()
    parser.add_option("dataset", "other data to evaluate on")
    parser.add_option("json", "print JSON", action="store_true")
    parser.add_given_option()
    parser.add_dataclass_options(ReadOptions)


def _define_sample(parser: _Parser) -> None:
    parser.add_run_argument()
    parser.add_out_option(".png or .npy; for tables .csv or .parquet")
    parser.add_option(
        "count", "the number of samples", bounds=(1, limits.MAX_SAMPLE_COUNT), default=64
    )
    parser.add_option(
        "temperature",
        "the scale of the latents; below 1 gives more typical samples",
        bounds=(0.0, limits.MAX_TEMPERATURE),
        default=1.0,
    )
    parser.add_seed_option()
    parser.add_given_option()


def _define_score(parser: _Parser) -> None:
    parser.add_run_argument()
    parser.add_out_option(".csv, .tsv or .parquet")
    parser.add_option(
        "explain",
        "for a table, add top_column, observed_value and expected_value",
        action="store_true",
    )
    parser.add_option(
        "keep",
        "columns to copy to the output as written, such as an ID",
        action="extend",
        nargs="+",
        metavar="COLUMN",
    )
    parser.add_given_option()
    parser.add_input_argument()


def _define_inpaint(parser: _Parser) -> None:
    parser.add_run_argument()
    parser.add_out_option(".npy or .png")
    parser.add_option(
        "mask",
        f"{', '.join(MASK_NAMES)}, or a .npy or image file with 1 or white for a pixel to fill",
        required=True,
    )
    parser.add_option(
        "method",
        "paper is the paper's noisy gradient ascent",
        choices=INPAINTING_METHODS,
        default="latent",
    )
    parser.add_seed_option()
    parser.add_given_option()
    parser.add_input_argument()


def _define_impute(parser: _Parser) -> None:
    parser.add_run_argument()
    parser.add_out_option(".csv, .tsv or .parquet")
    parser.add_option(
        "interval", "add NAME_low and NAME_high with this coverage", bounds=(0.01, 0.99)
    )
    parser.add_option(
        "draws", "write N random imputations of each row", bounds=(1, limits.MAX_DRAW_COUNT)
    )
    parser.add_seed_option()
    parser.add_input_argument()


def _define_report(parser: _Parser) -> None:
    parser.add_run_argument()
    parser.add_option(
        "out", "the file to write (default: RUN/report.html)", type=Path, metavar="FILE"
    )
    parser.add_option("dataset", "where the training data is now, if it has moved")
    parser.add_dataclass_options(ReadOptions)


def _define_export(parser: _Parser) -> None:
    parser.add_run_argument()
    parser.add_option("export_dir", "where to publish NAME/VERSION", type=Path, default="export")
    parser.add_option("name", "the model's name (default: the run's)")
    parser.add_option(
        "force",
        "publish even if the signatures differ from the last version's",
        action="store_true",
    )


def _define_serve(parser: _Parser) -> None:
    parser.add_argument("export_dir", type=Path, nargs="?", default="export", metavar="EXPORT_DIR")
    parser.add_option(
        "host",
        "the address to listen on, without authentication (default: 127.0.0.1); "
        "0.0.0.0 is all interfaces, and starts TF Serving if it is on the PATH",
    )
    parser.add_option("port", "the REST port", bounds=(0, 65_535), default=8501)
    parser.add_option(
        "grpc_port", "open TF Serving's gRPC port too (default: closed)", bounds=(1, 65_535)
    )
    parser.add_option(
        "local", "use the development server even with --host 0.0.0.0", action="store_true"
    )
    parser.add_option(
        "write_config",
        "only write TF Serving's configuration, for a container, to this directory",
        type=Path,
        metavar="DIR",
    )


_SUBCOMMANDS = (
    ("train", "train, evaluate, draw samples and export", _define_train),
    ("evaluate", "show the held-out likelihood and its standard error", _define_evaluate),
    ("sample", "draw images or rows", _define_sample),
    ("score", "write each row's log_prob, quantile and anomaly_score", _define_score),
    ("inpaint", "fill masked pixels", _define_inpaint),
    ("impute", "fill missing values", _define_impute),
    ("report", "write one self-contained HTML page", _define_report),
    ("export", "publish a new version", _define_export),
    ("serve", "answer TF Serving's REST calls", _define_serve),
)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of `nice-tf`. It stores the subcommand's name as `command`."""
    parser = _Parser(prog="nice-tf", description="Exact density models of images and tables.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, define_arguments in _SUBCOMMANDS:
        description = f"{summary[0].upper()}{summary[1:]}."
        define_arguments(subparsers.add_parser(name, help=summary, description=description))
    return parser
