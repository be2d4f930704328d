"""Formats the summary that `forecast` prints: a batch's counts, faults and drift from the calibration cases."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.agency.forecasts import Forecasts
from risksets.agency.manifest import Manifest
from risksets.agency.model import Model
from risksets.agency.new_cases import Batch
from risksets.data.messages import format_count, format_setting
from risksets.data.study import DecisionRule
from risksets.evaluation import drift
from risksets.reporting.model_identity import format_identity
lazy from risksets.reporting.checks import format_shift


def format_batch_summary(model: Model, batch: Batch, forecasts: Forecasts, rule: DecisionRule) -> str:
    table = forecasts.table
    scored_count = table["set"].count()
    lines = [f"{format_count(len(table), 'case')}: {scored_count:,} scored, {len(table) - scored_count:,} not scored."]
    for fault in sorted(batch.faults, key=lambda fault: -len(fault.row_indices)):
        lines.append(f"  {len(fault.row_indices):,} with {fault.kind}: {fault.predictor}{fault.hint}")
    lines.append(format_identity(model.identity))
    assigned_counts = table["assigned"].value_counts(sort=False)
    assignments = ", ".join(f"{label} {count:,}" for label, count in assigned_counts.items())
    lines.append(f"Assigned by the {rule} rule: {assignments}.")
    if rule != (stored_rule := model.get_rule()):
        lines.append(
            f"The model's own rule is {stored_rule}, which notices follow unless explain is given --resolve {rule}. To "
            f"make this the rule of every command, set {format_setting('resolve', rule)} in the study file and fit "
            "again."
        )
    lines += filter(None, [model.describe_degeneracy(rule)])
    if missing_id_count := (batch.ids == "").sum():
        lines.append(f"{format_count(missing_id_count, 'row has', 'rows have')} no id.")
    if duplicate_id_count := len(table) - max(missing_id_count - 1, 0) - batch.ids.nunique():
        lines.append(f"{format_count(duplicate_id_count, 'row has', 'rows have')} the id of an earlier row.")
    if scored_count < drift.MIN_BATCH_SIZE:
        lines.append(f"Drift was not checked: that takes {drift.MIN_BATCH_SIZE} scored cases.")
    elif shifts := find_batch_shifts(model.manifest, forecasts.input_counts, table["set"]):
        lines += ["Drift from the calibration cases, so coverage may not hold. Check the file, and consider refitting:"]
        lines += [f"  {format_shift(shift, model.manifest.study)}" for shift in shifts]
    else:
        lines.append("Inputs and sets are in line with calibration. A change in outcomes would not show here.")
    return "\n".join(lines)


def find_batch_shifts(manifest: Manifest, input_counts: dict[str, NDArray], set_names: pd.Series) -> list[drift.Shift]:
    """Compare the distributions of each predictor and of the sets with those of the calibration cases."""
    histograms = [
        drift.Histogram(name, predictor.bin_labels, np.array(predictor.calibration_counts), input_counts[name])
        for name, predictor in manifest.predictors.items()
    ]
    set_counts = set_names.value_counts(sort=False)
    reference_counts = np.array([manifest.calibration_sets.get(name, 0) for name in set_counts.index])
    histograms.append(
        drift.Histogram("the mix of sets", list(set_counts.index), reference_counts, set_counts.to_numpy())
    )
    return drift.find_shifts(histograms)
