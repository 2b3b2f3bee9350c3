"""Assembling the report's sections and writing the page."""

from collections.abc import Callable
from pathlib import Path

import jinja2

from nice_tf.core.atomic_write import write_text
from nice_tf.core.errors import format_option
from nice_tf.data.splits import DataSplits
from nice_tf.flow import Flow
from nice_tf.report import image_sections, table_sections, training_sections
from nice_tf.report.section import Section

SECTION_BUILDERS: dict[str, Callable[..., list[Section]]] = {
    "images": image_sections.build_sections,
    "table": table_sections.build_sections,
}


def write_report(flow: Flow, splits: DataSplits | None, path: Path) -> None:
    """Write the HTML report of a trained model.

    Args:
        flow: The model.
        splits: Its training data. If None, the sections that need it are omitted, and the page
            says so.
        path: The output file.
    """
    sections = [
        *training_sections.build_sections(flow, splits),
        *SECTION_BUILDERS[flow.schema.kind](flow, flow.schema, splits),
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nice_tf.report", "."), autoescape=True
    )
    page = environment.get_template("page.html").render(
        metadata=flow.metadata,
        layers=flow.model.describe_layers(),
        sections=sections,
        has_training_data=splits is not None,
        dataset_option=format_option("dataset"),
    )
    write_text(path, page)
