"""Upgrading stored data to the current format. No other module knows the earlier ones.

Each step upgrades a `Document` in place, and changes the parts that it has. An archive of formats
1 to 5 states no version, and a resumed run can hold one that is older than its `run.json`. Such an
archive takes every step, so the first four must leave the arrays of a later format as they are.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nice_tf.storage.versioned_files import Record


@dataclass
class Document:
    """`run.json`, an export's description, or an archive's header and sections."""

    record: Record
    sections: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        return self.sections.get("statistics", {})


def _rename_keys(mapping: dict[str, Any], new_keys: Mapping[str, str]) -> None:
    renamed = {new_keys.get(key, key): value for key, value in mapping.items()}
    mapping.clear()
    mapping.update(renamed)


def _migrate_1_to_2(document: Document) -> None:
    """The images' Gaussian gains a spectrum, which was flat."""
    if "residual" in document.statistics:
        document.statistics.setdefault("spectrum", np.ones_like(document.statistics["residual"]))


def _migrate_2_to_3(document: Document) -> None:
    """Tables gain optional boosted trees, which earlier runs do without."""


def _migrate_3_to_4(document: Document) -> None:
    """The trees' one weight becomes the weights of all columns."""
    _rename_keys(document.statistics, {"tree_share": "shares"})


def _migrate_4_to_5(document: Document) -> None:
    """The damping of the regressor's correction is stored. It was a constant."""
    if "shares" in document.statistics:
        document.statistics.setdefault("reach", np.array(3.0))


def _rename_metadata_keys(record: Record) -> None:
    _rename_keys(record, {"recipe": "training_config", "figures": "metrics"})
    schema, architecture = record["schema"], record["architecture"]
    _rename_keys(schema, {"given": "condition_names", "named": "named_columns"})
    for column in schema["columns" if schema["kind"] == "table" else "conditions"]:
        _rename_keys(
            column,
            {
                "low": "minimum",
                "high": "maximum",
                "step": "resolution",
                "below": "lower_censoring_width",
                "above": "upper_censoring_width",
            },
        )
    _rename_keys(architecture, {"from_data": "data_dependent_init"})
    preprocessing = architecture["preprocessing"]
    new_names = {"centre": "center", "standardise": "standardize"}
    architecture["preprocessing"] = new_names.get(preprocessing, preprocessing)
    architecture |= {"masked_network_units": 0, "local_couplings": 0}
    if config := record["training_config"]:
        config.setdefault("jitter", 0.0)
        _rename_keys(
            config,
            {
                "scale_rate": "scale_lr_multiplier",
                "output_rate": "output_lr_multiplier",
                "jitter": "activation_noise_stddev",
                "clip": "global_clipnorm",
                "precondition": "preconditioner",
                "anneal": "lr_decay",
                "average": "ema",
                "patience": "early_stopping_steps",
                "validate_every": "validation_interval",
            },
        )
    record["training_config"] = config or None


def _add_reader_settings(record: Record) -> None:
    """State how the data was read then: caseless categories, dates in UTC, and 8-bit files."""
    schema = record["schema"]
    for column in schema["columns" if schema["kind"] == "table" else "conditions"]:
        column |= {"category_matching": "caseless", "ordered": False, "min_year": 1969}
        column |= dict.fromkeys(("date_format", "date_template", "time_zone"), "")
    if schema["kind"] == "images":
        record["options"]["bit_depth"] = "8"


def _rename_model_arrays(document: Document) -> None:
    _rename_keys(
        document.statistics,
        {
            "spreads": "stddevs",
            "residual": "residual_variances",
            "shuffles": "permutation_keys",
            "condition_centre": "condition_means",
            "condition_spread": "condition_stddevs",
            "components": "proposal_component_count",
            "regressor": "regressor_scales",
            "shares": "regressor_weights",
            "shrinkage": "shrinkage_weights",
            "reach": "damping_scale",
        },
    )
    weights = document.sections["model"]
    weights["reference_scores"] = -weights.pop("reference")[::-1]  # It held log_prob, ascending.
    _rename_keys(
        weights,
        {
            "guide.log_shares": "proposal.log_weights",
            "guide.means": "proposal.means",
            "guide.roots": "proposal.precision_cholesky",
        },
    )


def _move_progress_to_header(document: Document) -> None:
    progress = json.loads(str(document.sections.pop("")["progress"]))
    _rename_keys(progress, {"retreats": "rollback_count", "restarted_at": "restart_step"})
    progress |= {"initial_loss": -progress.pop("first"), "best_losses": [-progress.pop("best")]}
    document.record["state"] = progress
    slots = {"mean": "first_moment", "square": "second_moment", "average": "ema"}
    optimizer = document.sections["optimizer"]
    new_keys = {
        key: f"{key.removesuffix(old)}{new}"
        for key in optimizer
        for old, new in slots.items()
        if key.endswith(f".{old}")
    }
    _rename_keys(optimizer, new_keys | {"count": "step_count"})


def _migrate_5_to_6(document: Document) -> None:
    """The keys become standard terms, and a checkpoint's progress moves to its header."""
    if document.record:
        _rename_metadata_keys(document.record)
        _add_reader_settings(document.record)
    if "model" in document.sections:
        _rename_model_arrays(document)
    if "optimizer" in document.sections:
        _move_progress_to_header(document)


def _drop_keys_of_other_kinds(schema: Record) -> None:
    """Every column had the keys of all kinds."""
    keys_by_kind = {
        "category": ("categories", "category_matching", "ordered"),
        "date": ("date_format", "date_template", "time_zone", "min_year"),
    }
    for column in (*schema.get("columns", ()), *schema.get("conditions", ())):
        for kind in keys_by_kind.keys() - {column["kind"]}:
            for key in keys_by_kind[kind]:
                del column[key]


def _pop_censoring_widths(schema: Record) -> dict[str, list[float]]:
    """Return how far each column's intervals at `minimum` and at `maximum` extend outward."""
    columns = (*schema.get("columns", ()), *schema.get("conditions", ()))
    return {
        f"{end}_censoring_widths": [column.pop(f"{end}_censoring_width") for column in columns]
        for end in ("lower", "upper")
    }


def _migrate_6_to_7(document: Document) -> None:
    """Columns keep the keys of their own kind. A table without a masked network is a legacy one."""
    record = document.record
    if not (schema := record.get("schema")):
        return
    _drop_keys_of_other_kinds(schema)
    widths = _pop_censoring_widths(schema)
    if architecture := record.get("architecture"):
        is_legacy = schema["kind"] == "table" and not architecture["masked_network_units"]
        architecture["is_legacy_table"] = is_legacy
        record["legacy_statistics"] = widths if is_legacy else {}


_STEPS: tuple[Callable[[Document], None], ...] = (
    _migrate_1_to_2,
    _migrate_2_to_3,
    _migrate_3_to_4,
    _migrate_4_to_5,
    _migrate_5_to_6,
    _migrate_6_to_7,
)


def migrate(document: Document, version: int | None) -> Document:
    """Upgrade `document` from `version`, which is None for an archive that states none.

    Raises:
        KeyError: If the document lacks a part that its version has.
    """
    for step in _STEPS[(version or 1) - 1 :]:
        step(document)
    return document
