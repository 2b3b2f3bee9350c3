"""The one table of what differs between the kinds of data."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nice_tf.data.source import InputChunk, Source
from nice_tf.data.splits import DataSplits
from nice_tf.queries.layout import TensorLayout
from nice_tf.queries.predictor import Arrays


@dataclass(frozen=True)
class Deferred:
    """A function in `nice_tf`, as `module:name`, whose module is imported when it is called.

    `Client` reads this table too, and must import neither TensorFlow nor Matplotlib.
    """

    reference: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(f"nice_tf.{self.reference}")(*args, **kwargs)


@dataclass(frozen=True, kw_only=True)
class Modality:
    """The functions of one kind of data, which document their arguments.

    Attributes:
        refusals: Why a method or an option of `Queries` does not apply, by its name.
        run_files: The files of a run that are worth opening.
        sample_filename: A file name that can hold samples.
    """

    # Reading data and answering queries
    open_input: Callable[..., Source]
    iter_input_chunks: Callable[..., Iterator[InputChunk]]
    parse_sample_given: Callable[..., Any]
    format_output: Callable[..., Any]
    build_layout: Callable[..., TensorLayout]
    convert_records: Callable[..., Any] = lambda schema, data: data
    refusals: Mapping[str, str]
    # Training
    read_splits: Callable[..., DataSplits]
    list_known_names: Callable[..., Sequence[str]] = lambda schema: ()
    describe_schema: Callable[..., tuple[str, list[str]]]
    choose_architecture: Callable[..., Any]
    choose_training_config: Callable[..., Any]
    fit_statistics: Callable[..., Arrays]
    transfer_statistics: Callable[..., Arrays]
    transfer_weights: Callable[..., Arrays]
    build_model: Callable[..., Any]
    run_callbacks: Sequence[Callable[..., Any]] = ()
    # The report and the command line
    build_report_sections: Callable[..., Any]
    fit_baseline: Callable[..., Any]
    write_examples: Callable[..., None]
    run_files: str
    sample_filename: str


MODALITIES = {
    "images": Modality(
        open_input=Deferred("images.inputs:open_input"),
        iter_input_chunks=Deferred("images.inputs:iter_input_chunks"),
        parse_sample_given=Deferred("images.inputs:parse_sample_given"),
        format_output=Deferred("images.inputs:format_output"),
        build_layout=Deferred("images.inputs:build_layout"),
        refusals={
            "impute": "This is a model of images: use inpaint, not impute.",
            **dict.fromkeys(
                ("explain", "keep", "predict"), "This is a model of images, and {} is for tables."
            ),
        },
        read_splits=Deferred("images.inputs:read_splits"),
        describe_schema=Deferred("images.inputs:describe_schema"),
        choose_architecture=Deferred("images.preset_architectures:choose_architecture"),
        choose_training_config=Deferred("images.preset_configs:choose_training_config"),
        fit_statistics=Deferred("images.statistics:fit_statistics"),
        transfer_statistics=Deferred("images.warm_start:transfer_statistics"),
        transfer_weights=Deferred("images.warm_start:transfer_weights"),
        build_model=Deferred("images.model:build_model"),
        run_callbacks=(Deferred("images.sample_writer:SampleWriter"),),
        build_report_sections=Deferred("report.image_sections:build_sections"),
        fit_baseline=Deferred("report.baselines:fit_gaussian_baseline"),
        write_examples=Deferred("cli.output_files:write_images"),
        run_files="report.html and samples.png",
        sample_filename="samples.png",
    ),
    "table": Modality(
        open_input=Deferred("tabular.inputs:open_input"),
        iter_input_chunks=Deferred("tabular.inputs:iter_input_chunks"),
        parse_sample_given=Deferred("tabular.inputs:parse_sample_given"),
        format_output=Deferred("tabular.inputs:format_output"),
        build_layout=Deferred("tabular.inputs:build_layout"),
        convert_records=Deferred("client.records:convert_records"),
        refusals={"inpaint": "This is a model of a table: use impute, not inpaint."},
        read_splits=Deferred("tabular.inputs:read_splits"),
        list_known_names=Deferred("tabular.inputs:list_known_names"),
        describe_schema=Deferred("tabular.inputs:describe_schema"),
        choose_architecture=Deferred("tabular.presets:choose_architecture"),
        choose_training_config=Deferred("tabular.presets:choose_training_config"),
        fit_statistics=Deferred("tabular.statistics:fit_statistics"),
        transfer_statistics=Deferred("tabular.warm_start:transfer_statistics"),
        transfer_weights=Deferred("tabular.warm_start:transfer_weights"),
        build_model=Deferred("tabular.build_model:build_model"),
        build_report_sections=Deferred("report.table_sections:build_sections"),
        fit_baseline=Deferred("report.baselines:fit_mixture_baseline"),
        write_examples=Deferred("cli.output_files:write_rows"),
        run_files="report.html",
        sample_filename="samples.csv",
    ),
}
"""By the `kind` of a schema or a source."""
