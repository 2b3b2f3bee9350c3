"""Our side of the step and inference comparisons, through the package's public classes.

`benchmarks.baseline` calls the three `*_calls` functions in earlier checkouts too, so their names
and arguments must not change. Each returns `{name: (call, unit_count)}`.
"""

import tempfile
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.harness import measure_median_seconds
from nice_tf.core import runtime

runtime.configure_process()
runtime.initialize_tensorflow()

import tensorflow as tf  # noqa: E402

import nice_tf  # noqa: E402
from nice_tf.core.options import TrainOptions  # noqa: E402
from nice_tf.core.stateless_random import make_row_seeds  # noqa: E402
from nice_tf.modality import MODALITIES, read_training_data  # noqa: E402
from nice_tf.models.batch_predictor import BatchPredictor  # noqa: E402
from nice_tf.models.trainable_model import Loss, TrainableModel  # noqa: E402
from nice_tf.training.objective import build_objective  # noqa: E402
from nice_tf.training.soap_adam import SoapAdam  # noqa: E402
from nice_tf.training.strategy_context import StrategyContext  # noqa: E402
from nice_tf.training.trainer import Trainer  # noqa: E402


class Training(NamedTuple):
    """A new model and its trainer."""

    model: TrainableModel
    trainer: Trainer

    def make_step_arguments(self):
        """Return the arguments of one full call of `trainer.train_step`."""
        config = self.trainer.config
        block = tuple(map(tf.convert_to_tensor, next(iter(self.trainer.objective.iter_blocks(0)))))
        learning_rates = np.full(config.steps_per_call, config.lr, np.float32)
        return block, learning_rates, 0, config.steps_per_call


def make_pixels(size):
    return np.random.default_rng(0).integers(256, size=(1000, 2, size // 2), dtype=np.uint8)


def make_size_options(shape):
    """Return the options of `shape`: the event size, couplings, hidden layers and units."""
    return {"coupling": shape[1], "hidden": shape[2], "mid_dim": shape[3]}


def build_training(data, options, *, has_gpu=None, architecture=(), config=()):
    """Build a model and its trainer as `fit` does, but without data-dependent initialization.

    Args:
        data: What `fit` takes.
        options: The keywords of `fit`.
        has_gpu: Whether to build the step of a GPU; by default that of this machine.
        architecture: Fields of `Architecture` to replace.
        config: Fields of `TrainingConfig` to replace.
    """
    options, context = TrainOptions(**options), StrategyContext()
    if has_gpu is not None:
        context.device = context.device._replace(has_gpu=has_gpu, has_fast_bfloat16=has_gpu)
    splits = read_training_data(data, options)
    modality = MODALITIES[splits.schema.kind]
    architecture = replace(modality.choose_architecture(splits, options), **dict(architecture))
    config = replace(
        modality.choose_training_config(splits, architecture, options, context.device),
        **dict(config),
    )
    statistics = modality.fit_statistics(splits, architecture, 0)
    with context.strategy.scope():
        model = modality.build_model(splits.schema, architecture, statistics)
        multipliers = model.compute_lr_multipliers(
            config.scale_lr_multiplier, config.output_lr_multiplier
        )
        optimizer = SoapAdam(
            model.get_weight_groups(), config, multipliers, model.get_max_weight_decays()
        )
    objective = build_objective(BatchPredictor(model), splits, config, 0)
    return Training(model, Trainer(objective, optimizer, context))


def build_classic_training(shape, precision="float32", **overrides):
    options = {"preset": "classic", "precision": precision, **make_size_options(shape)}
    return build_training(make_pixels(shape[0]), options, **overrides)


def _make_step_call(training):
    arguments = training.make_step_arguments()

    def run_steps():
        loss, _ = training.trainer.train_step(*arguments)
        assert np.isfinite(loss)

    return run_steps, arguments[-1]


def measure_step_seconds(training):
    run_steps, step_count = _make_step_call(training)
    return measure_median_seconds(run_steps, 3, warmup_count=1) / step_count


def get_native_precisions():
    """Emulated bfloat16 is many times slower in PyTorch, which would bias the comparison."""
    return ("float32", "bfloat16") if runtime.has_fast_bfloat16() else ("float32",)


def step_calls(shape, precisions):
    """A step in each precision, and its lower bound: its FLOPs at a large product's rate."""
    size, coupling_count, hidden_layer_count, units = shape
    flops = 6 * 256 * coupling_count * (size * units + (hidden_layer_count - 1) * units**2)
    calls = {}
    for precision in precisions:
        matrix = tf.random.normal([2048, 2048], dtype=precision)
        calls[precision] = _make_step_call(build_classic_training(shape, precision))
        calls["floor", precision] = lambda m=matrix: (m @ m)[0, 0].numpy(), 2 * 2048**3 / flops
    return calls


def _select_density_training(training):
    """Return a table's training without its masked network and its smoothed density."""
    model, trainer = training

    def compute_loss(batch, seeds, options, noise_stddev):
        log_prob = model.distribution.log_prob(model.dequantize(batch[0], seeds), options=options)
        return Loss(-log_prob[:, None], log_prob)

    optimizer = SoapAdam([model.distribution.bijector.get_named_weights()], trainer.config)
    objective = replace(trainer.objective, loss_fn=compute_loss)
    return Training(model, Trainer(objective, optimizer, trainer.context))


def spline_calls(size, coupling_count, hidden_layer_count, units, row_count):
    """zuko's architecture and optimizer: ReLU, no mixing and plain Adam.

    `step` trains the density alone, as zuko does. `full step` also trains the networks that answer
    a table's conditional queries and rank its anomalies, as `fit` does.
    """
    table = np.random.default_rng(0).normal(size=(row_count, size))
    training = build_training(
        table,
        make_size_options((size, coupling_count, hidden_layer_count, units)),
        architecture={"use_mixing": False, "activation": "relu", "preprocessing": "standardize"},
        config={
            "use_preconditioner": False,
            "use_ema": False,
            "global_clipnorm": None,
            "weight_decay": 0.0,
            "lr": 1e-3,
        },
    )
    predictor, condition = BatchPredictor(training.model), np.zeros((row_count, 0))

    def sample():
        return predictor.sample(make_row_seeds(0, row_count), condition)

    return {
        "step": _make_step_call(_select_density_training(training)),
        "full step": _make_step_call(training),
        "scoring": (partial(predictor.log_prob, table, condition), 1),
        "sampling": (sample, 1),
    }


def fit_classic_flow(shape):
    options = {"preset": "classic", "max_iter": 1, **make_size_options(shape)}
    return nice_tf.fit(make_pixels(shape[0]), quiet=True, **options)


def make_signature_calls(flow, loaded, row_counts):
    """Return calls of the `log_prob` and `sample` signatures of `loaded`, for each row count."""

    def call_signature(name, **inputs):
        return [output.numpy() for output in loaded.signatures[name](**inputs).values()]

    calls = {}
    for row_count in row_counts:
        x, seeds = tf.constant(flow.sample(row_count)), tf.range(row_count, dtype=tf.int64)
        calls["log_prob", row_count] = partial(call_signature, "log_prob", x=x), 1
        calls["sample", row_count] = partial(call_signature, "sample", seed=seeds), 1
    return calls


def inference_calls(shape, row_counts):
    """The export's signatures, called from Python."""
    flow = fit_classic_flow(shape)
    with tempfile.TemporaryDirectory() as directory:
        loaded = tf.saved_model.load(flow.export(f"{directory}/model"))
    return make_signature_calls(flow, loaded, row_counts)
