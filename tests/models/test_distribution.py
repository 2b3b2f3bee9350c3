"""`FlowDistribution` is normalized, and it is what training, `Flow` and the signatures call."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

import nice_tf
from nice_tf.bijectors import CallOptions
from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.models.distribution import FlowDistribution
from nice_tf.queries.declarations import QUERIES
from nice_tf.serving.inference_optimization import optimize_for_inference
from nice_tf.serving.signatures import ServingFunctions
from nice_tf.serving.tensor_codec import write_field
from tests.models.samples import build_untrained_model, compute_log_prob
from tests.support import DIGITS, RUN_NAMES


@pytest.mark.parametrize("transform", ["additive", "affine", "spline"])
def test_table_density_integrates_to_one(transform):
    rng = np.random.default_rng(0)
    table = np.stack([rng.gamma(3, size=400), 50 + 4 * rng.normal(size=400)], 1)
    model = build_untrained_model(table, 0.1, transform=transform, coupling=3, mid_dim=8)
    t = np.linspace(-9, 9, 700)
    points = np.stack(np.meshgrid(3 + np.sinh(t), 50 + 3 * np.sinh(t), indexing="ij"), -1)
    areas = 3 * np.outer(np.cosh(t), np.cosh(t)) * (t[1] - t[0]) ** 2
    densities = np.exp(compute_log_prob(model, points.reshape(-1, 2)))
    assert densities @ areas.ravel() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_image_density_integrates_to_one(preset):
    pixels = np.random.default_rng(0).integers(40, 200, (300, 1, 1, 2))
    model = build_untrained_model(pixels, 0.1, preset=preset, coupling=2, hidden=1, mid_dim=8)
    assert model.architecture.preprocessing == "zca"
    axis = np.arange(-900, 1100, 4.0)
    points = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 1, 1, 2)
    assert np.exp(compute_log_prob(model, points)).sum() * 16 == pytest.approx(1, abs=0.005)


def compute_log_prob_by_interface(run, rows):
    flow = nice_tf.load(run.run_directory)
    given = {"label": np.arange(3)} if flow.schema.conditions else {}
    batch = flow.read_training_data().validation
    batch = batch.take(~np.isnan(batch.x).reshape(len(batch.x), -1).any(1)).take(slice(3))
    prepared = list(map(tf.constant, flow.model.prepare_batch(*batch, 0, 0)))
    loss = flow.model.compute_loss(prepared, make_row_seeds(0, 3), CallOptions(), None)
    functions = ServingFunctions(optimize_for_inference(flow.model))
    x = tf.cast(batch.x, flow.distribution.dtype)
    inputs = write_field(flow.model.layout, "x", x) | given
    return {
        "loss": -loss.terms[:, 0],
        "Flow.log_prob": flow.log_prob(rows, given=given),
        "signature": functions.call(QUERIES["log_prob"], inputs)["log_prob"],
    }


@pytest.mark.parametrize("run_name", RUN_NAMES)
def test_loss_flow_and_signature_call_one_log_prob(get_run, run_name, monkeypatch):
    run = get_run(run_name)
    rows = run.flow.sample(3) if run_name == "table_run" else DIGITS[:3]
    before = compute_log_prob_by_interface(run, rows)
    log_prob = FlowDistribution._log_prob
    monkeypatch.setattr(
        FlowDistribution, "_log_prob", lambda *args, **kwargs: log_prob(*args, **kwargs) + 7
    )
    for interface, after in compute_log_prob_by_interface(run, rows).items():
        np.testing.assert_allclose(after - before[interface], 7, atol=1e-3, err_msg=interface)


def test_log_prob_runs_each_network_once():
    distribution = build_untrained_model(
        DIGITS, transform="affine", coupling=2, hidden=1
    ).distribution
    function = tf.function(distribution.log_prob, autograph=False)
    graph = function.get_concrete_function(tf.constant(DIGITS[:2])).graph
    assert sum(operation.type == "MatMul" for operation in graph.get_operations()) == 4


def test_image_distribution_matches_flow_after_weight_update(image_run):
    flow = nice_tf.load(image_run.run_directory)
    distribution = flow.distribution
    assert isinstance(distribution, tfp.distributions.TransformedDistribution)
    assert isinstance(distribution.bijector, tfp.bijectors.Chain)
    assert len(distribution.trainable_variables) == len(flow.model.trainable_weights)
    x = distribution.sample([2, 3], seed=(0, 0))
    assert x.shape == (2, 3, 8, 8, 1)
    before = distribution.log_prob(x)
    flow.model.scaling.log_scale.assign_add(tf.ones(64))
    np.testing.assert_allclose(distribution.log_prob(x), distribution.log_prob(x.numpy()))
    assert np.abs(distribution.log_prob(x) - before).min() > 1
    np.testing.assert_allclose(
        distribution.log_prob(DIGITS[:4]), flow.log_prob(DIGITS[:4]), rtol=1e-5
    )


def test_conditional_distribution_matches_flow(conditional_image_run):
    flow = conditional_image_run.flow
    condition = flow.condition({"label": 3})
    assert flow.distribution.sample(2, condition=condition).shape == (2, 8, 8, 1)
    np.testing.assert_allclose(
        flow.distribution.log_prob(DIGITS[:4], condition=condition),
        flow.log_prob(DIGITS[:4], given={"label": 3}),
        rtol=1e-5,
    )


def test_table_distribution_matches_flow_and_stock_distribution(table_run):
    flow, distribution = table_run.flow, table_run.flow.distribution
    events = distribution.sample(5, seed=(0, 0))
    assert events.dtype == tf.float64
    log_prob = distribution.log_prob(events)
    assert np.isfinite(log_prob).all()
    rows = flow.model.from_event(events, tf.zeros([5, 0], tf.float64))
    np.testing.assert_allclose(log_prob, compute_log_prob(flow.model, rows.numpy()), rtol=1e-4)
    stock = tfp.distributions.TransformedDistribution(
        distribution.distribution, distribution.bijector
    )
    np.testing.assert_allclose(stock.log_prob(events), log_prob, rtol=1e-4)


def test_step_without_exact_gradient_makes_samples_not_reparameterized(monkeypatch):
    distribution = build_untrained_model(DIGITS[:100], coupling=2, mid_dim=8).distribution
    assert distribution.reparameterization_type == tfp.distributions.FULLY_REPARAMETERIZED
    step = distribution.bijector.bijectors[1]
    monkeypatch.setattr(type(step), "has_exact_gradient", False, raising=False)
    assert distribution.reparameterization_type == tfp.distributions.NOT_REPARAMETERIZED


def test_table_log_prob_accepts_float32():
    table = np.random.default_rng(0).normal(size=(200, 3))
    distribution = build_untrained_model(table, 0.1, transform="affine", mid_dim=8).distribution
    x = table[:5].astype(np.float32)
    expected = distribution.log_prob(x.astype(np.float64))
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(distribution.log_prob(tf.constant(x)), expected)
    np.testing.assert_array_equal(distribution.log_prob(x), expected)
