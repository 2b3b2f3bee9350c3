"""The orders in which a `PyramidFlow` visits its fine pixels, and the neighbors that each reads.

The pixels of a stage are independent given the earlier ones, so they must hardly correlate.

`tiles` covers the two finest scales. Each repeats the left pattern of stages, where a dot is a
pixel of a coarser scale. `wavefront` covers all but the first pixel, with the right pattern.

    .  4  .  6        .  1  2  3  4
    8  0 10  2        2  3  4  5  6
    .  7  .  5        4  5  6  7  8
   11  3  9  1        6  7  8  9 10

In a wavefront every pixel has the same neighbors, so one network learns from all of them, and
reaches a better likelihood. With tiles, the coarse scales lay out the whole image first.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_TILE = np.array([[-1, 4, -1, 6], [8, 0, 10, 2], [-1, 7, -1, 5], [11, 3, 9, 1]])
_TILE_SIDE = len(_TILE)
_TILE_SPACINGS = (2, 1)
_WAVEFRONT_SLOPE = 2


@dataclass(frozen=True, eq=False)
class Scan:
    """Pixels in groups that have the same neighbors. A slot may be outside the image.

    Attributes:
        shape: The height and the width of the image.
        coordinates: `[2, group_count, slot_count]`: each slot's row and column.
        stages: `[group_count, slot_count]`: each slot's stage. A stage lies within one group.
        neighbor_offsets: `[2, group_count, neighbor_count]`, nearest first.
    """

    shape: tuple[int, int]
    coordinates: np.ndarray
    stages: np.ndarray
    neighbor_offsets: np.ndarray

    @cached_property
    def slots(self) -> np.ndarray:
        """The flat indices of the slots inside the image, in the order of their stages."""
        order = self.stages.argsort(axis=None, kind="stable")
        is_inside = np.all(self.shape > self.coordinates.reshape(2, -1).T, 1)
        return order[is_inside[order]].astype(np.int32)

    @cached_property
    def pixel_indices(self) -> np.ndarray:
        """The index in the flat image of each of `slots`."""
        rows, columns = self.coordinates.reshape(2, -1)[:, self.slots]
        return rows * self.shape[1] + columns

    @cached_property
    def stage_bounds(self) -> np.ndarray:
        """The index in `slots` at which each stage starts, and then their count."""
        starts = np.unique(self.stages.flat[self.slots], return_index=True)[1]
        return np.append(starts, len(self.slots)).astype(np.int32)


def _list_offsets(neighbor_count: int) -> np.ndarray:
    """Return `[count, 2]` offsets by distance, of which a quarter is over `neighbor_count`."""
    radius = 2 + int(np.sqrt(2 * neighbor_count))
    offsets = np.array(list(itertools.product(range(-radius, radius + 1), repeat=2)), np.int32)
    return offsets[np.argsort(np.sum(offsets**2, 1), kind="stable")]


def _plan_tiles(height: int, width: int, spacing: int, neighbor_count: int) -> Scan:
    origins = np.array([np.argwhere(stage == _TILE)[0] for stage in range(_TILE.max() + 1)])
    step, offsets = _TILE_SIDE * spacing, _list_offsets(neighbor_count)
    corners = np.mgrid[:height:step, :width:step].reshape(2, 1, -1)
    coordinates = (corners + spacing * origins.T[..., None]).astype(np.int32)
    neighbors = [
        offsets[_TILE[*((origin + offsets) % _TILE_SIDE).T] < stage][:neighbor_count].T
        for stage, origin in enumerate(origins)
    ]
    stages = np.indices(coordinates.shape[1:])[0]
    return Scan((height, width), coordinates, stages, spacing * np.stack(neighbors, 1))


def _plan_wavefront(height: int, width: int, neighbor_count: int) -> Scan:
    direction, offsets = np.array([_WAVEFRONT_SLOPE, 1]), _list_offsets(neighbor_count)
    coordinates = np.indices((height, width), np.int32).reshape(2, -1)[:, 1:]
    coordinates = coordinates[:, np.argsort(direction @ coordinates, kind="stable")]
    neighbors = offsets[offsets @ direction < 0][:neighbor_count].T
    stages = direction @ coordinates
    return Scan((height, width), coordinates[:, None], stages[None], neighbors[:, None])


def plan_scans(
    name: str | None, height: int, width: int, neighbor_count: int
) -> tuple[int, list[Scan]]:
    """Return the spacing of the pixels that are left to the coarse scales, and the scans.

    Raises:
        ValueError: If `name` is not `tiles`, `wavefront` or None.
    """
    match name:
        case None:
            spacing, scans = 1, []
        case "tiles":
            spacing = 2 * _TILE_SPACINGS[0]
            scans = [_plan_tiles(height, width, step, neighbor_count) for step in _TILE_SPACINGS]
        case "wavefront":
            spacing, scans = max(height, width), [_plan_wavefront(height, width, neighbor_count)]
        case _:
            raise ValueError(f"scan must be 'tiles', 'wavefront' or None; got {name!r}.")
    return spacing, [scan for scan in scans if len(scan.slots)]
