"""`python -m benchmarks [SECTION ...]` prints the tables of docs/performance.md."""

import argparse

from benchmarks.harness import run_isolated

SECTIONS = {
    "steps": "steps.report_steps",
    "splines": "steps.report_splines",
    "inference": "steps.report_inference",
    "export": "export.report_optimizations",
    "mnist": "images.report_mnist",
    "likelihood": "likelihood.report_likelihood",
    "labels": "images.report_labels",
    "photographs": "images.report_photographs",
    "patches": "images.report_patches",
    "image_anomalies": "image_anomalies.report_foreign_images",
    "tables": "tables.report_tables",
    "retraining": "retraining.report_retraining",
    "anomalies": "tables.report_anomalies",
    "monitoring": "monitoring.report_monitoring",
    "serving": "serving.report_serving",
    "commands": "commands.report_commands",
    "scale": "commands.report_scale",
}
OPTIONAL_SECTIONS = {
    "baseline": "baseline.report_baseline",
    "table_baseline": "table_baseline.report_table_baseline",
}
"""Run only by name. They compare with the earlier checkout in NICE_TF_BASELINE."""

if __name__ == "__main__":
    targets = SECTIONS | OPTIONAL_SECTIONS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", choices=targets, help="default: all but the baselines"
    )
    for section in parser.parse_args().sections or SECTIONS:
        run_isolated(targets[section])
