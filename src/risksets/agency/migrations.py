"""Upgrades the manifest of an earlier model format, in memory. Its forecasts do not change."""

import datetime
import math
from typing import Any

import numpy as np

from risksets.data.disclosure import MIN_GROUP_SIZE, find_suppressed


def migrate_manifest(content: dict[str, Any], version: int) -> dict[str, Any]:
    """Convert `content`, the parsed `model.json` of format `version`, to the current format.

    Version 4 only adds keys that have defaults.
    """
    for target_version, migrate in [(2, _migrate_to_2), (3, _migrate_to_3)]:
        if version < target_version:
            content = migrate(content)
    return content


def _migrate_to_2(content: dict[str, Any]) -> dict[str, Any]:
    # Version 1 stored no calibration counts, but its holdout was drawn to be the same size.
    return content | {"calibration_classes": np.sum(list(content["holdout_sets"].values()), axis=0).tolist()}


def _migrate_to_3(content: dict[str, Any]) -> dict[str, Any]:
    study = content["study"]
    last_dates = content.get("last_dates", {})
    if study.get("follow_up_days"):
        # No case after the cutoff was labelled, so it is an upper bound for a date that was not stored.
        cutoff_date = datetime.date.fromisoformat(study["data_end"]) - datetime.timedelta(study["follow_up_days"])
        last_dates = dict.fromkeys(["training", "calibration"], cutoff_date) | last_dates
    min_count = math.ceil(MIN_GROUP_SIZE * content.get("design_effect", 1))
    return content | {
        "study": study | {"resolve": "most-serious"},
        "last_dates": last_dates,
        "two_valued_predictors": [name for name in study["predictors"] if name in study.get("derive", {})],
        "holdout_sets": _drop_small_cells(content["holdout_sets"], min_count),
        "holdout_at_capacity": _drop_small_cells(content.get("holdout_at_capacity", {}), min_count),
    }


def _drop_small_cells(counts: dict[str, list[int]], min_count: int) -> dict[str, list[int]]:
    """Versions 1 and 2 counted cases and not subjects, so `min_count` is a number of cases."""
    cells = np.repeat(list(counts), [min(sum(class_counts), min_count) for class_counts in counts.values()] or 0)
    disclosable_names = set(cells) - find_suppressed(cells, np.arange(len(cells)), minimum=min_count)
    return {name: class_counts for name, class_counts in counts.items() if name in disclosable_names}
