"""One self-contained HTML page about a trained model."""

from nice_tf.report.render import write_report

__all__ = ["write_report"]
