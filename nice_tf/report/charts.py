"""Drawing charts without pyplot, so that no window opens and no global state changes."""

import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from nice_tf.report.section import EmbeddedImage, embed_image

DATA_COLOR = "#2a6fb0"
MODEL_COLOR = "#e07b28"

_SINGLE_CHART_INCHES = (6.4, 3.0)
_SUBPLOT_INCHES = (2.45, 2.4)
_MIN_GRID_WIDTH_INCHES = 3.5
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # A column name may contain dollar signs.
}


def render_chart(
    caption: str, draw: Callable[[Any], None], grid_shape: tuple[int, int] | None = None
) -> EmbeddedImage:
    """Render a chart, with margins that fit its labels.

    Args:
        caption: The text below the image.
        draw: Draws on its argument: one `Axes`, or an array of them with shape `grid_shape`.
        grid_shape: `(row_count, column_count)` for a grid of subplots.
    """
    row_count, column_count = grid_shape or (1, 1)
    size = _SINGLE_CHART_INCHES
    if row_count * column_count > 1:
        width = max(_MIN_GRID_WIDTH_INCHES, _SUBPLOT_INCHES[0] * column_count)
        size = (width, _SUBPLOT_INCHES[1] * row_count)
    # Matplotlib warns of glyphs that its font lacks. The caption holds the names in full.
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(size, dpi=100, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        draw(figure.subplots(row_count, column_count, squeeze=grid_shape is None))
        canvas.draw()
    return embed_image(caption, Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
