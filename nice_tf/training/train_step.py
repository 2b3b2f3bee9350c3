"""The compiled training step, many to a call."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions
from nice_tf.core import runtime, stateless_random
from nice_tf.models.trainable_model import Loss
from nice_tf.training.bfloat16_matmul import matmul_bfloat16
from nice_tf.training.config import TrainingConfig
from nice_tf.training.matmul_convolution import convolve_by_matmul
from nice_tf.training.soap_adam import SoapAdam

type LossFn = Callable[[Sequence[tf.Tensor], tf.Tensor, CallOptions, tf.Tensor | None], Loss]
"""Takes a batch, its rows' seeds, the networks' options and the activation noise's strength."""

_NOISE_DECAY_POWER = 0.25
"""A power of the learning rate. Noise that does not vanish would blur tight relations."""


def _choose_call_options(config: TrainingConfig, *, has_gpu: bool) -> CallOptions:
    """XLA on a CPU gains from bfloat16 in the matrix products alone, and loses elsewhere."""
    use_xla = config.use_xla or not config.is_short
    options = CallOptions(is_training=True, use_xla=use_xla, is_compiled=config.use_xla)
    if config.use_xla and not has_gpu:
        options = options._replace(convolve=convolve_by_matmul)
        if config.precision == "bfloat16":
            return options._replace(matmul=matmul_bfloat16)
    return options._replace(network_dtype=tf.as_dtype(config.precision))


def _convert_arguments(
    block: Sequence[Any], learning_rates: Any, first_step: int, step_count: int
) -> tuple[Any, ...]:
    rates = tf.constant(np.asarray(learning_rates, np.float32))
    block = tuple(map(tf.convert_to_tensor, block))
    return block, rates, tf.constant(first_step), tf.constant(step_count)


class CompiledTrainStep:
    """Trains on a block of batches in one call.

    The block, its noise and the loss stay on the device for the whole call. A row's noise depends
    on the seed, the step and its index in the global batch, so any number of replicas takes the
    same step as one device does.
    """

    def __init__(
        self,
        loss_fn: LossFn,
        optimizer: SoapAdam,
        seed: int,
        strategy: tf.distribute.Strategy,
        *,
        has_gpu: bool,
    ) -> None:
        self.loss_fn, self.optimizer, self.config = loss_fn, optimizer, optimizer.config
        self.seed, self.strategy, self.has_gpu = seed, strategy, has_gpu
        self.replica_count = strategy.num_replicas_in_sync
        self._has_statistics = self.config.use_preconditioner or self.config.use_ema
        self._options = _choose_call_options(self.config, has_gpu=has_gpu)
        # XLA compiles the whole loop where it can, and otherwise the parts that gain from it.
        compile_loop = self.config.use_xla and self.replica_count == 1
        compile_part = partial(tf.function, jit_compile=True, autograph=False)
        self._gradient_fn: Callable[..., Any] = self._compute_gradients
        self._update_fn: Callable[..., Any] = partial(
            optimizer.apply_gradients, matmul=self._options.matmul
        )
        if self._options.use_xla and not compile_loop:
            self._update_fn = compile_part(self._update_fn)
            if self.config.use_xla:
                self._gradient_fn = compile_part(self._gradient_fn)
        self.function = tf.function(self._run_steps, jit_compile=compile_loop, autograph=False)

    def __call__(
        self, block: Sequence[Any], learning_rates: Any, first_step: int, step_count: int
    ) -> tuple[float, float]:
        """Train, and return the mean loss and the mean `log_prob`.

        Args:
            block: Arrays of shape `[steps_per_call * batch_size, ...]`.
            learning_rates: `[steps_per_call]`.
            first_step: The index of the block's first step in the whole training.
            step_count: How many of the block's batches to train on.
        """
        with runtime.allow_tensor_float_32():
            means = self.function(
                *_convert_arguments(block, learning_rates, first_step, step_count)
            )
        loss, log_prob = means.numpy().tolist()
        return loss, log_prob

    @contextmanager
    def compile_in_background(self, block: Sequence[Any]) -> Iterator[None]:
        """Compile during the `with` block, by a call of no steps. Only for a new optimizer."""
        if self.has_gpu or self.replica_count > 1:  # A call runs all steps, or waits for peers.
            yield
            return
        arguments = _convert_arguments(block, np.zeros(self.config.steps_per_call), 0, 0)
        traced = self.function.get_concrete_function(*arguments)
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(traced, *arguments)
            yield
            call.result()

    def _compute_gradients(
        self, batch: Sequence[tf.Tensor], seeds: tf.Tensor, lr: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        config, noise_stddev = self.config, None
        if config.activation_noise_stddev:
            noise_stddev = config.activation_noise_stddev * (lr / config.lr) ** _NOISE_DECAY_POWER
        terms, log_prob = self.loss_fn(batch, seeds, self._options, noise_stddev)
        loss, log_prob = (tf.reduce_sum(values) / config.batch_size for values in (terms, log_prob))
        gradients = tf.gradients(loss, list(self.optimizer.weights.values()))
        return tf.stack([loss, log_prob]), list(map(tf.convert_to_tensor, gradients))

    def _run_replica_step(
        self, batch: Sequence[tf.Tensor], lr: tf.Tensor, step: tf.Tensor, is_active: Any
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        replica = tf.distribute.get_replica_context()
        row_count = self.config.batch_size // self.replica_count
        first_row = tf.cast(replica.replica_id_in_sync_group, tf.int32) * row_count
        if self.replica_count > 1:
            batch = [tf.gather(part, first_row + tf.range(row_count)) for part in batch]
        seeds = stateless_random.make_row_seeds(self.seed, row_count, first_row)
        means, gradients = self._gradient_fn(batch, stateless_random.fold_in(seeds, step), lr)
        if self.replica_count > 1:
            means, *gradients = replica.all_reduce("SUM", [means, *gradients])
        self._update_fn(gradients, lr, is_active)
        return means, gradients if self._has_statistics else []

    def _create_zero_gradients(self) -> list[tf.Tensor]:
        weights = self.optimizer.weights.values() if self._has_statistics else ()
        return [tf.zeros(weight.shape) for weight in weights]

    def _run_steps(
        self,
        block: Sequence[tf.Tensor],
        learning_rates: tf.Tensor,
        first_step: tf.Tensor,
        step_count: tf.Tensor,
    ) -> tf.Tensor:
        leading_shape = [self.config.steps_per_call, self.config.batch_size]
        batches = [tf.reshape(part, [*leading_shape, *part.shape[1:]]) for part in block]
        # A GPU would ask the host after every step whether to continue, unless the count is
        # static. So there the last call of a budget is padded with steps that change nothing.
        iteration_count = self.config.steps_per_call if self.has_gpu else step_count

        def keep_if_active(is_active: tf.Tensor, new: Any, old: Any) -> list[tf.Tensor]:
            return [tf.where(is_active > 0, *pair) for pair in zip(new, old, strict=True)]

        def run_step(
            index: tf.Tensor, total: tf.Tensor, previous_gradients: Any
        ) -> tuple[Any, ...]:
            is_active = tf.cast(index < step_count, tf.float32) if self.has_gpu else 1.0
            batch = [tf.gather(part, index) for part in batches]
            arguments = (batch, tf.gather(learning_rates, index), first_step + index, is_active)
            means, gradients = self.strategy.run(self._run_replica_step, arguments)
            if self.has_gpu:
                gradients = self.strategy.run(
                    keep_if_active, (is_active, gradients, previous_gradients)
                )
            means = self.strategy.experimental_local_results(means)[0]
            return index + 1, total + means * is_active, gradients

        _, total, gradients = tf.while_loop(
            lambda index, *_: index < iteration_count,
            run_step,
            (0, tf.zeros([2]), self.strategy.run(self._create_zero_gradients)),
            parallel_iterations=1,
        )
        if self._has_statistics:
            self.strategy.run(self.optimizer.update_statistics, (gradients,))
        return total / tf.cast(step_count, tf.float32)
