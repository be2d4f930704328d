"""Describes why a study's decision rule is unusable. The commands and the report share these messages."""

import numpy as np

from risksets.data.cohort import Cohort
from risksets.data.messages import format_quoted, format_setting
from risksets.data.study import Study
from risksets.estimators.conformal.calibration import Alpha, Calibration, get_min_calibration_size
from risksets.estimators.conformal.sets import find_constant_assignment
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.thresholds import CoverShortfall

MAX_LISTED_GROUPS = 8


def format_level(alpha: float, study: Study) -> str:
    return f"alpha = {alpha:g}" + (f" with confidence = {study.confidence:g}" if study.confidence else "")


def describe_cover_shortfalls(shortfalls: list[CoverShortfall], cohort: Cohort, *, is_published: bool = False) -> str:
    """Describe why `cover` cannot be met, or return "". With `is_published`, suppressed groups are not named."""
    if not shortfalls:
        return ""
    causes = [
        f"{_format_group(column, group, cohort, is_published)} has fewer than {required_count} of class {label!r}"
        for column, group, label, required_count in shortfalls[:MAX_LISTED_GROUPS]
    ]
    return (
        "The cover setting needs enough calibration cases in every group and class, but "
        f"{'; '.join(dict.fromkeys(causes))}. That class would be in everyone's set. Use more cases; or fit with the "
        "group merged into another under [derive], or with the column removed from cover."
    )


def describe_degenerate_rule(
    rule: CalibratedRule, calibration: ScoredSamples, alpha: Alpha, cohort: Cohort, *, is_published: bool = False
) -> str:
    """Describe why `rule` assigns one class to every calibration case, or return "" if it does not."""
    class_index = find_constant_assignment(rule.assign_classes(calibration.scores))
    if class_index is None:
        return ""
    label = cohort.classes[class_index]
    class_alpha = np.broadcast_to(alpha, len(cohort.classes))[class_index]
    sample_count = calibration.class_counts[class_index]
    suggestion = "Raise alpha for that class, add predictors, or set a capacity."
    if rule.name == "capacity":
        cause = f"no score for {cohort.classes[0]!r} is above the capacity threshold, or too many are tied at it"
        suggestion = f"Raise capacity, add predictors or cases, or set {format_setting('resolve', 'most-serious')}."
    elif sample_count < (required_count := get_min_calibration_size(class_alpha, cohort.confidence)):
        cause = (
            f"that class has {sample_count} calibration cases, and a threshold at "
            f"{format_level(class_alpha, cohort.study)} needs {required_count}"
        )
        suggestion = "Raise alpha for that class, merge it with another class, or use more cases."
    elif group := _find_limiting_group(calibration, alpha, class_index, cohort):
        cause = f"the threshold that covers {_format_group(*group, cohort, is_published)} excludes nobody"
        suggestion = "Merge that group with another under [derive], remove its column from cover, or raise alpha."
    else:
        level = format_level(class_alpha, cohort.study)
        cause = f"at {level} its threshold excludes nobody, since the predictors separate too few cases"
    return f"The {rule.name} rule would assign {label!r} to everyone: {cause}. {suggestion}"


def _find_limiting_group(
    calibration: ScoredSamples, alpha: Alpha, class_index: int, cohort: Cohort
) -> tuple[str, str] | None:
    """Return a `cover` column and group whose threshold excludes no case, if the class's overall one excludes any."""
    min_score = calibration.scores[:, class_index].min()
    confidence = cohort.confidence
    if calibration.compute_thresholds(alpha, confidence)[class_index] <= min_score:
        return None
    for column in cohort.study.cover:
        groups = cohort.groupings.get_recorded(column)[calibration.row_indices]
        group_calibration = Calibration(calibration.scores, calibration.labels, groups.codes, len(groups.categories))
        thresholds = group_calibration.compute_thresholds(alpha, (), confidence)
        for group in groups.categories[thresholds[:, class_index] <= min_score]:
            return column, group
    return None


def _format_group(column: str, group: str, cohort: Cohort, is_published: bool) -> str:
    if is_published and group in cohort.find_suppressed(cohort.groupings.get_recorded(column), cohort.cases.index):
        return f"a small group of {column!r}"
    return f"the group {format_quoted([group])} of {column!r}"
