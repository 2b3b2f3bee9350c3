"""From an architecture to the bijectors of a model of images, and to their cost."""

import math

import numpy as np

from nice_tf import bijectors
from nice_tf.bijectors.base import Shape
from nice_tf.bijectors.pyramid_plan import plan_networks
from nice_tf.data.schema import ImageSchema
from nice_tf.models.architecture import Architecture, Cost, estimate_cost
from nice_tf.models.base_distributions import build_standard_distribution
from nice_tf.models.build_bijectors import build_coupling_stack, get_network_spec
from nice_tf.models.flow_model import Arrays

_LOGIT_SCALE = 4.0
_LOCAL_NETWORK = bijectors.NetworkSpec(units=16, hidden=2, convolutional=True)


def estimate_image_cost(architecture: Architecture, shape: Shape) -> Cost:
    """Return the cost of the networks on images of `shape`."""
    if not architecture.is_pyramid:
        widths = _LOCAL_NETWORK.get_widths(2 * shape[2], 2 * shape[2])
        local = Cost.from_layers(widths, shape[0] * shape[1] // 4, is_convolutional=True)
        local_costs = [local] * architecture.local_coupling_count
        return Cost.from_parts([*local_costs, estimate_cost(architecture, shape)])
    plans = plan_networks(shape, get_network_spec(architecture), architecture.coupling_count, 0)
    costs = []
    for input_size, output_size, spec, grid_shape in plans.values():
        widths = spec.get_widths(input_size, output_size)
        costs.append(Cost.from_layers(widths, math.prod(grid_shape), spec.convolutional))
    return Cost.from_parts(costs)


def get_preprocessing_moments(statistics: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's mean and standard deviation, which retraining must not change."""
    mean, stddevs = (
        statistics.get(f"preprocessing_{key}", statistics[key]) for key in ("mean", "stddevs")
    )
    return mean, stddevs


def _build_preprocessing(
    schema: ImageSchema, architecture: Architecture, statistics: Arrays, order: np.ndarray
) -> list[bijectors.FlowBijector]:
    kind, shape = architecture.preprocessing, schema.shape
    mean, stddevs = get_preprocessing_moments(statistics)
    center, scale = mean.reshape(shape), schema.maximum + 1.0
    if architecture.transform == "spline":
        scale = float(stddevs.mean())
    steps: list[bijectors.FlowBijector] = []
    if kind == "unit":
        center = np.full(shape, -0.5)
    elif kind == "logit":
        steps.append(bijectors.Logit(shape, -0.5, schema.maximum + 0.5, name="logit"))
        fraction = (center.mean() + 0.5) / (schema.maximum + 1)
        center, scale = np.full(shape, np.log(fraction / (1 - fraction))), _LOGIT_SCALE
    steps.append(bijectors.Rescale(center, scale, name="rescale"))
    if not architecture.has_convolutions:
        steps.append(bijectors.FlattenPermute(shape, order=order, name="permute"))
    if kind == "zca":
        variances = statistics["variances"] / scale**2
        steps.append(bijectors.Whitening(statistics["axes"][order], variances, name="whitening"))
    return steps


def _build_local_couplings(
    shape: Shape, count: int, cond_dim: int, seed: int
) -> list[bijectors.FlowBijector]:
    """Return convolutional couplings on a checkerboard, and a flattening into its two halves."""
    squeeze = bijectors.Squeeze(shape, name="squeeze")
    shape, partition = squeeze.latent_shape, bijectors.Partition.checkerboard((2, 2, shape[2]))
    couplings = [
        bijectors.AdditiveCoupling(
            shape,
            partition=partition,
            moves=index % 2,
            network=_LOCAL_NETWORK,
            cond_dim=cond_dim,
            seed=seed * 1000 + 500 + index,
            name=f"local_{index}",
        )
        for index in range(count)
    ]
    order = bijectors.Partition(np.broadcast_to(partition.mask, shape)).order
    return [squeeze, *couplings, bijectors.FlattenPermute(shape, order=order, name="permute")]


def build_image_bijectors(
    schema: ImageSchema, architecture: Architecture, statistics: Arrays, cond_dim: int, seed: int
) -> list[bijectors.FlowBijector]:
    """Return the bijectors in order from the pixels to the latents."""
    if architecture.is_pyramid:
        pyramid = bijectors.PyramidFlow(
            schema.shape,
            schema.maximum + 1,
            latent=build_standard_distribution(architecture.latent),
            network=get_network_spec(architecture),
            block_count=architecture.coupling_count,
            cond_dim=cond_dim,
            seed=seed,
            name="pyramid",
        )
        return [pyramid]
    partition = (
        bijectors.Partition.checkerboard(schema.shape)
        if architecture.partition == "checkerboard"
        else bijectors.Partition.alternating(schema.event_size)
    )
    # With the halves gathered once, the couplings split and merge them without a gather.
    steps = _build_preprocessing(schema, architecture, statistics, partition.order)
    if count := architecture.local_coupling_count:
        steps += _build_local_couplings(schema.shape, count, cond_dim, seed)
    return steps + build_coupling_stack(
        architecture,
        steps[-1].latent_shape,
        permutation_keys=statistics["permutation_keys"],
        cond_dim=cond_dim,
        seed=seed,
        partition=bijectors.Partition.contiguous(*partition.sizes),
    )
