"""Renders one person's notice: the assigned class, its holdout outcomes and the reasons for it."""

from pathlib import Path

import numpy as np

from risksets.agency import explanations
from risksets.agency.forecasts import encode_predictors, get_class_names, get_set_names
from risksets.agency.model import Model
from risksets.agency.new_cases import Batch
from risksets.data.scoring_rules import Fault
from risksets.data.study import DecisionRule
from risksets.errors import InputError
from risksets.reporting.model_identity import format_identity
from risksets.reporting.pages import render_template

#: The text that a notice shows for each fault.
FAULT_TEXTS = {
    Fault.MISSING_VALUE: "is blank",
    Fault.UNSEEN_CATEGORY: "has an entry that no past case had",
    Fault.NOT_A_NUMBER: "should be a number, and is not",
    Fault.IMPOSSIBLE_NUMBER: "has a number that is not possible",
}


def find_row_index(batch: Batch, case_id: str) -> int:
    """Return the index of the row with `case_id`. Several rows may have it only if their predictors are equal."""
    row_indices = np.flatnonzero(batch.ids == case_id.strip())
    if not len(row_indices):
        similar_ids = batch.ids[batch.ids.str.lstrip("0").str.lower() == case_id.strip().lstrip("0").lower()]
        suggestion = f" Is it {similar_ids.iloc[0]!r}?" if len(similar_ids) else ""
        raise InputError(f"No case has {batch.ids.name} {case_id!r}.{suggestion}")
    if len(batch.predictors.iloc[row_indices].drop_duplicates()) > 1:
        first_row, second_row, *_ = batch.ids.index[row_indices]
        raise InputError(
            f"{len(row_indices)} differing rows have the id {case_id!r}, such as {first_row} and {second_row}. "
            "Keep one."
        )
    return int(row_indices[0])


def render_notice(model: Model, batch: Batch, row_index: int, rule: DecisionRule) -> str:
    manifest = model.manifest
    classes = manifest.study.classes
    cases = encode_predictors(batch.predictors.iloc[[row_index]], manifest)
    scores = model.compute_scores(cases)
    sets = model.predict_sets(scores)
    assigned = model.assign_classes(scores, rule)
    (case,) = cases
    (class_index,) = assigned
    (set_name,) = get_set_names(sets, classes)
    (label,) = get_class_names(assigned, classes)
    counts = manifest.holdout_at_capacity.get(label) if rule == "capacity" else manifest.holdout_sets.get(set_name)
    contributions = explanations.list_contributions(model, case)
    return render_template(
        "notice.html",
        case_id=batch.ids.iloc[row_index],
        identity=format_identity(model.identity),
        is_recalibrated=manifest.is_recalibrated,
        study=manifest.study,
        set_classes=[name for name, is_in_set in zip(classes, sets[0], strict=True) if is_in_set],
        assigned=label,
        rule=rule,
        is_in_every_set=rule != "capacity" and class_index >= 0 and not manifest.thresholds[class_index],
        is_low_margin=not explanations.is_stable(model, scores, rule).item(),
        outcome_counts=dict(zip(classes, counts or [0] * len(classes), strict=True)),
        record=explanations.format_record(manifest, batch.predictors.iloc[row_index], case),
        raising=[contribution for contribution in contributions if contribution.effect > 0],
        lowering=[contribution for contribution in contributions if contribution.effect < 0],
    )


def render_unscored_notice(model: Model, batch: Batch, row_index: int) -> str:
    """Render the page for a case whose record has faults."""
    study = model.manifest.study
    reasons = []
    for fault in batch.get_row_faults(row_index):
        # A derived value quotes its inputs, which may be dates.
        value = "" if fault.predictor in study.derive else fault.texts.iloc[fault.row_indices.searchsorted(row_index)]
        text = FAULT_TEXTS[fault.kind]
        if fault.kind == Fault.NOT_A_NUMBER and fault.predictor in study.compute:
            text, value = "comes from two dates, and one of them looks wrong", ""
        reasons.append((study.get_title(fault.predictor), text, value))
    context = {"study": study, "identity": format_identity(model.identity), "reasons": reasons}
    return render_template("no_forecast.html", case_id=batch.ids.iloc[row_index], **context)


def render_no_forecast(case_id: str) -> str:
    """Render the page for a case that could not be found or read."""
    return render_template("no_forecast.html", case_id=case_id)


def is_notice_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>Notice of risk forecast: case " in file.read(1000)
