"""Charts that compare a table's held-out rows with samples.

`held_out` and `samples` are float64 `[row_count, column_count]` cells, and `held_out` may be empty.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from nice_tf.data.columns import Column
from nice_tf.data.schema import TableSchema
from nice_tf.data.value_formats import truncate_text
from nice_tf.report.charts import DATA_COLOR, MODEL_COLOR, render_chart
from nice_tf.report.section import EmbeddedImage

_GRID_COLUMN_COUNT = 4
_MAX_HISTOGRAM_COUNT = 16
_MAX_BIN_COUNT = 40
_MAX_CORRELATED_COLUMN_COUNT = 100
_MAX_TICK_COUNT = 4
_MAX_NAME_LENGTH = 18
_MAX_HORIZONTAL_LABEL_LENGTH = 4
_JITTER_RADIUS = 0.3


def _compute_limits(column: Column, cells: np.ndarray) -> tuple[float, float]:
    """Return an axis range that covers every category, or all but the most extreme numbers."""
    probabilities = [0, 1] if column.categories else [0.003, 0.997]
    lower, upper = np.nanquantile(cells, probabilities, method="nearest")
    return lower - column.resolution / 2, upper + column.resolution / 2


def _set_ticks(axis: Any, column: Column, limits: tuple[float, float]) -> None:
    ticks = column.choose_ticks(*limits, _MAX_TICK_COUNT)
    positions, labels = list(ticks), list(ticks.values())
    style = {}
    if axis.axis_name == "x" and max(map(len, labels), default=0) > _MAX_HORIZONTAL_LABEL_LENGTH:
        style = {"rotation": 45, "horizontalalignment": "right", "rotation_mode": "anchor"}
    axis.set_ticks(positions, labels, **style)


def _draw_histograms(axes: Any, column: Column, held_out: np.ndarray, samples: np.ndarray) -> None:
    lower, upper = _compute_limits(column, np.concatenate([held_out, samples]))
    # A bin spans whole steps of the column's grid, or rounded values would alias.
    bin_width = column.resolution * math.ceil((upper - lower) / column.resolution / _MAX_BIN_COUNT)
    edges = lower + bin_width * np.arange(math.ceil((upper - lower) / bin_width - 1e-6) + 1)
    for cells, style in (
        (held_out, {"color": DATA_COLOR, "fill": True, "alpha": 0.4, "linewidth": 0}),
        (samples, {"color": MODEL_COLOR, "linewidth": 1.3}),
    ):
        counts, _ = np.histogram(cells, edges)
        axes.stairs(counts / max(1, int(counts.sum())), edges, **style)
    axes.set(title=truncate_text(column.name, _MAX_NAME_LENGTH), yticks=[])
    _set_ticks(axes.xaxis, column, (lower, upper))


def render_marginals(
    schema: TableSchema, held_out: np.ndarray, samples: np.ndarray
) -> EmbeddedImage:
    """Render histograms of the first 16 modeled columns."""
    indices = schema.modeled_indices[:_MAX_HISTOGRAM_COUNT]

    def draw_grid(grid: np.ndarray) -> None:
        for axes, index in zip(grid.flat, indices, strict=False):
            _draw_histograms(axes, schema.columns[index], held_out[:, index], samples[:, index])
        for axes in grid.flat[len(indices) :]:
            axes.remove()

    caption = ", ".join(schema.names[index] for index in indices)
    grid_shape = math.ceil(len(indices) / _GRID_COLUMN_COUNT), min(_GRID_COLUMN_COUNT, len(indices))
    return render_chart(caption, draw_grid, grid_shape)


def _select_correlated_pairs(schema: TableSchema, samples: np.ndarray) -> list[list[int]]:
    """Return disjoint pairs of column indices, by descending absolute rank correlation."""
    indices = schema.modeled_indices[:_MAX_CORRELATED_COLUMN_COUNT]
    correlations = pd.DataFrame(samples[:, indices]).corr("spearman").abs().fillna(0)
    # The offset keeps uncorrelated pairs eligible, because 0 marks a pair that is not.
    priorities = np.triu(correlations + 1e-9, 1)
    pairs: list[list[int]] = []
    while priorities.any() and len(pairs) < _GRID_COLUMN_COUNT:
        pair = list(np.unravel_index(priorities.argmax(), priorities.shape))
        priorities[pair] = priorities[:, pair] = 0
        pairs.append([indices[index] for index in pair])
    return pairs


def _draw_scatter(
    axes: Any, columns: list[Column], cells: np.ndarray, samples: np.ndarray, color: str
) -> None:
    """Plot `[row_count, 2]` cells, within limits that `samples` of the same two columns set."""
    # Without jitter, all rows with the same discrete values would be one dot.
    jitter = [_JITTER_RADIUS * column.is_discrete for column in columns]
    points = cells + np.random.default_rng(0).uniform(-1, 1, cells.shape) * jitter
    axes.plot(*points.T, ".", markersize=2, alpha=0.4, color=color)
    limits = [_compute_limits(*pair) for pair in zip(columns, samples.T, strict=True)]
    for axis, column, axis_limits in zip((axes.xaxis, axes.yaxis), columns, limits, strict=True):
        _set_ticks(axis, column, axis_limits)
        axis.set_label_text(truncate_text(column.name, _MAX_NAME_LENGTH))
    axes.set(xlim=limits[0], ylim=limits[1])


def render_pairs(schema: TableSchema, held_out: np.ndarray, samples: np.ndarray) -> EmbeddedImage:
    """Render scatter plots of up to four column pairs: `held_out` above, `samples` below."""
    pairs = _select_correlated_pairs(schema, samples)

    def draw_grid(grid: np.ndarray) -> None:
        for (upper_axes, lower_axes), pair in zip(grid.T, pairs, strict=True):
            columns = [schema.columns[index] for index in pair]
            _draw_scatter(upper_axes, columns, held_out[:, pair], samples[:, pair], DATA_COLOR)
            _draw_scatter(lower_axes, columns, samples[:, pair], samples[:, pair], MODEL_COLOR)
            upper_axes.set(xlabel="", xticklabels=[])

    caption = "; ".join(" against ".join(schema.names[index] for index in pair) for pair in pairs)
    return render_chart(caption, draw_grid, (2, len(pairs)))
