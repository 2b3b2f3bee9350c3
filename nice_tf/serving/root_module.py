"""The object that `tf.saved_model.load` gives, for use in other TensorFlow code."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.queries.declarations import QUERIES
from nice_tf.queries.layout import TensorLayout
from nice_tf.serving.tensor_codec import Tensors, make_specs


class _RootModule(tf.Module):
    """Only attributes are saved, so these replace the properties of `tf.Module`."""

    variables: Sequence[tf.Variable] = ()
    trainable_variables: Sequence[tf.Variable] = ()


def _wrap_signature(signature: Any, name: str, layout: TensorLayout) -> Any:
    """Return a function of the query's first input, and of a dict `given` of any other tensors."""
    input_key, *other_keys = layout.list_request_keys(QUERIES[name])
    specs, given_specs = make_specs(layout, [input_key]), make_specs(layout, other_keys)
    is_split = layout.fields[input_key].columns is not None

    def function(x: Any, given: Any = None) -> Any:
        inputs = x if is_split else {layout.fields[input_key].tensor_name: x}
        return _unwrap_outputs(signature(**inputs, **(given or {})), name, layout)

    def decode(z: tf.Tensor, given: Any = None) -> Any:
        return function(z, given)

    input_signature = [specs if is_split else specs[input_key], *filter(None, [given_specs])]
    return tf.function(decode if input_key == "z" else function, input_signature, autograph=False)


def _unwrap_outputs(outputs: Tensors, name: str, layout: TensorLayout) -> Any:
    field = layout.fields[QUERIES[name].outputs[0]]
    return outputs[field.tensor_name] if field.columns is None else outputs


def _wrap_sample_signature(signature: Any, layout: TensorLayout) -> Any:
    given_specs = make_specs(layout, ["condition"])

    def sample(n: tf.Tensor, seed: tf.Tensor, given: Any = None) -> Any:
        repeated = {
            name: tf.broadcast_to(values, [n, *values.shape[1:]])
            for name, values in (given or {}).items()
        }
        outputs = signature(seed=make_row_seeds(seed, n), **repeated)
        return _unwrap_outputs(outputs, "sample", layout)

    function = tf.function(sample, autograph=False)
    for dtype in (tf.int64, tf.int32):
        function.get_concrete_function(
            *[tf.TensorSpec([], dtype)] * 2, *filter(None, [given_specs])
        )
    return function


def build_root_module(
    layout: TensorLayout, signatures: Mapping[str, Any], trainable_variables: Sequence[tf.Variable]
) -> tf.Module:
    """Return a module whose functions call the traced `signatures`.

    They take `x` as a tensor, or as a dict of a table's columns. Those of a conditional model take
    a dict `given` as well, where `x` does not hold the conditions. Saving traces them anew, so
    calling the model itself would trace and store it twice.
    """
    module = _RootModule()
    for name in sorted(signatures.keys() & {"log_prob", "encode", "decode"}):
        setattr(module, name, _wrap_signature(signatures[name], name, layout))
    if "sample" in signatures:
        module.sample = _wrap_sample_signature(signatures["sample"], layout)
    # Bare variables, each once: neither the bijectors nor Keras need to be saved around them.
    variables = {id(v): v for signature in signatures.values() for v in signature.variables}
    module.variables = list(variables.values())
    module.trainable_variables = list(trainable_variables)
    return module
