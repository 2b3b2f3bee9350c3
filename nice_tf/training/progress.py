"""Callbacks that show and record the progress of a training."""

import contextlib
import json
import logging
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from tqdm import tqdm

from nice_tf.core.atomic_write import write_text
from nice_tf.models.metrics import Metrics, format_primary_metric
from nice_tf.training.callbacks import Callback, StepLogs
from nice_tf.training.state import TrainingState

logger = logging.getLogger(__name__)

type UnitConverter = Callable[[float], Metrics]
"""Maps a mean log_prob to the metrics that are reported for it."""

_SECONDS_PER_LINE = 10


class ProgressLogger(Callback):
    """Shows a progress bar if `use_bar`, and otherwise logs a line every ten seconds."""

    def __init__(self, convert_units: UnitConverter, *, use_bar: bool) -> None:
        self._convert_units, self._use_bar = convert_units, use_bar
        self._bar: tqdm[Any] | None = None
        self._last_line_time = -math.inf
        self._validation_text = ""

    def on_train_begin(self, state: TrainingState) -> None:
        if self._use_bar:
            bar_format = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=1.0, file=sys.stdout, bar_format=bar_format, dynamic_ncols=True)

    def on_steps_end(self, state: TrainingState, logs: StepLogs) -> None:
        texts = {
            split: format_primary_metric(self._convert_units(log_prob))
            for split, log_prob in logs.log_probs.items()
        }
        if "validation" in texts:
            self._validation_text = f", validation {texts['validation']}"
        if (remaining := logs.remaining_seconds) is None:
            return
        line = f"step {state.step:,}: {texts['train']}{self._validation_text}"
        line += f", {tqdm.format_interval(remaining)} left"
        if self._bar is not None:
            self._bar.set_description_str(line, refresh=False)
            self._bar.update(state.seconds / (state.seconds + remaining) - self._bar.n)
        elif time.monotonic() - self._last_line_time > _SECONDS_PER_LINE or not remaining:
            self._last_line_time = time.monotonic()
            logger.info(line)

    def on_train_end(self) -> None:
        if self._bar is not None:
            self._bar.close()


class MetricsWriter(Callback):
    """Writes `metrics.jsonl` and TensorBoard's events to `directory`."""

    def __init__(self, convert_units: UnitConverter, directory: Path) -> None:
        self._convert_units, self._directory = convert_units, directory
        self._path = directory / "metrics.jsonl"
        self._event_writer: Any = None

    def on_train_begin(self, state: TrainingState) -> None:
        self._event_writer = tf.summary.create_file_writer(str(self._directory / "tensorboard"))
        self.on_rollback(state)

    def on_rollback(self, state: TrainingState) -> None:
        """Remove the lines of steps that will be taken again, and any truncated line."""
        if self._path.exists():
            lines = self._path.read_text().splitlines(keepends=True)
            complete_lines = (line for line in lines if line.endswith("}\n"))
            kept = (line for line in complete_lines if json.loads(line)["step"] <= state.step)
            write_text(self._path, "".join(kept))

    def on_steps_end(self, state: TrainingState, logs: StepLogs) -> None:
        scalars = {"lr": logs.lr} | {
            f"{split}_{unit}": value
            for split, log_prob in logs.log_probs.items()
            for unit, value in self._convert_units(log_prob).items()
        }
        record = {"step": state.step, "seconds": round(state.seconds, 3), **scalars}
        with self._path.open("a") as file:
            print(json.dumps(record), file=file)
        with self._event_writer.as_default(state.step):
            for name, value in scalars.items():
                tf.summary.write(name.replace("_", "/", 1), value)

    def on_train_end(self) -> None:
        if self._event_writer is not None:
            with contextlib.suppress(tf.errors.OpError):  # A full disk has been reported already.
                self._event_writer.close()
