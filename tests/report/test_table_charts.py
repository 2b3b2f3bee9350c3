from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from nice_tf.data.columns import CategoryColumn, ContinuousColumn, DateColumn, WholeColumn
from nice_tf.data.schema import TableSchema
from nice_tf.report import charts, table_charts


def make_category_column(name, count):
    categories = tuple(f"Upper West Side {index}" for index in range(count))
    return CategoryColumn(name, maximum=count - 1, categories=categories)


COLUMNS = (
    make_category_column("a category with a very long column name", 2),
    make_category_column("dropoff_zone", 200),
    make_category_column("pickup_borough", 4),
    DateColumn("day", 19_000, 19_400),
    DateColumn("time of day", 19_000.1, 19_000.6, 1 / 86_400),
    ContinuousColumn("Unix timestamp in seconds", 1.7e9, 1.7e9 + 3, 1e-3),
    WholeColumn("balance", -250_000, 9_000_000),
    ContinuousColumn("tiny", 1e-9, 5e-9, 1e-12),
)


def get_label_boxes(axes):
    labels = [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.get_yticklabels()]
    tick_labels = axes.get_xticklabels()
    # The boxes of parallel rotated labels overlap although the text does not, so they are merged.
    is_rotated = any(label.get_rotation() for label in tick_labels)
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    tick_boxes = [label.get_window_extent() for label in tick_labels if label.get_text()]
    return boxes + ([tick_boxes[0].union(tick_boxes)] if is_rotated and tick_boxes else tick_boxes)


@pytest.mark.parametrize("render", [table_charts.render_marginals, table_charts.render_pairs])
@pytest.mark.parametrize("column_count", [2, len(COLUMNS)])
def test_labels_neither_overlap_nor_leave_the_image(monkeypatch, render, column_count):
    drawn_charts = []

    def record_figure(figure):
        drawn_charts.append(figure)
        return FigureCanvasAgg(figure)

    monkeypatch.setattr(charts, "FigureCanvasAgg", record_figure)
    columns = COLUMNS[:column_count]
    rng = np.random.default_rng(0)
    cells = np.stack([rng.uniform(column.minimum, column.maximum, 500) for column in columns], 1)
    cells[:, :3] = np.rint(cells[:, :3])
    render(TableSchema(columns, header=()), cells, cells)

    (figure,) = drawn_charts
    boxes = [box for axes in figure.axes for box in get_label_boxes(axes)]
    assert len(boxes) > column_count
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
