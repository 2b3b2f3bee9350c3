"""Adam as PyTorch has it, optionally in the eigenbasis of each kernel's gradients.

With `use_preconditioner`, a kernel's gradient is rotated into the eigenbasis of its input-side
covariance, Adam runs there, and the update is rotated back. This is one-sided SOAP (Vyas et al.,
2024). The basis changes slowly, so it is updated only periodically.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from nice_tf.bijectors.base import MatmulFn, NamedWeights
from nice_tf.models.flow_model import Arrays
from nice_tf.training.config import TrainingConfig

_MAX_BASIS_SIZE = 1024
_MAX_STACKED_SIZE = 8192
"""Small weights are updated together, because each operation must be traced, compiled and run."""
_EMA_WINDOW_FRACTION = 0.1
"""The fraction of the steps so far that the running average of the weights covers."""
_COVARIANCE_DECAY = 0.95


def _assign_locally(variable: tf.Variable, value: tf.Tensor) -> None:
    """Write this replica's copy. All replicas compute the same value, so none has to wait."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)


def _compute_eigenbasis(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(np.nan_to_num(covariance))[1]


class _ParameterStack:
    """Weights of one shape and role, and their slots as `[matrix_count, inputs, outputs]`.

    A weight of rank 3 is a batch of matrices. Any other is one matrix.
    """

    def __init__(self, weights: NamedWeights, config: TrainingConfig) -> None:
        self.weights, self.config = weights, config
        self.is_kernel = "kernel" in next(iter(weights))
        self.slots = {
            slot: tf.Variable(value, trainable=False)
            for slot, value in self.get_initial_slots().items()
        }

    def stack(self, values: Mapping[str, tf.Tensor]) -> tf.Tensor:
        stacked = tf.stack([values[key] for key in self.weights])
        matrix_count = len(self.weights) * (stacked.shape[1] if stacked.shape.rank == 4 else 1)
        return tf.reshape(stacked, [matrix_count, -1, stacked.shape[-1]])

    def unstack(self, stacked: tf.Tensor) -> dict[str, tf.Tensor]:
        shape = [-1, *next(iter(self.weights.values())).shape]
        return dict(zip(self.weights, tf.unstack(tf.reshape(stacked, shape)), strict=True))

    def get_initial_slots(self) -> dict[str, tf.Tensor]:
        weights = self.stack(self.weights)
        matrix_count, input_size, _ = weights.shape
        slots = {"ema": weights} if self.config.use_ema else {}
        if self.config.use_preconditioner and self.is_kernel and 1 < input_size <= _MAX_BASIS_SIZE:
            basis = tf.eye(input_size, batch_shape=[matrix_count])
            slots |= {"basis": basis, "covariance": tf.zeros_like(basis)}
        zeros = tf.zeros_like(weights)
        return slots | {"first_moment": zeros, "second_moment": zeros}


class SoapAdam:
    """The optimizer. Gradients are passed in the order of `weights`.

    Args:
        weight_groups: The variables by key. A key that contains `kernel` gets weight decay and a
            preconditioner. Each group's gradient is clipped by its own norm.
        config: The hyperparameters.
        lr_multipliers: Multiples of the learning rate for some keys, along the last axis.
        max_weight_decays: Upper limits on `config.weight_decay` for some keys.
    """

    def __init__(
        self,
        weight_groups: Sequence[NamedWeights],
        config: TrainingConfig,
        lr_multipliers: Mapping[str, Any] | None = None,
        max_weight_decays: Mapping[str, float] | None = None,
    ) -> None:
        self.weight_groups, self.config = weight_groups, config
        self.weights = {key: weight for group in weight_groups for key, weight in group.items()}
        self.lr_multipliers = lr_multipliers or {}
        self.max_weight_decays = max_weight_decays or {}
        self.step_count = tf.Variable(0.0, trainable=False)
        self._stack_groups = [self._build_stacks(group) for group in weight_groups]
        self._stacks = [stack for stacks in self._stack_groups for stack in stacks]

    def _build_stacks(self, weights: NamedWeights) -> list[_ParameterStack]:
        similar: dict[Any, NamedWeights] = defaultdict(dict)
        for key, weight in weights.items():
            is_small = weight.shape.num_elements() <= _MAX_STACKED_SIZE
            similar[(*weight.shape, "kernel" in key) if is_small else key][key] = weight
        return [_ParameterStack(members, self.config) for members in similar.values()]

    def reset(self) -> None:
        """Forget all steps."""
        self.step_count.assign(0.0)
        for stack in self._stacks:
            for slot, value in stack.get_initial_slots().items():
                stack.slots[slot].assign(value)

    def get_state(self) -> Arrays:
        """Return the step count, and each slot as `KEY.SLOT`."""
        return {"step_count": self.step_count.numpy()} | {
            f"{key}.{slot}": values
            for stack in self._stacks
            for slot, variable in stack.slots.items()
            for key, values in zip(
                stack.weights, np.split(variable.numpy(), len(stack.weights)), strict=True
            )
        }

    def set_state(self, state: Arrays) -> None:
        self.step_count.assign(state["step_count"])
        for stack in self._stacks:
            for slot, variable in stack.slots.items():
                values = [state[f"{key}.{slot}"] for key in stack.weights]
                variable.assign(np.reshape(values, variable.shape))

    def get_ema_weights(self) -> Arrays:
        """Return the running average of each weight, or nothing without `use_ema`."""
        return {
            key: values.numpy()
            for stack in self._stacks
            if self.config.use_ema
            for key, values in stack.unstack(stack.slots["ema"]).items()
        }

    def _stack_gradients(
        self, gradients: Sequence[tf.Tensor], clipnorm: float | None = None
    ) -> list[tf.Tensor]:
        by_key = dict(zip(self.weights, gradients, strict=True))
        stacked: list[tf.Tensor] = []
        for stacks in self._stack_groups:
            group = [stack.stack(by_key) for stack in stacks]
            stacked += tf.clip_by_global_norm(group, clipnorm)[0] if clipnorm and group else group
        return stacked

    def apply_gradients(
        self,
        gradients: Sequence[tf.Tensor],
        lr: tf.Tensor,
        is_active: tf.Tensor | float = 1.0,
        matmul: MatmulFn = tf.matmul,
    ) -> None:
        """Take one step.

        Args:
            gradients: One for each weight.
            lr: The scalar learning rate.
            is_active: 1, or 0 for a padding step, which changes neither weights nor slots.
            matmul: Rotates the gradients into the eigenbasis, and the updates back.
        """
        config, step_count, lr = self.config, self.step_count + is_active, lr * is_active
        _assign_locally(self.step_count, step_count)
        first_rate, second_rate = (
            is_active * (1 - beta) for beta in (config.beta_1, config.beta_2)
        )
        first_scale, second_scale = (
            1 / (1 - beta ** tf.maximum(step_count, 1.0)) for beta in (config.beta_1, config.beta_2)
        )
        stacked = self._stack_gradients(gradients, config.global_clipnorm)
        for stack, gradient in zip(self._stacks, stacked, strict=True):
            slots = stack.slots
            if "basis" in slots:
                gradient = matmul(slots["basis"], gradient, transpose_a=True)
            first = (1 - first_rate) * slots["first_moment"] + first_rate * gradient
            second = (1 - second_rate) * slots["second_moment"] + second_rate * gradient * gradient
            _assign_locally(slots["first_moment"], first)
            _assign_locally(slots["second_moment"], second)
            updates = first * first_scale / (tf.sqrt(second * second_scale) + config.epsilon)
            if "basis" in slots:
                updates = matmul(slots["basis"], updates)
            is_decayed = config.weight_decay and stack.is_kernel
            for key, update in stack.unstack(updates).items():
                weight = self.weights[key]
                decay = min(config.weight_decay, self.max_weight_decays.get(key, np.inf))
                decayed = (1 - lr * decay) * weight if is_decayed else weight
                rate = lr * self.lr_multipliers[key] if key in self.lr_multipliers else lr
                _assign_locally(weight, decayed - rate * update)

    def update_statistics(self, gradients: Sequence[tf.Tensor]) -> None:
        """Update the gradients' covariances and the weights' average. Once for each call."""
        window = _EMA_WINDOW_FRACTION * self.step_count
        ema_rate = tf.minimum(1.0, self.config.steps_per_call / window)
        for stack, gradient in zip(self._stacks, self._stack_gradients(gradients), strict=True):
            slots = stack.slots
            if "covariance" in slots:
                outer = tf.matmul(gradient, gradient, transpose_b=True)
                _assign_locally(
                    slots["covariance"], _COVARIANCE_DECAY * slots["covariance"] + outer
                )
            if "ema" in slots:
                difference = stack.stack(stack.weights) - slots["ema"]
                _assign_locally(slots["ema"], slots["ema"] + ema_rate * difference)

    def update_eigenbasis(self) -> None:
        """Move to the covariances' current eigenbases, and rotate the moments with them."""
        all_slots = [stack.slots for stack in self._stacks if "basis" in stack.slots]
        covariances = [slots["covariance"].numpy() for slots in all_slots]
        # Matrices this small run several times faster one to a thread than threaded within.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.cpu_count()) as pool:
            bases = list(pool.map(_compute_eigenbasis, covariances))
        for slots, basis in zip(all_slots, bases, strict=True):
            rotation = tf.matmul(basis, slots["basis"], transpose_a=True)
            slots["first_moment"].assign(tf.matmul(rotation, slots["first_moment"]))
            slots["second_moment"].assign(tf.matmul(rotation * rotation, slots["second_moment"]))
            slots["basis"].assign(basis)
