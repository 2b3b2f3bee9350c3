"""How the model of each kind of data is chosen, built and initialized."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nice_tf.data.splits import DataSplits
from nice_tf.images import inputs as image_inputs
from nice_tf.images import model as image_model
from nice_tf.images import preset_architectures, preset_configs, sample_writer
from nice_tf.images import statistics as image_statistics
from nice_tf.images import warm_start as image_warm_start
from nice_tf.models.architecture import Architecture
from nice_tf.queries.predictor import Arrays
from nice_tf.tabular import build_model as table_model
from nice_tf.tabular import inputs as table_inputs
from nice_tf.tabular import presets as table_presets
from nice_tf.tabular import statistics as table_statistics
from nice_tf.tabular import warm_start as table_warm_start
from nice_tf.training.callbacks import Callback
from nice_tf.training.config import TrainingConfig


@dataclass(frozen=True, kw_only=True)
class Modality:
    """The functions of one kind of data, which document their arguments.

    Attributes:
        run_files: The files of a run that are worth opening.
        sample_filename: A file name that can hold samples.
    """

    read_splits: Callable[..., DataSplits]
    list_known_names: Callable[..., Sequence[str]] = lambda schema: ()
    describe_schema: Callable[..., tuple[str, list[str]]]
    choose_architecture: Callable[..., Architecture]
    choose_training_config: Callable[..., TrainingConfig]
    fit_statistics: Callable[..., Arrays]
    transfer_statistics: Callable[..., Arrays]
    transfer_weights: Callable[..., Arrays]
    build_model: Callable[..., Any]
    run_callbacks: Sequence[Callable[..., Callback]] = ()
    run_files: str
    sample_filename: str


MODALITIES = {
    "images": Modality(
        read_splits=image_inputs.read_splits,
        describe_schema=image_inputs.describe_schema,
        choose_architecture=preset_architectures.choose_architecture,
        choose_training_config=preset_configs.choose_training_config,
        fit_statistics=image_statistics.fit_statistics,
        transfer_statistics=image_warm_start.transfer_statistics,
        transfer_weights=image_warm_start.transfer_weights,
        build_model=image_model.build_model,
        run_callbacks=(sample_writer.SampleWriter,),
        run_files="report.html and samples.png",
        sample_filename="samples.png",
    ),
    "table": Modality(
        read_splits=table_inputs.read_splits,
        list_known_names=table_inputs.list_known_names,
        describe_schema=table_inputs.describe_schema,
        choose_architecture=table_presets.choose_architecture,
        choose_training_config=table_presets.choose_training_config,
        fit_statistics=table_statistics.fit_statistics,
        transfer_statistics=table_warm_start.transfer_statistics,
        transfer_weights=table_warm_start.transfer_weights,
        build_model=table_model.build_model,
        run_files="report.html",
        sample_filename="samples.csv",
    ),
}
"""By the `kind` of a schema or a source."""
