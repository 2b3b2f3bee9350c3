"""The description of a model's layers, and what they cost to run."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

OPTION_FIELDS = {
    "transform": "transform",
    "latent": "latent",
    "coupling": "coupling_count",
    "mid_dim": "hidden_units",
    "hidden": "hidden_layer_count",
    "mask_config": "mask_config",
}
"""The field of `Architecture` that each training option sets."""


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """With the schema and the statistics of the data, all that it takes to rebuild a model.

    Attributes:
        transform: additive, affine or spline couplings; or pyramid, the multi-scale flow of images.
        coupling_count: In a pyramid, the residual blocks of each coupling.
        preprocessing: For images unit, center, zca or logit; for tables standardize or marginals.
        partition: alternating or checkerboard. Ignored with `use_mixing`.
        use_mixing: Put an invertible linear map before each coupling.
        bin_count: The number of bins in a coupling's splines.
        data_dependent_init: Start as the identity with scales from the data, not as PyTorch would.
        masked_network_units: The width of a table's masked network; 0 where there is none.
        local_coupling_count: The small convolutional couplings before an image's dense ones. Their
            two hidden layers have `local_units`.
        has_pointwise_local_layers: Whether their middle convolution is 1 x 1.
        local_partition_count: How many ways of splitting a 2 x 2 patch they take in turn.
        scan: The order of a pyramid's fine pixels, tiles or wavefront. Their network reads
            `neighbor_count` pixels, and has `fine_block_count` blocks of `fine_units`.
        is_legacy_table: Whether `tabular/legacy/` builds the model. Only a migration sets it.
    """

    transform: str = "additive"
    latent: str = "logistic"
    coupling_count: int
    hidden_units: int
    hidden_layer_count: int
    mask_config: int = 1
    preprocessing: str = "center"
    partition: str = "alternating"
    activation: str = "relu"
    is_convolutional: bool = False
    use_mixing: bool = False
    bin_count: int = 8
    data_dependent_init: bool = True
    masked_network_units: int = 0
    local_coupling_count: int = 0
    local_units: int = 16
    has_pointwise_local_layers: bool = False
    local_partition_count: int = 1
    scan: str | None = None
    neighbor_count: int = 0
    fine_units: int = 0
    fine_block_count: int = 0
    is_legacy_table: bool = False

    @property
    def is_pyramid(self) -> bool:
        return self.transform == "pyramid"

    @property
    def has_convolutions(self) -> bool:
        return self.is_convolutional or self.local_coupling_count > 0


class Cost(NamedTuple):
    """The size of a model's networks. Multiplications and activations are counted for one row."""

    parameter_count: int
    multiplication_count: int
    activation_count: int

    @classmethod
    def from_kernels(cls, shapes: list[tuple[int, ...]], position_count: int) -> Cost:
        """Return the cost of a network with kernels of `shapes`, at `position_count` positions."""
        weight_count = sum(map(math.prod, shapes))
        activation_count = shapes[0][-2] + sum(shape[-1] for shape in shapes)
        return cls(weight_count, weight_count * position_count, activation_count * position_count)

    @classmethod
    def from_layers(cls, widths: list[int], position_count: int, is_convolutional: bool) -> Cost:
        """Return the cost of a network whose layers are all dense or all 3 x 3 convolutions."""
        window = (3, 3) if is_convolutional else ()
        return cls.from_kernels([(*window, *sizes) for sizes in pairwise(widths)], position_count)

    @classmethod
    def from_parts(cls, costs: list[Cost]) -> Cost:
        return cls(*map(sum, zip((0, 0, 0), *costs, strict=True)))

    @property
    def training_flops(self) -> int:
        """A multiplication and an addition, for the value and for its two gradients."""
        return 6 * self.multiplication_count


def count_squeeze_levels(image_shape: tuple[int, ...]) -> int:
    """Return how often, up to twice, both sides of an image can be halved."""
    return sum(math.gcd(*image_shape[:2]) % side == 0 for side in (2, 4))


def assign_squeeze_levels(architecture: Architecture, event_shape: tuple[int, ...]) -> list[int]:
    """Return, for each coupling, how often the image has been squeezed before it."""
    level_count = count_squeeze_levels(event_shape) if architecture.is_convolutional else 0
    count = architecture.coupling_count
    return [1 + index * level_count // count if level_count else 0 for index in range(count)]


def estimate_cost(architecture: Architecture, event_shape: tuple[int, ...]) -> Cost:
    """Return the cost of the couplings' networks on data of `event_shape`."""
    outputs_per_value = {"additive": 1, "affine": 2, "spline": 3 * architecture.bin_count - 1}
    costs = []
    for level in assign_squeeze_levels(architecture, event_shape):
        position_count = event_shape[0] * event_shape[1] // 4**level if level else 1
        half_size = max(1, math.prod(event_shape) // position_count // 2)
        widths = [half_size, *[architecture.hidden_units] * architecture.hidden_layer_count]
        widths.append(half_size * outputs_per_value[architecture.transform])
        costs.append(Cost.from_layers(widths, position_count, level > 0))
    return Cost.from_parts(costs)
