"""How a model's costly functions become graphs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tensorflow as tf


class Tracer:
    """Traces a function once, however many other functions call it.

    An export substitutes a subclass that arranges the same computation to answer sooner.
    """

    def trace(self, function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> Any:
        """Return `function`, whose arguments are batches of `specs`, as a `tf.function`."""
        return tf.function(function, specs, autograph=False)

    def read_weights(self) -> AbstractContextManager[Any]:
        """Return the scope for calling the model's networks outside a traced function."""
        return nullcontext()
