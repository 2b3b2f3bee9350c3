"""Publishing the model of a run."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from nice_tf.models.batch_predictor import BatchPredictor
from nice_tf.queries.declarations import DESCRIBE, QUERIES
from nice_tf.queries.layout import TensorLayout
from nice_tf.serving.inference_optimization import optimize_for_inference
from nice_tf.serving.publish import ExportSource, publish, validate_compatibility
from nice_tf.serving.signatures import ServingFunctions, make_input_specs
from nice_tf.storage.model_description import ModelDescription, format_description
from nice_tf.storage.run_metadata import RunMetadata


def validate_layout_compatibility(layout: TensorLayout, model_directory: Path) -> None:
    """Raise `InputError` if every model of `layout` would break the last version's clients."""
    queries = [q for q in (*QUERIES.values(), DESCRIBE) if layout.fields.keys() >= set(q.inputs)]
    validate_compatibility(make_input_specs(layout, queries), model_directory)


def publish_flow(
    predictor: BatchPredictor, metadata: RunMetadata, model_directory: Path, *, force: bool = False
) -> Path:
    """Publish `predictor.model`, optimized for inference. See `publish`."""
    model = predictor.model
    description = format_description(
        ModelDescription(
            model.schema, model.layout.tensor_names, model.score_names, metadata.options
        )
    )

    def trace() -> tuple[dict[str, Any], list[tf.Variable]]:
        optimized = optimize_for_inference(model)
        signatures = ServingFunctions(optimized, description).trace_signatures()
        # The signature also reads the networks that estimate rows with missing values.
        density = tf.function(optimized.traced_log_prob, autograph=False).get_concrete_function(
            model.event_spec, tf.TensorSpec([None, model.cond_dim])
        )
        return signatures, list(density.trainable_variables)

    source = ExportSource(ServingFunctions(model, description), trace, predictor, metadata)
    return publish(source, model_directory, force=force)
