"""The report's sections on a model of a table."""

from collections.abc import Iterable

import numpy as np

from nice_tf.core.errors import format_option
from nice_tf.data.schema import Batch, TableSchema
from nice_tf.data.splits import DataSplits
from nice_tf.flow import Flow
from nice_tf.report.detection import build_detection_section
from nice_tf.report.row_selection import select_conditions, select_held_out_rows
from nice_tf.report.section import Section
from nice_tf.report.table_charts import render_marginals, render_pairs
from nice_tf.tabular.score_frames import find_top_cells

_CHART_ROW_COUNT = 2000
_RAREST_ROW_COUNT = 10


def _build_column_section(schema: TableSchema) -> Section:
    text = f"As they were inferred. {format_option('kind')} overrides this."
    rows = [[column.name, column.describe()] for column in schema.columns]
    return Section("Columns", text, rows=rows)


def _build_rarest_rows_section(flow: Flow, schema: TableSchema, held_out: Batch) -> Section:
    scores = flow.predictor.score(*held_out)
    indices = np.lexsort((-scores.anomaly_score, scores.quantile))[:_RAREST_ROW_COUNT]
    rarest = held_out.take(indices)
    columns: list[tuple[str, Iterable[str]]] = [
        ("log_prob", [f"{value:.1f}" for value in scores.log_prob[indices]]),
        ("quantile", [f"{value:.4f}" for value in scores.quantile[indices]]),
    ]
    text = f"Among {len(held_out.x):,} held-out rows."
    if "explain" in flow.predictor.query_names:
        top_cells = find_top_cells(flow.predictor, schema, rarest)
        columns += [("top_column", top_cells.names), ("expected_value", top_cells.expected_values)]
        text += " top_column holds the most unusual cell, where the others suggest expected_value."
    for column, cells in zip(schema.columns, rarest.x.T, strict=True):
        columns.append((column.name, column.format_cells(cells)))
    header, values = zip(*columns, strict=True)
    return Section("The rarest rows", text, header=header, rows=list(zip(*values, strict=True)))


def build_sections(flow: Flow, schema: TableSchema, splits: DataSplits | None) -> list[Section]:
    """Return the sections on a table. Without `splits`, the charts show samples alone."""
    conditions = select_conditions(schema, splits)
    samples = flow.predictor.sample_with_conditions(conditions, _CHART_ROW_COUNT)
    if splits is None:
        held_out = schema.to_batch(samples[:0])
    else:
        held_out = select_held_out_rows(splits, _CHART_ROW_COUNT)
    text = "Held-out rows in blue, and samples in orange."
    sections = [
        _build_column_section(schema),
        Section("Marginals", text, [render_marginals(schema, held_out.x, samples)]),
    ]
    if schema.event_size > 1:
        text = "The most strongly correlated columns: held-out rows above, samples below."
        sections.append(Section("Pairs", text, [render_pairs(schema, held_out.x, samples)]))
    if splits is not None:
        sections.append(build_detection_section(held_out.x, samples))
        sections.append(_build_rarest_rows_section(flow, schema, held_out))
    return sections
