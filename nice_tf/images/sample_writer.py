"""Grids of samples in the run directory."""

from dataclasses import dataclass
from pathlib import Path

from nice_tf.data.schema import Batch, ImageSchema
from nice_tf.images.image_grid import write_grid
from nice_tf.models.batch_predictor import BatchPredictor
from nice_tf.training.callbacks import Callback, StepLogs
from nice_tf.training.lr_schedule import crossed_interval
from nice_tf.training.state import TrainingState

_INTERVAL_STEPS = 500


@dataclass
class SampleWriter(Callback):
    """Writes `sample_size` samples, under the conditions of `batch`, every 500 steps."""

    schema: ImageSchema
    predictor: BatchPredictor
    batch: Batch
    sample_size: int
    run_directory: Path

    def _write(self, relative_path: str) -> None:
        samples = self.predictor.sample_with_conditions(self.batch.condition, self.sample_size)
        write_grid(self.run_directory / relative_path, samples, self.schema.maximum)

    def on_steps_end(self, state: TrainingState, logs: StepLogs) -> None:
        if crossed_interval(logs.previous_step, state.step, _INTERVAL_STEPS):
            self._write(f"samples/step-{state.step:06}.png")

    def on_best_weights(self) -> None:
        self._write("samples.png")
