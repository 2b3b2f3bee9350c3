"""A model's signatures, derived from the declarations of its queries."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from nice_tf.queries.declarations import DESCRIBE, Query, list_queries
from nice_tf.queries.layout import TensorLayout
from nice_tf.serving.tensor_codec import (
    Specs,
    Tensors,
    make_specs,
    read_field,
    split_field,
    write_field,
)


def add_default_signature[T](by_signature: dict[str, T]) -> dict[str, T]:
    """Return the dict with `log_prob`'s entry under `serving_default` as well."""
    return {"serving_default": by_signature["log_prob"]} | by_signature


def make_input_specs(layout: TensorLayout, queries: Iterable[Query]) -> dict[str, Specs]:
    """Return the inputs of each signature."""
    return {query.name: make_specs(layout, layout.list_request_keys(query)) for query in queries}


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
    """Answers the served queries of a model, from named inputs to named outputs.

    Args:
        model: Has a `layout`, and a method for each query that it supports.
        description: What the `describe` signature gives, or None for no such signature.
    """

    def __init__(self, model: Any, description: str | None = None) -> None:
        self.layout: TensorLayout = model.layout
        self.queries = [query for query in list_queries(model) if query.is_served]
        self._methods = {query.name: getattr(model, query.name) for query in self.queries}
        if description is not None:
            self.queries.append(DESCRIBE)
            self._methods[DESCRIBE.name] = lambda index: tf.fill(tf.shape(index), description)
        self.input_specs = make_input_specs(self.layout, self.queries)

    def call(self, query: Query, request: Tensors) -> Tensors:
        layout = self.layout
        inputs = {key: read_field(layout, key, request) for key in layout.list_request_keys(query)}
        if "condition" in query.inputs and "condition" not in inputs:
            indices = tf.constant(layout.condition_indices, tf.int32)
            inputs["condition"] = tf.gather(inputs["x"], indices, axis=1)
        result = self._methods[query.name](*(inputs[key] for key in query.inputs), **query.options)
        outputs: dict[str, tf.Tensor] = {}
        for key in layout.list_output_keys(query):
            values = getattr(result, key) if len(query.outputs) > 1 else result
            outputs |= write_field(layout, key, values)
        if query.fills_missing:  # What was sent comes back exactly, an unseen category included.
            masks = split_field(layout, "x", tf.math.is_nan(inputs["x"]))
            return {name: tf.where(masks[name], outputs[name], request[name]) for name in outputs}
        return outputs

    def trace_signatures(self) -> dict[str, Any]:
        """Return a concrete function for each signature."""

        def trace(query: Query, specs: Specs) -> Any:
            def signature(**inputs: tf.Tensor) -> Tensors:
                return self.call(query, _check_shapes(inputs, specs))

            return tf.function(signature, autograph=False).get_concrete_function(**specs)

        return add_default_signature(
            {query.name: trace(query, self.input_specs[query.name]) for query in self.queries}
        )
