"""The checks of the agency's report and `evaluate`, as data. `reporting.checks` formats them."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.groups import NOT_RECORDED
from risksets.estimators.conformal.calibration import apply_thresholds
from risksets.estimators.conformal.sets import is_in_caseload
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.baseline import compare_auc
from risksets.evaluation.coverage import find_undercovered_classes
from risksets.evaluation.coverage_distribution import (
    compute_acceptance_interval,
    compute_undercoverage_p_value,
    is_undercovered,
)
from risksets.evaluation.drift import Shift
from risksets.evaluation.gap_tests import ANY_CLASS, GapTests, list_comparisons
from risksets.evaluation.intervals import bootstrap_scalar, estimate_proportion
from risksets.evaluation.plausibility import Implausibility
from risksets.evaluation.ranking import build_mean_auc
from risksets.evaluation.rule_gaps import RuleGap, find_rule_gaps
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts, SetMetrics
from risksets.evaluation.status import Status, has_too_many_unscored

MIN_USEFUL_AUC = 0.6
#: Coverage cannot pass where its acceptance interval reaches this far below the target.
MAX_ACCEPTED_SHORTFALL = 0.25


class FailureReason(Enum):
    """Why a check failed."""

    TOO_MANY_UNSCORED = auto()
    IMPLAUSIBLE_ACCURACY = auto()
    LOW_AUC = auto()
    WORSE_THAN_BASELINE = auto()
    UNDERCOVERAGE = auto()
    DRIFT = auto()
    GROUP_GAP = auto()
    RULE_GAP = auto()
    UNUSABLE_RULE = auto()
    OVER_CAPACITY = auto()


class UnknownReason(Enum):
    """Why a check is unknown."""

    POSSIBLE_LEAKAGE = auto()
    REVERSED_BASELINE = auto()
    UNREADABLE_BASELINE = auto()
    ABSENT_CLASS = auto()
    TOO_FEW_CASES = auto()
    NO_THRESHOLD = auto()
    NO_AUDIT_COLUMN = auto()
    SMALL_GROUPS = auto()
    NO_CAPACITY = auto()


@dataclass(frozen=True)
class Check:
    #: None if the check passed.
    reason: FailureReason | UnknownReason | None
    #: Under TOO_FEW_CASES, about how many times as many cases would settle it if its estimate stayed as it is.
    sample_factor: float = field(default=np.nan, kw_only=True)

    @property
    def status(self) -> Status:
        if self.reason is None:
            return Status.PASSED
        return Status.FAILED if isinstance(self.reason, FailureReason) else Status.UNKNOWN


@dataclass(frozen=True)
class DataCheck(Check):
    scored_count: int
    unscored_count: int
    leakage_warnings: list[str]
    implausibility: Implausibility | None = None


@dataclass(frozen=True)
class BaselineCheck(Check):
    #: The result of `baseline.compare_auc`.
    comparison: dict[str, float]
    #: Under UNREADABLE_BASELINE, the reader's error.
    error: str = ""


@dataclass(frozen=True)
class DiscriminationCheck(Check):
    #: The estimate and its interval.
    auc: pd.Series


@dataclass(frozen=True)
class CoverageCheck(Check):
    by_class: pd.DataFrame
    #: The classes that `reason` concerns.
    classes: list[str]
    assessment: Assessment


@dataclass(frozen=True)
class DriftCheck(Check):
    shifts: list[Shift]


class Gap(NamedTuple):
    grouping: str
    label: str
    #: The coverage of the two groups, ascending.
    coverage: pd.Series


@dataclass(frozen=True)
class GroupCheck(Check):
    #: The most significant gap in each grouping that has one.
    gaps: list[Gap] = field(default_factory=list)
    #: The classes of which some group has too few cases.
    sparse_classes: list[str] = field(default_factory=list)
    #: The same as `gaps`, for the `cover` columns in which no group falls short.
    covered_gaps: list[Gap] = field(default_factory=list)
    rule_gaps: list[RuleGap] = field(default_factory=list)


@dataclass(frozen=True)
class CaseloadCheck(Check):
    assessment: Assessment
    #: Under UNUSABLE_RULE, the error that `fit` gives.
    rule_error: str


def check_data(
    scored_count: int, unscored_count: int, leakage_warnings: list[str], implausibility: Implausibility | None = None
) -> DataCheck:
    reason: FailureReason | UnknownReason | None = UnknownReason.POSSIBLE_LEAKAGE if leakage_warnings else None
    if implausibility:
        reason = FailureReason.IMPLAUSIBLE_ACCURACY
    elif has_too_many_unscored(scored_count, unscored_count):
        reason = FailureReason.TOO_MANY_UNSCORED
    return DataCheck(reason, scored_count, unscored_count, leakage_warnings, implausibility)


def check_discrimination(test: ScoredSamples) -> DiscriminationCheck:
    """Passes if the interval for the mean AUC lies above MIN_USEFUL_AUC, and fails if it lies below."""
    auc = bootstrap_scalar(build_mean_auc(test), test.subject_ids, 200, 0, "estimate")
    if np.isnan(auc["estimate"]):
        return DiscriminationCheck(UnknownReason.ABSENT_CLASS, auc)
    reason, factor = _compare_interval(
        auc["estimate"], auc["lower"], auc["upper"], MIN_USEFUL_AUC, FailureReason.LOW_AUC
    )
    return DiscriminationCheck(reason, auc, sample_factor=factor)


def check_baseline(test: ScoredSamples, cohort: Cohort) -> BaselineCheck:
    """Passes if the model's AUC for the most serious class is clearly above the baseline's, and fails if below."""
    comparison = compare_auc(test, cohort)
    if comparison["baseline_value"] < 0.5:
        return BaselineCheck(UnknownReason.REVERSED_BASELINE, comparison)
    estimate, lower, upper = (comparison[key] for key in ("difference", "lower", "upper"))
    reason, factor = _compare_interval(estimate, lower, upper, 0, FailureReason.WORSE_THAN_BASELINE)
    return BaselineCheck(reason, comparison, sample_factor=factor)


def _compare_interval(
    estimate: float, lower: float, upper: float, bound: float, failure: FailureReason
) -> tuple[FailureReason | UnknownReason | None, float]:
    """The reason for "the interval lies above `bound`", and the `sample_factor` that would make it exclude `bound`."""
    if lower > bound or upper < bound:
        return None if lower > bound else failure, np.nan
    return UnknownReason.TOO_FEW_CASES, ((upper - lower) / 2 / max(abs(estimate - bound), 1e-9)) ** 2


def check_coverage(assessment: Assessment) -> CoverageCheck:
    table = assessment.by_class
    is_precise = table["target"] - table["acceptance_lower"] < MAX_ACCEPTED_SHORTFALL
    classes_by_reason: dict[FailureReason | UnknownReason, list[str]] = {
        FailureReason.UNDERCOVERAGE: find_undercovered_classes(table),
        UnknownReason.NO_THRESHOLD: list(table.index[np.isinf(assessment.rule.thresholds)]),
        UnknownReason.TOO_FEW_CASES: list(table.index[~is_precise]),
    }
    for reason, classes in classes_by_reason.items():
        if classes:
            factor = _find_coverage_sample_factor(assessment)
            return CoverageCheck(reason, table, classes, assessment, sample_factor=factor)
    return CoverageCheck(None, table, [], assessment)


def _find_coverage_sample_factor(assessment: Assessment) -> float:
    """The multiple of the test cases at which each acceptance interval has a margin of a fifth to spare."""
    table, cohort = assessment.by_class, assessment.cohort
    for factor in 1.25 ** np.arange(1, 15):
        counts = assessment.calibration_counts, np.ceil(factor * table["sample_count"]).astype(int)
        lower, _ = np.vectorize(compute_acceptance_interval)(
            *counts, assessment.alpha, cohort.design_effect, len(table)
        )
        if (table["target"] - lower < 0.8 * MAX_ACCEPTED_SHORTFALL).all():
            return factor
    return np.inf


def check_drift(shifts: list[Shift]) -> DriftCheck:
    return DriftCheck(FailureReason.DRIFT if shifts else None, shifts)


def check_groups(assessment: Assessment, holdout: ScoredSamples, thresholds: NDArray) -> GroupCheck:
    """Fails on a significant gap in the coverage of `holdout` under `thresholds`, or in the errors of the rule.

    Under `cover` gaps are expected, so the lower group must also fall short in the assessment's table of groups. That
    excuses a gap in errors only under the most-serious rule, since no other rule assigns the covered cases their class.
    """
    cohort = assessment.cohort
    groupings = dict(cohort.groupings)
    if not groupings:
        return GroupCheck(UnknownReason.SMALL_GROUPS if cohort.study.groupings else UnknownReason.NO_AUDIT_COLUMN)
    sets = apply_thresholds(holdout.scores, thresholds)
    metrics = {
        name: SetCounts.from_sets(sets, holdout.labels, groups[holdout.row_indices]).by_group
        for name, groups in groupings.items()
    }
    tests = GapTests(holdout, thresholds, groupings, cohort.classes).tabulate_results()
    gaps: dict[str, Gap] = {}
    covered_gaps: dict[str, Gap] = {}
    for name, comparison, label in tests[tests["is_significant"]].sort_values("adjusted_p_value", kind="stable").index:
        coverage = _compute_group_coverage(metrics[name], groupings[name], label, cohort)
        pair = coverage[list(list_comparisons(groupings[name])[comparison])].sort_values(kind="stable")
        is_covered = name in cohort.study.cover and not _falls_short(assessment, name, pair.index[0], label)
        (covered_gaps if is_covered else gaps).setdefault(name, Gap(name, label, pair))
    accepted = [gap for name, gap in covered_gaps.items() if name not in gaps]
    rule_gaps = find_rule_gaps(holdout, assessment.rule, cohort)
    excused = cohort.study.cover if assessment.rule.name == "most-serious" else []
    if gaps or any(gap.grouping not in excused for gap in rule_gaps):
        failure = FailureReason.GROUP_GAP if gaps else FailureReason.RULE_GAP
        return GroupCheck(failure, list(gaps.values()), covered_gaps=accepted, rule_gaps=rule_gaps)
    counts = [metrics[name].class_counts[groups.categories != NOT_RECORDED] for name, groups in groupings.items()]
    sparse_classes = list(pd.Index(cohort.classes)[np.vstack(counts).min(axis=0) < MIN_GROUP_SIZE])
    reason = UnknownReason.TOO_FEW_CASES if sparse_classes else None
    factor = MIN_GROUP_SIZE / max(np.vstack(counts).min(), 1)
    return GroupCheck(
        reason, sparse_classes=sparse_classes, covered_gaps=accepted, rule_gaps=rule_gaps, sample_factor=factor
    )


def check_caseload(assessment: Assessment, rule_error: str = "") -> CaseloadCheck:
    """Checks the assessment's own rule. `rule_error` says why that rule is unusable, if it is."""
    capacity = assessment.cohort.study.capacity
    reason: FailureReason | UnknownReason | None = None
    if rule_error:
        reason = FailureReason.UNUSABLE_RULE
    elif capacity is None:
        reason = UnknownReason.NO_CAPACITY
    elif _exceeds_capacity(assessment, capacity):
        reason = FailureReason.OVER_CAPACITY
    return CaseloadCheck(reason, assessment, rule_error)


def _compute_group_coverage(metrics: SetMetrics, groups: pd.Categorical, label: str, cohort: Cohort) -> pd.Series:
    coverage = np.column_stack([metrics.class_coverage, metrics.coverage])
    return pd.Series(coverage[:, [*cohort.classes, ANY_CLASS].index(label)], groups.categories)


def _falls_short(assessment: Assessment, grouping: str, group: str, label: str) -> bool:
    classes = find_undercovered_classes(assessment.tabulate_by_group().xs(grouping).xs(group))
    return bool(classes) if label == ANY_CLASS else label in classes


def _exceeds_capacity(assessment: Assessment, capacity: float) -> bool:
    caseload = is_in_caseload(assessment.assigned)
    design_effect = assessment.cohort.design_effect
    if assessment.rule.name == "capacity":  # Its threshold is a conformal quantile, so coverage's distribution applies.
        counts = int(assessment.calibration_counts.sum()), len(caseload)
        p_value = compute_undercoverage_p_value(*counts, 1 - caseload.mean(), capacity, design_effect)
        return bool(is_undercovered(p_value, 1))
    return bool(estimate_proportion(caseload.sum(), len(caseload), design_effect=design_effect)["lower"] > capacity)
