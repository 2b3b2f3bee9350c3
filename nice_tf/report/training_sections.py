"""The sections of every report: the likelihood and the learning curves."""

from typing import Any

from nice_tf.data.splits import DataSplits
from nice_tf.flow import Flow
from nice_tf.models.metrics import convert_log_prob_units, format_metrics, format_primary_metric
from nice_tf.report.baselines import compare_with_baseline
from nice_tf.report.charts import DATA_COLOR, MODEL_COLOR, render_chart
from nice_tf.report.section import Section


def _build_likelihood_section(flow: Flow, splits: DataSplits | None) -> Section:
    rows = [
        [f"This flow, {split_name}", format_metrics(flow.metrics[split_name])]
        for split_name in ("validation", "test")
        if flow.metrics[split_name]
    ]
    text = "Held-out likelihood, with dequantization noise."
    if splits is not None and (comparison := compare_with_baseline(flow, splits)):
        for name, log_prob in (
            ("This flow", comparison.flow_log_prob),
            (comparison.baseline_name, comparison.baseline_log_prob),
        ):
            metric = format_primary_metric(convert_log_prob_units(flow.schema, log_prob))
            rows.append([f"{name}, on the same {comparison.row_count:,} rows", metric])
        margin = comparison.flow_log_prob - comparison.baseline_log_prob
        winner = "The flow" if margin >= 0 else f"The simpler model ({comparison.baseline_name})"
        text += f" {winner} wins, by {abs(margin):,.2f} nats an example."
        if flow.schema.conditions:
            text += " Only the flow is given the condition."
    return Section("Likelihood", text, rows=rows)


def _build_learning_curve_section(flow: Flow) -> Section:
    history, metrics = flow.metadata.history, flow.metrics
    has_bits = "bits_per_dim" in metrics["validation"]
    metric_key, unit = ("bits_per_dim", "bits/dim") if has_bits else ("log_prob", "nats a row")

    def draw_curves(axes: Any) -> None:
        steps = [entry["step"] for entry in history]
        for split_name, color in (("train", DATA_COLOR), ("validation", MODEL_COLOR)):
            values = [
                convert_log_prob_units(flow.schema, entry[split_name])[metric_key]
                for entry in history
            ]
            axes.plot(steps, values, ".-", color=color, label=split_name)
        axes.axvline(metrics["best_step"], color="gray", linestyle=":", label="weights kept")
        axes.set(xlabel="step", ylabel=unit)
        axes.legend()

    text = f"{metrics['steps']:,} steps in {metrics['seconds']:.0f} seconds."
    if (config := flow.metadata.training_config) and config.use_ema:
        text += " Validation uses a running average of the weights, so it can be ahead of training."
    return Section("Training", text, [render_chart("Learning curves", draw_curves)])


def build_sections(flow: Flow, splits: DataSplits | None) -> list[Section]:
    """Return the sections that do not depend on the kind of data."""
    return [_build_likelihood_section(flow, splits), _build_learning_curve_section(flow)]
