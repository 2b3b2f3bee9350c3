"""Publishing a user's own `TransformedDistribution`."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_probability import bijectors as tfb
from tensorflow_probability import distributions as tfd

from nice_tf.bijectors import Chain, FlowBijector
from nice_tf.core import stateless_random
from nice_tf.core.errors import InputError
from nice_tf.models.distribution import get_condition_width
from nice_tf.queries.layout import COMMON_FIELDS, Field, TensorLayout, make_condition_field
from nice_tf.serving.publish import ExportSource, publish
from nice_tf.serving.signatures import ServingFunctions

_PYTHON_OPERATIONS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def _address_condition(bijector: tfb.Bijector, condition: tf.Tensor) -> dict[str, Any]:
    """Return the keywords that bring `condition` to each of our bijectors in `bijector`."""
    if isinstance(bijector, FlowBijector | Chain):
        return {"condition": condition}
    # TFP builds its Invert and Chain from other classes if a step is no composite tensor.
    if hasattr(bijector, "bijector"):
        return _address_condition(bijector.bijector, condition)
    steps = getattr(bijector, "bijectors", ())
    return {step.name: _address_condition(step, condition) for step in steps}


def _make_event_field(tensor_name: str, distribution: tfd.Distribution) -> Field:
    dtype, shape = distribution.dtype, distribution.event_shape
    if dtype not in (tf.float32, tf.float64) or not shape.is_fully_defined():
        raise InputError(
            f"{tensor_name} must be one float32 or float64 tensor of a known shape; got "
            f"dtype={dtype!r}, event_shape={shape}."
        )
    if distribution.batch_shape.rank != 0:
        raise InputError(
            f"The distribution must have batch_shape=(); got {distribution.batch_shape}. Wrap its "
            "base distribution in tfd.Independent."
        )
    return Field(tensor_name, dtype.name, tuple(shape))


class _DistributionModel:
    """A distribution's queries. `condition` is float32 `[batch_size, cond_dim]`."""

    def __init__(self, distribution: tfd.TransformedDistribution) -> None:
        self._distribution = distribution
        fields = {
            "x": _make_event_field("x", distribution),
            "z": _make_event_field("z", distribution.distribution),
            "condition": make_condition_field((), "float32"),
        }
        if cond_dim := get_condition_width(distribution):
            fields["condition"] = Field("condition", shape=(cond_dim,), example=np.eye(cond_dim)[0])
        self.layout = TensorLayout(COMMON_FIELDS | fields)

    def _get_keywords(self, condition: tf.Tensor) -> dict[str, Any]:
        bijector = self._distribution.bijector
        return _address_condition(bijector, condition) if condition.shape[1] else {}

    def log_prob(self, x: tf.Tensor, condition: tf.Tensor, *, allow_missing: bool) -> tf.Tensor:
        keywords = self._get_keywords(condition)
        return self._distribution.log_prob(x, **({"bijector_kwargs": keywords} if keywords else {}))

    def encode(self, x: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        return self._distribution.bijector.inverse(x, **self._get_keywords(condition))

    def decode(self, z: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        return self._distribution.bijector.forward(z, **self._get_keywords(condition))

    def sample(self, seeds: tf.Tensor, condition: tf.Tensor) -> tf.Tensor:
        """TFP takes one seed for a whole tensor, so the base distribution samples row by row."""
        base = self._distribution.distribution
        z = tf.map_fn(
            lambda seed: base.sample(seed=seed),
            tf.bitcast(stateless_random.fold_in(seeds, 0), tf.int32),
            fn_output_signature=tf.TensorSpec(base.event_shape, base.dtype),
        )
        return self.decode(z, condition)


def _validate_rows_are_independent(model: _DistributionModel) -> None:
    """TF Serving merges the requests of several clients into one batch."""
    condition = tf.constant(model.layout.make_example("condition").repeat(4, 0))
    x = model.sample(stateless_random.make_row_seeds(0, 4), condition).numpy()
    in_batch, in_pair = (
        model.log_prob(tf.constant(x[:count]), condition[:count], allow_missing=False)[0]
        for count in (4, 2)
    )
    if not np.isclose(in_batch, in_pair, rtol=1e-3, atol=1e-3):
        raise InputError(
            f"A row's log_prob must be a function of that row alone, but a sample has "
            f"{float(in_batch):.6g} in one batch and {float(in_pair):.6g} in another. Give batch "
            "normalization and dropout training=False."
        )


def _validate_operations(signature_name: str, signature: Any) -> None:
    graph = signature.graph.as_graph_def()
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    needs_xla = any(part.attr["_XlaMustCompile"].b for part in (*functions, *nodes))
    if needs_xla or any(node.op in _PYTHON_OPERATIONS for node in nodes):
        cause = "jit_compile=True" if needs_xla else "tf.py_function or tf.numpy_function"
        raise InputError(f"{signature_name} uses {cause}, which TF Serving cannot run.")


def export_distribution(
    distribution: tfd.TransformedDistribution, model_directory: Path, *, force: bool = False
) -> Path:
    """Publish the signatures `log_prob`, `sample`, `encode` and `decode`. See `publish`.

    Raises:
        InputError: If TF Serving could not run `distribution` on batches of independent rows.
    """
    model = _DistributionModel(distribution)
    _validate_rows_are_independent(model)
    functions = ServingFunctions(model)

    def trace() -> tuple[dict[str, Any], list[tf.Variable]]:
        signatures = functions.trace_signatures()
        for name in functions.input_specs:
            _validate_operations(name, signatures[name])
        return signatures, list(signatures["log_prob"].trainable_variables)

    return publish(ExportSource(functions, trace), model_directory, force=force)
