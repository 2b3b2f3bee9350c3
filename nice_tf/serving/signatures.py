"""What a SavedModel offers: signatures for TF Serving, and functions for TensorFlow code."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from nice_tf.core.stateless_random import fold_in, make_row_seeds
from nice_tf.models.flow_model import FlowModel
from nice_tf.serving.signature_specs import Specs, Tensors, build_signature_specs
from nice_tf.storage.model_description import ModelDescription, format_description


def _check_shapes(inputs: Tensors, specs: Specs) -> Tensors:
    """TF Serving feeds whatever shape it was sent, and the graph would broadcast it."""
    inputs = {name: tf.ensure_shape(inputs[name], spec.shape) for name, spec in specs.items()}
    if len(inputs) == 1:
        return inputs
    row_counts = tf.stack([tf.shape(tensor)[0] for tensor in inputs.values()])
    check = tf.raw_ops.Assert(
        condition=tf.reduce_all(row_counts == row_counts[0]), data=["Inputs differ in their rows."]
    )
    with tf.control_dependencies([check]):
        return dict(zip(inputs, tf.identity_n(list(inputs.values())), strict=True))


class ServingFunctions:
    """One method for each signature, from named inputs to named outputs.

    Args:
        model: The model that answers.
        options: Those that it was trained with, for `describe`.
    """

    def __init__(self, model: FlowModel, options: Mapping[str, Any] | None = None) -> None:
        self.model, self._options = model, dict(options or {})
        self.specs = build_signature_specs(model.schema, model.architecture)

    def describe(self, inputs: Tensors) -> Tensors:
        description = ModelDescription(
            self.model.schema, self.specs.tensor_names, self.model.score_names, self._options
        )
        return {"description": tf.fill(tf.shape(inputs["index"]), format_description(description))}

    def log_prob(self, inputs: Tensors) -> Tensors:
        return {"log_prob": self.model.log_prob(*self.specs.read_rows(inputs))}

    def score(self, inputs: Tensors) -> Tensors:
        scores = self.model.score(*self.specs.read_rows(inputs))._asdict()
        return {name: scores[name] for name in {*self.model.score_names, "valid"}}

    def encode(self, inputs: Tensors) -> Tensors:
        return {"z": self.model.encode(*self.specs.read_rows(inputs))}

    def decode(self, inputs: Tensors) -> Tensors:
        return self.specs.write_rows(
            self.model.decode(inputs["z"], self.specs.read_condition(inputs))
        )

    def sample(self, inputs: Tensors) -> Tensors:
        return self.sample_tempered(
            {**inputs, "temperature": tf.ones_like(inputs["seed"], tf.float32)}
        )

    def sample_tempered(self, inputs: Tensors) -> Tensors:
        condition = self.specs.read_condition(inputs)
        return self.specs.write_rows(
            self.model.sample(inputs["seed"], inputs["temperature"], condition)
        )

    def inpaint(self, inputs: Tensors) -> Tensors:
        x, condition = self.specs.read_rows(inputs)
        return {
            "x": self.model.inpaint(x, inputs["mask"] > 0.5, condition, inputs["seed"], "latent")
        }

    def explain(self, inputs: Tensors) -> Tensors:
        cell_scores, schema = self.model.explain(*self.specs.read_rows(inputs)), self.model.schema
        if schema.kind != "table" or not schema.has_named_columns:
            return {"cell_scores": cell_scores}
        names = [self.specs.tensor_names[column.name] for column in schema.modeled_columns]
        return dict(zip(names, tf.unstack(cell_scores, len(names), axis=1), strict=True))

    def impute(self, inputs: Tensors) -> Tensors:
        x, condition = self.specs.read_rows(inputs)
        return self._merge_rows(inputs, x, self.model.impute(x, condition))

    def sample_missing(self, inputs: Tensors) -> Tensors:
        x, _ = self.specs.read_rows(inputs)
        seeds = fold_in(*tf.unstack(inputs["seed"], axis=1))
        draws = self.model.sample_missing(x, seeds, inputs["temperature"])
        return self._merge_rows({name: inputs[name] for name in self.specs.row_specs}, x, draws)

    def _merge_rows(self, inputs: Tensors, x: tf.Tensor, complete_x: tf.Tensor) -> Tensors:
        """Return `inputs`, whose cells are `x`, with their missing values from `complete_x`."""
        filled, is_missing = self.specs.write_rows(complete_x), self.specs.find_missing_values(x)
        # What was sent comes back exactly, an unseen category included.
        return {
            name: tf.where(is_missing[name], filled[name], sent) for name, sent in inputs.items()
        }

    def trace_signatures(self) -> dict[str, Any]:
        """Return a concrete function for each signature."""

        def trace(name: str, specs: Specs) -> Any:
            def signature(**inputs: tf.Tensor) -> Tensors:
                return getattr(self, name)(_check_shapes(inputs, specs))

            return tf.function(signature, autograph=False).get_concrete_function(**specs)

        return {name: trace(name, specs) for name, specs in self.specs.get_input_specs().items()}

    def build_module(self, signatures: Mapping[str, Any]) -> tf.Module:
        """Return the object that `tf.saved_model.load` gives, which calls the traced `signatures`.

        Its functions take `x` as a tensor, or as a dict of a table's columns. Those of a
        conditional model take a dict `given` as well, where `x` does not hold the conditions.
        Saving traces them anew, so calling the model itself would trace and store it twice.
        """
        specs = self.specs
        x_spec = specs.x_specs if specs.columns else specs.x_specs["x"]
        label_specs = {name: s for name, s in specs.row_specs.items() if name not in specs.x_specs}
        given_specs = [specs.condition_specs] if specs.condition_specs else []
        decode_specs = specs.get_input_specs()["decode"]

        def wrap_row_signature(name: str, output_name: str) -> Any:
            def function(x: Any, given: Any = None) -> tf.Tensor:
                inputs = {**(x if specs.columns else {"x": x}), **(given or {})}
                return signatures[name](**inputs)[output_name]

            input_signature = [x_spec, label_specs] if label_specs else [x_spec]
            return tf.function(function, input_signature, autograph=False)

        def unwrap(outputs: Tensors) -> Any:
            return outputs if specs.columns else outputs["x"]

        def decode(z: tf.Tensor, given: Any = None) -> Any:
            return unwrap(signatures["decode"](z=z, **(given or {})))

        def sample(n: tf.Tensor, seed: tf.Tensor, given: Any = None) -> Any:
            repeated = {
                name: tf.broadcast_to(values, [n]) for name, values in (given or {}).items()
            }
            return unwrap(signatures["sample"](seed=make_row_seeds(seed, n), **repeated))

        module = tf.Module()
        module.log_prob = wrap_row_signature("log_prob", "log_prob")
        module.encode = wrap_row_signature("encode", "z")
        module.decode = tf.function(decode, [decode_specs["z"], *given_specs], autograph=False)
        module.sample = tf.function(sample, autograph=False)
        for dtype in (tf.int64, tf.int32):
            module.sample.get_concrete_function(*[tf.TensorSpec([], dtype)] * 2, *given_specs)
        # Bare variables, each once: neither the bijectors nor Keras need to be saved around them.
        variables = (
            variable for signature in signatures.values() for variable in signature.variables
        )
        module.weights = list({id(variable): variable for variable in variables}.values())
        return module
