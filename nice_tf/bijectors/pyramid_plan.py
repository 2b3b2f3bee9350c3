"""The coarse stages of a `PyramidFlow` and the sizes of its networks, from the image's shape."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nice_tf.bijectors import pixel_mixture
from nice_tf.bijectors.conditioner import NetworkSpec

_OFFSETS = ((1, 1), (0, 1), (1, 0))
"""Of the subimages that are split off. The diagonal is first, so the others have four neighbors."""


class Stage(NamedTuple):
    """The pixels that one coupling transforms.

    Attributes:
        rows: Their rows in the image.
        columns: Their columns.
        grid_shape: The size of the networks' grid. On an odd side it may exceed `shape` by 1.
        known_count: The number of subimages of this scale that precede the stage.
    """

    rows: range
    columns: range
    grid_shape: tuple[int, int]
    known_count: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def window(self) -> tuple[int, int]:
        """The number of rows and columns of the coarser image that surround a pixel."""
        return 1 + (self.rows.start > 0), 1 + (self.columns.start > 0)

    @property
    def pixel_count(self) -> int:
        return len(self.rows) * len(self.columns)


class NetworkPlan(NamedTuple):
    input_size: int
    output_size: int
    spec: NetworkSpec
    grid_shape: tuple[int, int]


def get_coarse_shape(shape: Sequence[int], spacing: int) -> tuple[int, int, int]:
    """Return the shape of every `spacing`-th row and column of an image."""
    return -(-shape[0] // spacing), -(-shape[1] // spacing), shape[2]


def iter_stages(height: int, width: int) -> Iterator[Stage]:
    """Yield the stages from coarse to fine. With a side of 1, some of them have no pixels."""
    yield Stage(range(1), range(1), (1, 1), 0)
    for scale in reversed(range((max(height, width) - 1).bit_length())):
        spacing = 2**scale
        grid_shape = (len(range(0, height, 2 * spacing)), len(range(0, width, 2 * spacing)))
        for known_count, (row, column) in enumerate(_OFFSETS, 1):
            rows = range(row * spacing, height, 2 * spacing)
            yield Stage(rows, range(column * spacing, width, 2 * spacing), grid_shape, known_count)


def plan_networks(
    shape: Sequence[int], spec: NetworkSpec, block_count: int, cond_dim: int
) -> dict[str, NetworkPlan]:
    """Return the networks by name. The arguments are those of `PyramidFlow`."""
    height, width, channel_count = shape
    output_size = 1 + pixel_mixture.count_parameters(channel_count)  # A shift comes first.
    plans: dict[str, NetworkPlan] = {}
    previous_grid, units = (1, 1), spec.units
    for index, stage in enumerate(iter_stages(height, width)):
        grid = stage.grid_shape
        block = replace(spec, convolutional=grid != (1, 1), zero_output=True)
        linear = replace(block, hidden=0, zero_output=False)
        pointwise = replace(linear, convolutional=False)
        if grid != previous_grid:
            plans[f"upsample_{index}"] = NetworkPlan(units, 4 * units, pointwise, previous_grid)
        previous_grid = grid
        if not stage.pixel_count:
            continue
        input_size = channel_count * (1 + stage.known_count) + cond_dim
        plans[f"input_{index}"] = NetworkPlan(input_size, units, linear, grid)
        for block_index in range(block_count):
            plans[f"block_{index}_{block_index}"] = NetworkPlan(units, units, block, grid)
        output = replace(pointwise, zero_output=True)
        plans[f"output_{index}"] = NetworkPlan(units, output_size, output, grid)
    return plans
