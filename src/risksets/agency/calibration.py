"""Calibrates a model's thresholds, and stores their holdout results in its manifest."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets import __version__
from risksets.agency import identity
from risksets.agency.forecasts import encode_predictors
from risksets.agency.model import Model
from risksets.agency.outcomes import Outcomes
from risksets.agency.rule_errors import describe_cover_shortfalls, describe_degenerate_rule, format_level
from risksets.data.cohort import Cohort
from risksets.data.groups import MAX_UNBINNED_VALUES
from risksets.errors import InputError
from risksets.estimators.conformal.calibration import apply_thresholds, get_min_calibration_size
from risksets.estimators.conformal.sets import encode_sets, map_set_names
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.thresholds import find_cover_shortfalls
from risksets.reporting.cohort import format_span


def check_cover(cohort: Cohort, expected_groups: dict[str, list[str]]) -> None:
    """Raise InputError unless every group of `cover` and of `expected_groups` has enough calibration cases."""
    shortfalls = list(find_cover_shortfalls(cohort, cohort.study.alphas, expected_groups))
    if shortfalls:
        raise InputError(describe_cover_shortfalls(shortfalls, cohort))
    for column in cohort.study.cover:
        if (group_count := len(cohort.groupings.get_recorded(column).categories)) < 2:
            raise InputError(f"Each column in cover must have at least 2 groups; {column!r} has {group_count}.")


def calibrate_model(
    model: Model, cohort: Cohort, calibration: ScoredSamples, holdout: ScoredSamples
) -> tuple[Model, Assessment]:
    """Return `model` with thresholds from `calibration`, and its assessment on `holdout`."""
    study = cohort.study
    classes = cohort.classes
    rule = CalibratedRule.calibrate(calibration, study.alphas, cohort)
    if message := describe_degenerate_rule(rule, calibration, study.alphas, cohort):
        raise InputError(message)
    assessment = Assessment(cohort, holdout, rule, calibration.class_counts, study.alphas)

    def count_outcomes(codes: NDArray, names: dict[int, str], suppressed_codes: set[int]) -> dict[str, list[int]]:
        disclosable_codes = (
            set(np.unique(codes)) - suppressed_codes - cohort.find_suppressed(codes, holdout.row_indices)
        )
        return {
            name: holdout[codes == code].class_counts.tolist()
            for code, name in names.items()
            if code in disclosable_codes
        }

    capacity_outcomes = {}
    if study.capacity:
        capacity_assessment = replace(assessment, rule=replace(rule, name="capacity"))
        capacity_outcomes = count_outcomes(
            capacity_assessment.assigned, dict(enumerate(classes)), capacity_assessment.suppressed_classes
        )
    columns = encode_predictors(cohort.X("calibration"), model.manifest).T
    set_names = map_set_names(classes)
    calibration_set_codes = encode_sets(apply_thresholds(calibration.scores, rule.thresholds))
    model = _update_manifest(
        identity.record_split(model, "calibration", cohort),
        thresholds=[float(threshold) if np.isfinite(threshold) else None for threshold in rule.thresholds],
        capacity_threshold=rule.capacity_threshold,
        calibration_classes=calibration.class_counts.tolist(),
        design_effect=cohort.design_effect,
        predictors={
            name: predictor.model_copy(update={"calibration_counts": predictor.count_by_bin(column).tolist()})
            for (name, predictor), column in zip(model.manifest.predictors.items(), columns, strict=True)
        },
        cover_groups=_list_cover_groups(cohort),
        calibration_sets={name: int((calibration_set_codes == code).sum()) for code, name in set_names.items()},
        holdout_sets=count_outcomes(encode_sets(assessment.sets), set_names, assessment.suppressed_sets),
        holdout_at_capacity=capacity_outcomes,
        release=__version__,
        period=format_span(cohort),
    )
    return _update_manifest(model, fingerprint=model.compute_fingerprint()), assessment


def recalibrate_model(model: Model, outcomes: Outcomes) -> tuple[Model, Assessment]:
    """Return `model` calibrated on `outcomes`, which also replace its stored holdout counts, and its assessment."""
    samples = outcomes.samples
    study = model.manifest.study
    shortfalls = [
        f"class {label!r} has {count}, and {format_level(alpha, study)} needs {required_count}"
        for label, count, alpha in zip(study.classes, samples.class_counts, study.alphas, strict=True)
        if count < (required_count := get_min_calibration_size(alpha, outcomes.cohort.confidence))
    ]
    if shortfalls:
        raise InputError(
            f"There are too few cases to set a threshold: {'; '.join(shortfalls)}. Wait for more outcomes."
        )
    check_cover(outcomes.cohort, model.manifest.cover_groups)
    split_sizes = model.manifest.cases | {"calibration": len(samples)}
    model = _update_manifest(model, cases=split_sizes, is_recalibrated=True)
    return calibrate_model(model, outcomes.cohort, samples, samples)


def _list_cover_groups(cohort: Cohort) -> dict[str, list[str]]:
    """Binned numeric columns are omitted: each calibration computes new bins, which together contain every value."""
    return {
        name: list(cohort.groupings.get_recorded(name).categories)
        for name, column in cohort.cases[cohort.study.cover].items()
        if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= MAX_UNBINNED_VALUES
    }


def _update_manifest(model: Model, **changes: object) -> Model:
    return replace(model, manifest=model.manifest.model_copy(update=changes))
