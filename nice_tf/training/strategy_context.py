"""Where training runs: one device, all local GPUs, or several machines."""

import json
import os
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.core import runtime
from nice_tf.core.errors import InputError
from nice_tf.models.flow_model import Arrays
from nice_tf.training.config import DeviceCapabilities


@cache
def _get_mirrored_strategy() -> tf.distribute.Strategy:
    """A second instance in a process would reuse the first one's keys of collective operations."""
    return tf.distribute.MirroredStrategy()


def _choose_strategy() -> tf.distribute.Strategy:
    try:
        if json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster"):
            return tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, AttributeError, KeyError) as error:
        raise InputError(f"TF_CONFIG does not describe a cluster ({error}).") from error
    if len(tf.config.get_visible_devices("GPU")) > 1:
        return _get_mirrored_strategy()
    return tf.distribute.get_strategy()


class StrategyContext:
    """A strategy and its collective operations. Every worker must make the same calls.

    Only the chief reads or writes the run directory, and it broadcasts what the others need.
    """

    def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
        with runtime.override_xla_flags():
            self.strategy = strategy or _choose_strategy()
        self.is_multi_worker = isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.is_chief = not self.is_multi_worker or bool(self.strategy.extended.should_checkpoint)
        self.device = DeviceCapabilities(
            runtime.has_gpu(), runtime.has_fast_bfloat16(), self.strategy.num_replicas_in_sync
        )

    def describe_device(self) -> str:
        description, replica_count = "the CPU", self.device.replica_count
        if gpus := tf.config.get_visible_devices("GPU"):
            details = tf.config.experimental.get_device_details(gpus[0])
            description = f"the GPU ({details.get('device_name', 'unnamed')})"
        return description + (f", {replica_count} replicas" if replica_count > 1 else "")

    def all_reduce_sum(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of `values` over the workers."""
        if not self.is_multi_worker:
            return values
        local = iter([tf.constant(values), *[tf.zeros_like(values)] * self.device.replica_count])
        per_replica = self.strategy.experimental_distribute_values_from_function(
            lambda _: next(local)
        )
        return np.asarray(self.strategy.reduce("SUM", per_replica, axis=None))

    def broadcast_array(self, values: np.ndarray) -> np.ndarray:
        """Return the chief's `values`. The other workers pass any of the same shape."""
        return self.all_reduce_sum(values if self.is_chief else np.zeros_like(values))

    def broadcast_json(self, record: Any) -> Any:
        """Return the chief's JSON-serializable `record`."""
        if not self.is_multi_worker:
            return record
        text = np.frombuffer(json.dumps(record).encode(), np.uint8).astype(np.int64)
        length = int(self.broadcast_array(np.array([len(text)]))[0])
        return json.loads(self.broadcast_array(np.resize(text, length)).astype(np.uint8).tobytes())

    def broadcast_arrays(self, arrays: Arrays) -> Arrays:
        """Return the chief's numeric `arrays`. The other workers pass an empty dict."""
        if not self.is_multi_worker:
            return arrays
        layout = self.broadcast_json({key: (a.shape, a.dtype.name) for key, a in arrays.items()})
        sizes = [int(np.prod(shape)) for shape, _ in layout.values()]
        parts = map(np.ravel, arrays.values()) if self.is_chief else [np.zeros(sum(sizes))]
        flat = self.broadcast_array(np.concatenate([[0.0], *parts], dtype=np.float64))[1:]
        pieces = np.split(flat, np.cumsum(sizes))
        return {
            key: piece.reshape(shape).astype(dtype)
            for (key, (shape, dtype)), piece in zip(layout.items(), pieces, strict=False)
        }
