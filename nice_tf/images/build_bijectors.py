"""From an architecture to the bijectors of a model of images, and to their cost."""

import math

import numpy as np

from nice_tf import bijectors
from nice_tf.bijectors.base import Shape
from nice_tf.bijectors.neighborhood import NeighborhoodSpec, get_weight_shapes
from nice_tf.bijectors.pyramid_plan import get_coarse_shape, plan_networks
from nice_tf.bijectors.scans import Scan, plan_scans
from nice_tf.data.schema import ImageSchema
from nice_tf.models.architecture import Architecture, Cost, estimate_cost
from nice_tf.models.base_distributions import build_standard_distribution
from nice_tf.models.build_bijectors import build_coupling_stack, get_network_spec
from nice_tf.models.flow_model import Arrays

_LOGIT_SCALE = 4.0
_LOCAL_PARTITION_AXES = ((0, 1, 2), (0, 2), (0, 1), (1, 2))
"""Of row, column and channel: those whose sum's parity gives the halves of a pair of couplings."""


def _get_local_network_spec(architecture: Architecture) -> bijectors.NetworkSpec:
    return bijectors.NetworkSpec(
        architecture.local_units,
        convolutional=True,
        pointwise_hidden=architecture.has_pointwise_local_layers,
    )


def _get_fine_network_spec(architecture: Architecture) -> NeighborhoodSpec:
    return NeighborhoodSpec(
        architecture.neighbor_count,
        architecture.fine_units,
        architecture.fine_block_count,
        can_copy=architecture.scan == "tiles",
    )


def _estimate_scan_cost(architecture: Architecture, scan: Scan, channel_count: int) -> Cost:
    shapes = get_weight_shapes(_get_fine_network_spec(architecture), scan, channel_count, 0)
    kernels = [shape[-2:] for key, shape in shapes.items() if "kernel" in key]
    cost = Cost.from_kernels(kernels, scan.stages.size)
    return cost._replace(parameter_count=sum(map(math.prod, shapes.values())))


def estimate_image_cost(architecture: Architecture, shape: Shape) -> Cost:
    """Return the cost of the networks on images of `shape`."""
    if not architecture.is_pyramid:
        half_size = 2 * shape[2]
        kernels = _get_local_network_spec(architecture).get_kernel_shapes(half_size, half_size)
        local = Cost.from_kernels(kernels, shape[0] * shape[1] // 4)
        local_costs = [local] * architecture.local_coupling_count
        return Cost.from_parts([*local_costs, estimate_cost(architecture, shape)])
    spacing, scans = plan_scans(architecture.scan, shape[0], shape[1], architecture.neighbor_count)
    costs = [_estimate_scan_cost(architecture, scan, shape[2]) for scan in scans]
    coarse_shape, spec = get_coarse_shape(shape, spacing), get_network_spec(architecture)
    plans = plan_networks(coarse_shape, spec, architecture.coupling_count, 0)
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
        axes = statistics["axes"] if architecture.has_convolutions else statistics["axes"][order]
        shape = steps[-1].latent_shape
        steps.append(bijectors.Whitening(axes, variances, shape=shape, name="whitening"))
    return steps


def _build_local_couplings(
    shape: Shape, architecture: Architecture, cond_dim: int, seed: int
) -> list[bijectors.FlowBijector]:
    """Return convolutional couplings of patches, and a flattening into a checkerboard's halves."""
    indices = np.indices((2, 2, shape[2]))
    partitions = [
        bijectors.Partition(indices[list(axes)].sum(0) % 2)
        for axes in _LOCAL_PARTITION_AXES[: architecture.local_partition_count]
    ]
    squeeze = bijectors.Squeeze(shape, name="squeeze")
    shape = squeeze.latent_shape
    couplings = [
        bijectors.AdditiveCoupling(
            shape,
            partition=partitions[index // 2 % len(partitions)],
            moves=index % 2,
            network=_get_local_network_spec(architecture),
            cond_dim=cond_dim,
            seed=seed * 1000 + 500 + index,
            name=f"local_{index}",
        )
        for index in range(architecture.local_coupling_count)
    ]
    order = bijectors.Partition(np.broadcast_to(partitions[0].mask, shape)).order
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
            scan=architecture.scan,
            fine_network=_get_fine_network_spec(architecture),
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
    if architecture.local_coupling_count:
        steps += _build_local_couplings(schema.shape, architecture, cond_dim, seed)
    return steps + build_coupling_stack(
        architecture,
        steps[-1].latent_shape,
        permutation_keys=statistics["permutation_keys"],
        cond_dim=cond_dim,
        seed=seed,
        partition=bijectors.Partition.contiguous(*partition.sizes),
    )
