"""A distribution as JSON: the constructor calls that build it again.

The JSON is a list of nodes. A node refers to earlier ones by index, so that a shared variable or
layer stays shared, and the last node is the distribution. Loading calls only the classes in
`CLASSES` and Keras' custom objects, so it runs no code from the file.
"""

import base64
import dataclasses
import inspect
import io
import json
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import bijectors as tfb
from tensorflow_probability import distributions as tfd

from nice_tf import bijectors
from nice_tf.data.columns import COLUMN_CLASSES
from nice_tf.models.base_distributions import Logistic
from nice_tf.models.distribution import FlowDistribution
from nice_tf.tabular.autoregressive import AutoregressiveCoupling
from nice_tf.tabular.cell_codec import CellCodec
from nice_tf.tabular.masked_network import MaskedNetwork

_PARAMETERIZED_TYPES = (tfb.Bijector, tfd.Distribution, tf.linalg.LinearOperator)
PACKAGE_CLASSES = (
    *filter(inspect.isclass, vars(bijectors).values()),
    *(FlowDistribution, Logistic, AutoregressiveCoupling, CellCodec, MaskedNetwork),
    *COLUMN_CLASSES.values(),
)
CLASSES: dict[str, Any] = {
    **{
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in (("tfb", tfb), ("tfd", tfd), ("tf.linalg", tf.linalg))
        for name in dir(module)
        if inspect.isclass(cls := getattr(module, name)) and issubclass(cls, _PARAMETERIZED_TYPES)
    },
    **{f"nice_tf.{cls.__name__}": cls for cls in PACKAGE_CLASSES},
    "tf.Variable": tf.Variable,
    "tf.constant": tf.constant,
    "tf.as_dtype": tf.as_dtype,
    "tf.TensorShape": tf.TensorShape,
    "tfp.util.TransformedVariable": tfp.util.TransformedVariable,
}
_NAMES = {cls: name for name, cls in CLASSES.items()}
# For arguments that are not composite tensors, TFP's `Chain` returns its base class `_Chain`.
_NAMES |= {
    base: name
    for name, cls in CLASSES.items()
    for base in getattr(cls, "__bases__", ())
    if base.__name__ == f"_{cls.__name__}"
}


def get_class_name(cls: type) -> str:
    """Return the name that a file has for `cls`, such as `tfb.Chain`."""
    return _NAMES.get(cls) or keras.saving.get_registered_name(cls)


type _Call = tuple[Any, tuple[Any, ...], dict[str, Any]]


def _get_constructor_call(value: Any, path: str) -> _Call:
    """Return the class, the positional arguments and the keywords that give `value`."""
    cls = type(value)
    if isinstance(value, tfp.util.TransformedVariable):
        trainable = value.pretransformed_input.trainable
        return cls, (tf.convert_to_tensor(value), value.bijector), {"trainable": trainable}
    if isinstance(value, tf.Variable):
        return tf.Variable, (value.numpy(),), {"trainable": value.trainable}
    if isinstance(value, tf.Tensor):
        return tf.constant, (value.numpy(),), {}
    if isinstance(value, tf.DType) or (inspect.isclass(value) and issubclass(value, np.number)):
        return tf.as_dtype, (tf.as_dtype(value).name,), {}
    if isinstance(value, tf.TensorShape):
        return tf.TensorShape, (value.as_list(),), {}
    if isinstance(value, _PARAMETERIZED_TYPES) and value.parameters is not None:
        defaults = {
            name: p.default for name, p in inspect.signature(cls.__init__).parameters.items()
        }
        parameters = value.parameters.items()
        return (
            cls,
            (),
            {name: item for name, item in parameters if item is not defaults.get(name, ...)},
        )
    if cls is bijectors.Partition:
        return cls, (value.mask,), {}
    if cls in PACKAGE_CLASSES and dataclasses.is_dataclass(value):
        return cls, (), {item.name: getattr(value, item.name) for item in dataclasses.fields(value)}
    if cls in PACKAGE_CLASSES:
        return cls, value.__reduce__()[1], {}
    raise TypeError(
        f"Cannot save {path}, of type {cls.__name__}, in a .keras file. It can hold arrays, "
        "variables, Keras 3 layers, and the bijectors and distributions that are built from those "
        "and have `parameters`. Use `save_weights` or `export`."
    )


class _Encoder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self._entries_by_id: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any, path: str) -> int:
        """Add the nodes of `value`, which messages call `path`, and return its index."""
        if id(value) not in self._entries_by_id:
            self.nodes.append(self._build_node(value, path))
            # The reference keeps another object from getting this id.
            self._entries_by_id[id(value)] = len(self.nodes) - 1, value
        return self._entries_by_id[id(value)][0]

    def _build_node(self, value: Any, path: str) -> list[Any]:
        if isinstance(value, np.ndarray | np.generic):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return ["array", base64.b64encode(buffer.getvalue()).decode()]
        if value is None or isinstance(value, bool | int | float | str):
            return ["scalar", value]
        if value is bijectors.route_condition:
            return ["route_condition"]
        if isinstance(value, list | tuple | range):
            indices = [self.encode(item, f"{path}[{index}]") for index, item in enumerate(value)]
            return ["tuple" if isinstance(value, tuple) else "list", indices]
        if isinstance(value, dict):
            return ["dict", [[key, self.encode(value[key], f"{path}.{key}")] for key in value]]
        if isinstance(value, keras.layers.Layer) and type(value) is not bijectors.Conditioner:
            return ["layer", keras.saving.serialize_keras_object(value)]
        cls, arguments, keywords = _get_constructor_call(value, path)
        return [
            "call",
            get_class_name(cls),
            self.encode(arguments, path),
            self.encode(keywords, path),
        ]


def serialize_distribution(distribution: tfd.Distribution) -> list[Any]:
    """Return the nodes of `distribution`. The weights of its networks are not among them.

    Raises:
        TypeError: If a part cannot be stored, such as a Python function.
    """
    encoder = _Encoder()
    encoder.encode(distribution, "distribution")
    return encoder.nodes


def _remove_input_layer(config: dict[str, Any]) -> dict[str, Any]:
    """Keras builds loaded layers last, and an unbuilt `Sequential` refuses other batch sizes."""
    if config.get("class_name") == "Sequential":
        layers = config["config"]["layers"]
        layers[:] = [layer for layer in layers if layer["class_name"] != "InputLayer"]
    return config


def _decode_node(node: list[Any], values: list[Any]) -> Any:
    match node:
        case ["scalar", value]:
            return value
        case ["array", text]:
            return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)[()]
        case ["route_condition"]:
            return bijectors.route_condition
        case ["list" | "tuple" as kind, indices]:
            return (list if kind == "list" else tuple)(values[index] for index in indices)
        case ["dict", items]:
            return {key: values[index] for key, index in items}
        case ["layer", config]:
            config = json.loads(json.dumps(config), object_hook=_remove_input_layer)
            return keras.saving.deserialize_keras_object(config)
        case ["call", name, arguments, keywords]:
            cls = CLASSES.get(name) or keras.saving.get_registered_object(name)
            is_custom = inspect.isclass(cls) and issubclass(cls, _PARAMETERIZED_TYPES)
            if name not in CLASSES and not is_custom:
                raise ValueError(
                    f"The file needs the unknown class {name!r}. If it is your own bijector or "
                    f"distribution, pass it to `load_model` as custom_objects={{{name!r}: ...}}."
                )
            return cls(*values[arguments], **values[keywords])
    raise ValueError(f"The distribution in the file is damaged at node {len(values)}.")


def deserialize_distribution(nodes: list[Any]) -> tfd.Distribution:
    """Invert `serialize_distribution`."""
    values: list[Any] = []
    for node in nodes:
        values.append(_decode_node(node, values))
    return values[-1]
