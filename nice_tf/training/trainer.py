"""The training loop: steps, validation, keeping the best weights, and recovery from divergence."""

import logging
import math
import signal
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from nice_tf.core import runtime
from nice_tf.core.errors import SignalInterrupt, TrainingError
from nice_tf.core.signals import defer_signals
from nice_tf.models.flow_model import Arrays
from nice_tf.models.trainable_model import Loss
from nice_tf.training import lr_schedule
from nice_tf.training.callbacks import Callback, StepLogs
from nice_tf.training.objective import Objective
from nice_tf.training.soap_adam import SoapAdam
from nice_tf.training.state import Snapshot, TrainingState
from nice_tf.training.strategy_context import StrategyContext
from nice_tf.training.train_step import CompiledTrainStep

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_SECONDS = 30.0
_ROLLBACK_LR_FACTOR = 0.25
_MAX_ROLLBACK_COUNT = 12


class Trainer:
    """Minimizes an objective. The weights depend on the step alone, so resuming changes nothing.

    Each group of the optimizer's weights keeps the values at which its own validation loss was
    lowest, so a small network that overfits early does not stop a large one.
    """

    def __init__(
        self,
        objective: Objective,
        optimizer: SoapAdam,
        context: StrategyContext,
        *,
        seed: int = 0,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.objective, self.optimizer, self.config = objective, optimizer, optimizer.config
        self.context, self.callbacks = context, callbacks
        self.train_step = CompiledTrainStep(
            objective.loss_fn, optimizer, seed, context.strategy, has_gpu=context.device.has_gpu
        )
        self.state = TrainingState()
        self.best_weights: Arrays = {}
        self._monitored_log_prob = math.nan
        self._is_stop_requested = False
        self._step_durations: deque[float] = deque(maxlen=100)

    def restore(self, snapshot: Snapshot) -> None:
        """Continue from a checkpoint's snapshot. Empty `best_losses` are measured."""
        self.state, self.best_weights = snapshot.state, snapshot.best_weights
        if not self.state.best_losses:
            self._set_weights(self.best_weights)
            self.state.best_losses = self._average(self.objective.validate())[0].tolist()
        self._set_weights(snapshot.weights)
        self.optimizer.set_state(snapshot.optimizer_state)

    def train(self) -> TrainingState:
        """Train to the end of the budget, and leave the best weights in the variables.

        Raises:
            SignalInterrupt: After a checkpoint, on SIGINT or SIGTERM.
            TrainingError: If the loss keeps diverging.
        """
        self._start_time = time.monotonic() - self.state.seconds
        self._checkpoint_seconds = self.state.seconds
        with ExitStack() as stack:
            for callback in self.callbacks:
                stack.callback(callback.on_train_end)
                callback.on_train_begin(self.state)
            with defer_signals() as self._signals:
                if not self.best_weights:
                    self._evaluate_initial_weights()
                else:
                    self._compute_monitoring_loss()
                while not self._is_finished():
                    if not self._train_until_divergence():
                        self._roll_back()
                self._save_checkpoint()
            self._raise_if_signaled(self._synchronize_signal())
            self._set_weights(self.best_weights)
            for callback in self.callbacks:
                callback.on_best_weights()
        return self.state

    def _evaluate_initial_weights(self) -> None:
        with self.train_step.compile_in_background(next(iter(self.objective.iter_blocks(0)))):
            self.state.initial_loss = self._compute_monitoring_loss()
        runtime.release_freed_memory()
        self._validate()

    def _train_until_divergence(self) -> bool:
        """Train while whole blocks fit the budget. Return False if the loss diverged."""
        state, config = self.state, self.config
        for block in self.objective.iter_blocks(state.step):
            previous_step = state.step
            rates, step_count = lr_schedule.compute_learning_rates(
                config, state.step, state.seconds, self._get_seconds_per_step(), state.restart_step
            )
            for callback in self.callbacks:
                callback.on_steps_begin(state)
            rates *= _ROLLBACK_LR_FACTOR**state.rollback_count * self._synchronize_lr_multiplier()
            loss, log_prob = self.train_step(block, rates, state.step, step_count)
            state.step += step_count
            self._synchronize_clock(step_count)
            if self._has_diverged(loss):
                return False
            if lr_schedule.should_update_eigenbasis(previous_step, state.step, state.restart_step):
                self.optimizer.update_eigenbasis()

            interval = config.validation_interval
            is_validation_due = self._is_finished() or lr_schedule.crossed_interval(
                previous_step, state.step, interval
            )
            if is_validation_due and self._has_diverged(self._compute_monitoring_loss()):
                return False
            log_probs = {"train": self._monitored_log_prob if math.isnan(log_prob) else log_prob}
            logs = StepLogs(previous_step, float(rates[step_count - 1]), log_probs, None)
            if is_validation_due:
                logs = self._record_validation(logs)
            logs = logs._replace(remaining_seconds=self._estimate_remaining_seconds())
            for callback in self.callbacks:
                callback.on_steps_end(state, logs)
            self._is_stop_requested = self._synchronize_stop_request()
            if self._is_stop_requested and not is_validation_due:
                self._record_validation(logs)

            signal_number = self._synchronize_signal()
            if (
                signal_number
                or state.seconds - self._checkpoint_seconds >= CHECKPOINT_INTERVAL_SECONDS
            ):
                self._save_checkpoint()
            self._raise_if_signaled(signal_number)
            if self._is_finished() or step_count < config.steps_per_call:
                break
        return True

    def _record_validation(self, logs: StepLogs) -> StepLogs:
        """Validate, and return `logs` with the result."""
        state = self.state
        for callback in self.callbacks:
            callback.on_validation_begin(state, logs)
        log_prob, weights = self._validate()
        log_probs = logs.log_probs | {"validation": log_prob}
        state.history.append({"step": state.step, "seconds": state.seconds, **log_probs})
        for callback in self.callbacks:
            callback.on_validation_end(log_prob, weights)
        return logs._replace(log_probs=log_probs)

    def _is_finished(self) -> bool:
        state = self.state
        if self._is_stop_requested or lr_schedule.has_converged(self.config, state.history):
            return True
        if lr_schedule.should_stop_early(self.config, state.step, state.best_step):
            return True
        return bool(lr_schedule.get_budget_fraction(self.config, state.step, state.seconds) >= 1)

    def _get_seconds_per_step(self) -> float:
        """Return the recent mean, without the oldest call, as the very first one compiles."""
        return float(np.mean(list(self._step_durations)[1:] or [0.0]))

    def _estimate_remaining_seconds(self) -> float | None:
        if self._is_finished():
            return 0.0
        if len(self._step_durations) < 2:
            return None
        by_steps = (self.config.max_steps - self.state.step) * self._get_seconds_per_step()
        return min(by_steps, (self.config.max_seconds or math.inf) - self.state.seconds)

    def _synchronize_clock(self, step_count: int) -> None:
        elapsed = np.array([time.monotonic() - self._start_time])
        seconds = float(self.context.broadcast_array(elapsed)[0])
        self._step_durations.append((seconds - self.state.seconds) / step_count)
        self.state.seconds = seconds

    def _synchronize_lr_multiplier(self) -> float:
        """Return the product of the chief's callbacks' multipliers."""
        multiplier = math.prod(callback.lr_multiplier for callback in self.callbacks)
        return float(self.context.broadcast_array(np.array([multiplier], np.float64))[0])

    def _synchronize_stop_request(self) -> bool:
        """Return whether a callback of any worker has set `should_stop`."""
        should_stop = any(callback.should_stop for callback in self.callbacks)
        return bool(self.context.all_reduce_sum(np.array([float(should_stop)]))[0])

    def _synchronize_signal(self) -> int:
        """Return the number of a signal that any worker has received, or 0."""
        has_signal = self.context.all_reduce_sum(np.array([float(len(self._signals))]))[0]
        return [*self._signals, signal.SIGTERM][0] if has_signal else 0

    def _raise_if_signaled(self, signal_number: int) -> None:
        if signal_number:
            raise SignalInterrupt(f"Stopped at step {self.state.step:,}.", signal_number)

    def _get_weights(self) -> Arrays:
        return {key: weight.numpy() for key, weight in self.optimizer.weights.items()}

    def _set_weights(self, weights: Arrays) -> None:
        for key, weight in self.optimizer.weights.items():
            weight.assign(weights[key])

    def _average(self, loss: Loss) -> tuple[np.ndarray, float]:
        """Return the chief's mean of each term, and of `log_prob`."""
        means = np.column_stack([loss.terms, loss.log_prob]).mean(0, dtype=np.float64)
        means = self.context.broadcast_array(means)
        return means[:-1], float(means[-1])

    def _compute_monitoring_loss(self) -> float:
        losses, self._monitored_log_prob = self._average(self.objective.monitor())
        return float(losses.sum())

    def _has_diverged(self, loss: float) -> bool:
        """Return whether `loss` is not finite, worse than at the start, or far above the best."""
        size = self.objective.event_size * len(self.optimizer.weight_groups)
        # In a small batch, a few rows can be far less likely than the mean by chance.
        tolerance = 1 + 30 / self.config.batch_size
        limit = min(
            self.state.initial_loss + tolerance * (size / 4 + 3),
            sum(self.state.best_losses) + tolerance * (2 * size + 10),
        )
        return not -math.inf < loss <= limit

    def _validate(self) -> tuple[float, Arrays]:
        """Validate the EMA weights, and at the end the latest too. Return the better result."""
        state, latest, ema = self.state, self._get_weights(), self.optimizer.get_ema_weights()
        candidates = [ema] if ema and state.step else []
        if not candidates or self._is_finished():
            candidates.append(latest)
        log_probs = []
        for candidate in candidates:
            self._set_weights(candidate)
            losses, log_prob = self._average(self.objective.validate())
            log_probs.append(log_prob)
            if not self.best_weights:
                self.best_weights = candidate
                state.best_losses = np.fmin(losses, math.inf).tolist()
            for index in np.flatnonzero(losses < state.best_losses).tolist():
                group = self.optimizer.weight_groups[index]
                self.best_weights = self.best_weights | {key: candidate[key] for key in group}
                state.best_losses[index], state.best_step = float(losses[index]), state.step
        self._set_weights(latest)
        finite_log_probs = np.nan_to_num(log_probs, nan=-1e30, neginf=-1e30)
        return float(finite_log_probs.max()), candidates[finite_log_probs.argmax()]

    def _roll_back(self) -> None:
        """Return to the best weights, with a smaller learning rate."""
        state = self.state
        state.rollback_count += 1
        if state.rollback_count > _MAX_ROLLBACK_COUNT:
            raise TrainingError(
                f"The loss diverged {state.rollback_count} times, even at a lower learning rate."
            )
        logger.info(
            f"The loss diverged by step {state.step:,}. Returning to step {state.best_step:,} with "
            f"a learning rate of {self.config.lr * _ROLLBACK_LR_FACTOR**state.rollback_count:.3g}."
        )
        state.step = state.restart_step = state.best_step
        state.history = [entry for entry in state.history if entry["step"] <= state.step]
        self._set_weights(self.best_weights)
        self.optimizer.reset()
        for callback in self.callbacks:
            callback.on_rollback(state)
        if signal_number := self._synchronize_signal():
            self._save_checkpoint()
            self._raise_if_signaled(signal_number)

    def _save_checkpoint(self) -> None:
        self._checkpoint_seconds = self.state.seconds
        if not self._has_diverged(self._compute_monitoring_loss()):
            weights, optimizer_state = self._get_weights(), self.optimizer.get_state()
            for callback in self.callbacks:
                callback.on_checkpoint(
                    Snapshot(self.state, weights, self.best_weights, optimizer_state)
                )
