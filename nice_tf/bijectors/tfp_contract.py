"""What TFP expects of a bijector or a distribution, for objects that own weights.

TFP assumes that such an object is a pure function of its tensor parameters: it caches results by
tensor identity, and takes the object apart to pass it to a `tf.function`. Neither works for a
network.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import tensorflow as tf
from tensorflow_probability import distributions as tfd


def _construct(cls: type, parameters: Mapping[str, Any]) -> Any:
    return cls(**parameters)


class _ConstructorCall:
    """Unpickles as a copy of a TFP distribution. `tfd.Independent` itself fails to unpickle."""

    def __init__(self, distribution: tfd.Distribution) -> None:
        self._distribution = distribution

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce_to_parameters(self._distribution)


def _reduce_to_parameters(instance: Any) -> tuple[Any, ...]:
    parameters = {
        name: _ConstructorCall(value) if isinstance(value, tfd.Distribution) else value
        for name, value in instance.parameters.items()
    }
    return _construct, (type(instance), parameters)


class ParameterPickleMixin:
    """Pickles and copies an object through its constructor's `parameters`, weights included."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce_to_parameters(self)


class CacheBypassMixin:
    """Keeps a bijector from answering out of TFP's cache.

    The cache ignores weights, so after an update it gives stale values and wrong gradients. New
    tensors for the input and the output never hit it.
    """

    def _get_parameterization(self) -> int:
        """Compare and hash by identity. Equal parameters would share cache entries."""
        return id(self)

    def _call_without_cache(self, method: str, value: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        if tf.is_tensor(value):
            value = tf.identity(value)
        return tf.identity(getattr(super(), method)(value, *args, **kwargs))

    def forward(self, x: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._call_without_cache("forward", x, *args, **kwargs)

    def inverse(self, y: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._call_without_cache("inverse", y, *args, **kwargs)

    def forward_log_det_jacobian(self, x: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._call_without_cache("forward_log_det_jacobian", x, *args, **kwargs)

    def inverse_log_det_jacobian(self, y: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._call_without_cache("inverse_log_det_jacobian", y, *args, **kwargs)


class ReferenceSpec(tf.TypeSpec):
    """The type of a composite tensor that is passed by reference.

    Its components are the object's variables, which is where `tf.Module` looks for them. A
    `tf.function` is traced once for each object, and reads the current values of its variables.
    """

    _instances_by_id: ClassVar[WeakValueDictionary[int, tf.Module]] = WeakValueDictionary()

    def __init__(self, instance: tf.Module) -> None:
        self._instance = self._instances_by_id[id(instance)] = instance

    @property
    def value_type(self) -> type:
        return type(self._instance)

    def _serialize(self) -> tuple[int]:
        return (id(self._instance),)

    @classmethod
    def _deserialize(cls, serialization: tuple[int]) -> Self:
        """TensorFlow rebuilds a spec from its serialization whenever it compares two."""
        return cls(cls._instances_by_id[serialization[0]])

    @property
    def _component_specs(self) -> list[tf.TypeSpec]:
        return [tf.type_spec_from_value(variable) for variable in self._instance.variables]

    def _to_components(self, value: tf.Module) -> list[tf.Variable]:
        return list(value.variables)

    def _from_components(self, components: Sequence[tf.Variable]) -> tf.Module:
        return self._instance

    def placeholder_value(self, placeholder_context: Any) -> Any:
        """Return the object itself, whose variables become the inputs of the traced graph."""
        if placeholder_context.unnest_only:
            return self
        for variable in self._instance.variables:
            placeholder_context.context_graph.capture(variable.handle)
        return self._instance


def pass_by_reference[T: type](cls: T) -> T:
    """Give a composite class a `ReferenceSpec`, replacing the spec from TFP's metaclass."""
    cls._type_spec = property(ReferenceSpec)  # type: ignore[attr-defined]
    return cls
