"""What TFP's users expect of every bijector, of our `Chain` and of `flow.distribution`."""

import copy
import logging
import pickle
import warnings
from typing import Any, NamedTuple

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from nice_tf import bijectors as b
from nice_tf.tabular.autoregressive import AutoregressiveCoupling
from tests.bijectors.samples import BIJECTOR_BUILDERS, DENSE, make_inputs, randomize_weights
from tests.support import DIGITS, RUN_NAMES


class Subject(NamedTuple):
    """A bijector or a distribution, its inputs, and the weights that it must expose."""

    instance: Any
    x: tf.Tensor
    keywords: dict[str, Any]
    weights: list[tf.Variable]


def build_bijector_subject(name):
    bijector = BIJECTOR_BUILDERS[name]()
    weights = list(bijector.get_named_weights().values())
    if name == "keras_network":
        weights = [weight.value for weight in bijector.parameters["network"].weights]
    return Subject(randomize_weights(bijector), *make_inputs(bijector, 4), weights)


def build_chain_subject():
    steps = [b.AffineCoupling(4, network=DENSE, cond_dim=2, name="coupling"), b.Scaling(4)]
    weights = [weight for step in steps for weight in step.get_named_weights().values()]
    return Subject(randomize_weights(b.Chain(steps)), *make_inputs(steps[0], 4), weights)


def build_run_subject(flow):
    distribution = flow.distribution
    weights = list(distribution.bijector.get_named_weights().values())
    if flow.schema.kind == "table":
        weights += flow.model.network.get_named_weights().values()
        return Subject(distribution, distribution.sample(4, seed=(0, 1)), {}, weights)
    keywords = {"condition": flow.condition({"label": 3})} if flow.schema.conditions else {}
    return Subject(distribution, tf.constant(DIGITS[:4]), keywords, weights)


SUBJECTS = [
    pytest.param(name, marks=[pytest.mark.extended] if name.startswith("pyramid") else [])
    for name in (*BIJECTOR_BUILDERS, "chain", "autoregressive", *RUN_NAMES)
]


@pytest.fixture(scope="module", params=SUBJECTS)
def subject(request):
    if request.param in BIJECTOR_BUILDERS:
        return build_bijector_subject(request.param)
    if request.param == "chain":
        return build_chain_subject()
    if request.param in RUN_NAMES:
        return build_run_subject(request.getfixturevalue(request.param).flow)
    table_subject = build_run_subject(request.getfixturevalue("table_run").flow)
    (bijector,) = table_subject.instance.bijector.bijectors
    assert isinstance(bijector, AutoregressiveCoupling)
    return table_subject._replace(instance=bijector)


def to_stock_distribution(instance):
    if isinstance(instance, tfd.Distribution):
        base, bijector = instance.distribution, instance.bijector
    else:
        last_step = instance.bijectors[-1] if isinstance(instance, b.Chain) else instance
        base, bijector = tfd.Sample(tfd.Normal(0.0, 1.0), last_step.latent_shape), instance
    return tfd.TransformedDistribution(base, bijector, kwargs_split_fn=b.route_condition)


def compute_log_prob(instance, subject):
    if not isinstance(instance, tfd.Distribution):
        instance = to_stock_distribution(instance)
    return instance.log_prob(subject.x, **subject.keywords)


def compute_gradients(instance, subject):
    with tf.GradientTape() as tape:
        log_prob = compute_log_prob(instance, subject)
    gradients = tape.gradient(log_prob, instance.trainable_variables)
    return log_prob, [None if g is None else tf.convert_to_tensor(g) for g in gradients]


def collect_ids(variables):
    return sorted(map(id, variables))


def test_trainable_variables_are_complete(subject):
    holder = tf.Module()
    holder.instance = subject.instance
    for module in (subject.instance, to_stock_distribution(subject.instance), holder):
        assert collect_ids(module.trainable_variables) == collect_ids(subject.weights)


def test_copy_method_reuses_variables(subject):
    duplicate = subject.instance.copy()
    assert type(duplicate) is type(subject.instance)
    assert collect_ids(duplicate.trainable_variables) == collect_ids(subject.weights)
    np.testing.assert_array_equal(
        compute_log_prob(duplicate, subject), compute_log_prob(subject.instance, subject)
    )


@pytest.mark.parametrize(
    "clone",
    [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))],
    ids=["deep", "pickle"],
)
def test_clone_has_independent_weights_and_same_gradients(subject, clone):
    expected, expected_gradients = compute_gradients(subject.instance, subject)
    duplicate = clone(subject.instance)
    actual, gradients = compute_gradients(duplicate, subject)
    np.testing.assert_array_equal(actual, expected)
    assert len(gradients) == len(subject.weights)
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-5, atol=1e-6)
    for variable in duplicate.trainable_variables:
        variable.assign(0.5 * variable)
    np.testing.assert_array_equal(compute_log_prob(subject.instance, subject), expected)
    assert np.array_equal(compute_log_prob(duplicate, subject), expected) == (not subject.weights)


def test_tf_function_argument_reads_current_weights(subject):
    instance = copy.deepcopy(subject.instance)
    function = tf.function(lambda value: compute_log_prob(value, subject), autograph=False)
    for _ in range(2):
        expected = compute_log_prob(instance, subject)
        np.testing.assert_allclose(function(instance), expected, rtol=1e-4, atol=1e-4)
        for variable in instance.trainable_variables:
            variable.assign(0.9 * variable)
    assert function.experimental_get_tracing_count() == 1
    expected = compute_log_prob(instance, subject)
    actual = function(to_stock_distribution(instance))
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_sample_and_repr_emit_no_warning(subject, caplog):
    instance = subject.instance
    logger = tf.get_logger()
    logger.addHandler(caplog.handler)
    try:
        with (
            warnings.catch_warnings(record=True) as caught,
            caplog.at_level("WARNING", logger.name),
        ):
            warnings.simplefilter("always")
            is_distribution = isinstance(instance, tfd.Distribution)
            distribution = instance if is_distribution else to_stock_distribution(instance)
            sample = distribution.sample(4, seed=(0, 1), **subject.keywords)
            texts = [repr(distribution), str(distribution), repr(instance)]
    finally:
        logger.removeHandler(caplog.handler)
    assert (sample.shape, sample.dtype) == (subject.x.shape, subject.x.dtype)
    assert type(instance).__name__ in texts[-1]
    assert [str(warning.message) for warning in caught] == []
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []
