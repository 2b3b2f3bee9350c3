"""A trained model, as Python users hold it."""

import os
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from nice_tf.core.errors import InputError
from nice_tf.core.options import (
    ReadOptions,
    TrainOptions,
)
from nice_tf.data.conditions import parse_given
from nice_tf.data.source import Given
from nice_tf.data.splits import DataSplits, derive_model_name
from nice_tf.frontend.data_queries import Queries, convert_given
from nice_tf.modality import MODALITIES, read_training_data
from nice_tf.models.batch_predictor import BatchPredictor
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.flow_model import FlowModel
from nice_tf.models.metrics import Metrics, evaluate
from nice_tf.serving.distribution_export import export_distribution
from nice_tf.serving.flow_export import publish_flow
from nice_tf.storage.run_directory import StoredModel, is_empty_directory, load_run, save_run
from nice_tf.storage.run_metadata import RunMetadata

type PathLike = str | os.PathLike[str]


class Flow(Queries):
    """An exact density over images or a table's rows, in the data's own units.

    `fit` and `load` return one. A method takes data as `fit` does, and `given` is a dict or a
    DataFrame of conditions. For gradients, use `distribution`.
    """

    predictor: BatchPredictor

    def __init__(self, model: FlowModel, metadata: RunMetadata) -> None:
        read_options = ReadOptions.from_stored(metadata.options)
        super().__init__(model.schema, BatchPredictor(model), model.score_names, read_options)
        self.model, self.metadata = model, metadata

    def to_stored_model(self) -> StoredModel:
        return StoredModel(self.metadata, self.model.statistics, self.model.get_weights())

    def __reduce__(self) -> tuple[Any, ...]:
        """Arrays stand in for the graphs, so that joblib and `copy` can carry a flow."""
        return build_flow, (self.to_stored_model(),)

    @property
    def metrics(self) -> Metrics:
        """The `validation` and `test` likelihood, and training's `steps` and `seconds`."""
        return self.metadata.metrics

    @property
    def distribution(self) -> FlowDistribution:
        """The model as a `tfd.TransformedDistribution`. See `condition` for a conditional one."""
        return self.model.distribution

    def condition(self, given: Given, rows: int = 1) -> tf.Tensor:
        """Return the float32 `[rows, cond_dim]` tensor for the `condition=` of `distribution`."""
        cells = parse_given(self.schema.conditions, convert_given(given), rows)
        return self.model.encode_condition(tf.constant(cells))

    def encode(self, x: Any, *, given: Given = None) -> np.ndarray:
        """Return float32 `[row_count, event_size]` latents. Pixels may be out of range."""
        chunks = self._iter_chunks(self.open_input(x), given, validation="finite")
        z = np.concatenate([self.predictor.encode(*chunk.batch) for chunk in chunks])
        if np.isnan(z).any():
            raise InputError(
                "A row with a missing value or an unseen category has no latent. Impute it first."
            )
        return z

    def decode(self, z: Any, *, given: Given = None) -> Any:
        """Invert `encode`. The result is neither rounded nor clipped, except to name a category."""
        z = np.atleast_2d(np.asarray(z, np.float32))
        if z.shape[1:] != (self.schema.event_size,) or not np.isfinite(z).all():
            raise InputError(
                f"z must be finite, of shape [row_count, {self.schema.event_size}]; got {z.shape}."
            )
        condition = parse_given(self.schema.conditions, convert_given(given), len(z))
        return self._adapter.format_output(self.schema, self.predictor.decode(z, condition))

    def read_training_data(self, data: Any = None) -> DataSplits | None:
        """Return the training data, split as it was then; None if `data` is other data or gone."""
        data = self.metadata.source if data is None else data
        if data is None:
            return None
        try:
            keywords = self.metadata.options | {"data_dir": self.read_options.data_dir}
            base_schema = self.schema if "init_from" in keywords else None
            options = TrainOptions.from_keywords(keywords)
            splits = read_training_data(data, options, base_schema=base_schema)
        except InputError:
            return None
        return splits if splits.fingerprint == self.metadata.fingerprint else None

    def evaluate(self, data: Any = None, *, given: Given = None) -> Metrics:
        """Return the mean held-out `log_prob` with dequantization noise, and its standard error.

        Without `data`, these are the metrics from the end of training. Otherwise they are of its
        test split if it has one, of the held-out rows if it is the training data, or of every row.
        """
        if data is None:
            return dict(self.metrics["test"] or self.metrics["validation"])
        source = self.open_input(data, find_splits=True)
        if not source.has_test_split and (splits := self.read_training_data(data)):
            self.notes.append("This is the training data, so only its held-out rows count.")
            return evaluate(self.predictor, splits.test or [splits.validation])
        batches = (chunk.batch for chunk in self._iter_chunks(source, given))
        return evaluate(self.predictor, batches, derive_model_name(source.name))

    def save(self, folder: PathLike) -> Path:
        """Write a run to the new directory `folder`, which `load` and every command can open."""
        if not is_empty_directory(Path(folder)):
            raise InputError(f"{folder} is not empty, and a run is never overwritten.")
        save_run(Path(folder), self.to_stored_model())
        return Path(folder)

    def export(self, folder: PathLike | None = None, *, force: bool = False) -> Path:
        """Publish the next version of a SavedModel, and return its path.

        Args:
            folder: The model's directory; by default `export/NAME`.
            force: Publish even if the last version's clients would break.
        """
        model_directory = Path(folder or Path("export", self.metadata.name))
        return publish_flow(self.predictor, self.metadata, model_directory, force=force)


def build_flow(stored: StoredModel) -> Flow:
    """Rebuild a flow. Raises `InputError` if the arrays do not match the metadata."""
    schema, architecture = stored.metadata.schema, stored.metadata.architecture
    try:
        model = MODALITIES[schema.kind].build_model(schema, architecture, stored.statistics)
    except (KeyError, IndexError, ValueError) as error:
        raise InputError(f"The run's weights do not match its run.json ({error!r}).") from error
    model.set_weights(stored.weights)
    return Flow(model, stored.metadata)


def load(folder: PathLike) -> Flow:
    """Open the run directory `folder`."""
    return build_flow(load_run(Path(folder)))


def save(flow: Flow, folder: PathLike) -> Path:
    """Call `flow.save(folder)`."""
    return flow.save(folder)


def export(flow: Any, folder: PathLike | None = None, *, force: bool = False) -> Path:
    """Publish the next version of a SavedModel for TF Serving, and return its path.

    Args:
        flow: A `Flow` or a run directory; or your own `TransformedDistribution` or `DensityModel`,
            which gets the signatures `log_prob`, `sample`, `encode` and `decode`.
        folder: The model's directory. For a `Flow` or a run, the default is `export/NAME`.
        force: Publish even if the last version's clients would break.
    """
    if isinstance(flow, str | os.PathLike):
        flow = load(flow)
    if isinstance(flow, Flow):
        return flow.export(folder, force=force)
    distribution = getattr(flow, "distribution", flow) if isinstance(flow, keras.Model) else flow
    # With a bijector that is no composite tensor, TFP builds an instance of another class.
    if not (isinstance(distribution, tfd.Distribution) and hasattr(distribution, "bijector")):
        raise InputError(
            "export takes a Flow, a run directory, a TransformedDistribution or a DensityModel of "
            f"one; got {type(distribution).__name__}."
        )
    if folder is None:
        raise InputError("A distribution has no name, so pass `folder`, such as 'export/NAME'.")
    return export_distribution(distribution, Path(folder), force=force)
