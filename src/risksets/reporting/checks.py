"""Formats the results of `evaluation.checks`, and of a temporal validation, for the report and `evaluate`."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from risksets.data.cohort import Cohort
from risksets.data.messages import format_list
from risksets.data.study import Study
from risksets.estimators.conformal.sets import is_in_caseload
from risksets.evaluation import checks
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.checks import FailureReason, UnknownReason
from risksets.evaluation.drift import Shift
from risksets.evaluation.gap_tests import ANY_CLASS
from risksets.evaluation.plausibility import describe_implausibility
from risksets.evaluation.rule_gaps import RuleGap
from risksets.evaluation.status import MAX_UNSCORED_PROPORTION, Status
from risksets.evaluation.temporal_result import TemporalValidationResult
from risksets.reporting.formatting import format_by_class, format_estimate
from risksets.reporting.next_steps import format_next_step
from risksets.reporting.temporal import format_temporal_evidence


class FormattedCheck(NamedTuple):
    name: str
    status: Status
    reason: str
    next_step: str


def format_checks(results: Iterable[checks.Check | TemporalValidationResult], cohort: Cohort) -> list[FormattedCheck]:
    formatted = []
    for result in results:
        name, reason = _format_result(result, cohort)
        formatted.append(FormattedCheck(name, result.status, reason, format_next_step(result, cohort)))
    return formatted


def format_verdict(results: list[FormattedCheck]) -> str:
    """One sentence for all the checks."""
    failed = [result.name.lower() for result in results if result.status == Status.FAILED]
    unknown = [result.name.lower() for result in results if result.status == Status.UNKNOWN]
    if failed:
        return f"No. Of {len(results)} checks, {len(failed)} failed: {format_list(failed)}."
    if unknown:
        return f"We cannot tell. No check failed, but these are unknown: {format_list(unknown)}."
    return f"Yes, as far as these {len(results)} checks go."


def format_recall(assessment: Assessment) -> str:
    """The recall of the most serious class; "" under the most-serious rule, where it equals coverage."""
    if assessment.rule.name == "most-serious":
        return ""
    if (counts := assessment.count_recall()) is None:
        return "Coverage describes the sets, and not the class that this rule assigns."
    assigned_count, class_count = counts
    label = assessment.cohort.classes[0]
    return (
        f"Coverage describes the sets: this rule assigns {label} to {assigned_count:,} of the "
        f"{class_count:,} cases that proved {label} ({assigned_count / class_count:.0%})."
    )


def format_confidence(confidence: float | None) -> str:
    return f"Each threshold is set to reach its target with {100 * confidence:g}% confidence." if confidence else ""


def format_shift(shift: Shift, study: Study) -> str:
    return (
        f"{study.get_title(shift.name)}: {shift.bin} is {shift.batch_proportion:.0%} of this batch, against "
        f"{shift.reference_proportion:.0%}"
    )


def _format_result(result: checks.Check | TemporalValidationResult, cohort: Cohort) -> tuple[str, str]:
    match result:
        case checks.DataCheck():
            return "The data", _format_data(result, cohort)
        case checks.DiscriminationCheck(reason=UnknownReason.ABSENT_CLASS):
            return "Ranking", "Some class has no cases to test on."
        case checks.DiscriminationCheck(auc=auc):
            scale = f"Guessing gives 0.50, perfect scores give 1, and a useful tool needs {checks.MIN_USEFUL_AUC:.2f}."
            return "Ranking", f"The mean AUC is {format_estimate(auc)}. {scale}"
        case checks.BaselineCheck(reason=UnknownReason.UNREADABLE_BASELINE, error=error):
            return "Against the tool in use", f"Its scores could not be read. {error}"
        case checks.BaselineCheck(reason=UnknownReason.REVERSED_BASELINE, comparison=comparison):
            auc = comparison["baseline_value"]
            return (
                "Against the tool in use",
                f"Its AUC is {auc:.2f}, worse than guessing, so its order may be reversed.",
            )
        case checks.BaselineCheck(comparison=comparison):
            return "Against the tool in use", _format_baseline(comparison, cohort)
        case checks.CoverageCheck():
            definition = "This is the share of each class whose set of possible classes includes it."
            sentences = [
                _format_coverage(result),
                format_confidence(cohort.study.confidence),
                format_recall(result.assessment),
            ]
            return "Coverage", " ".join(filter(None, [definition, *sentences]))
        case TemporalValidationResult():
            return "Later cases", format_temporal_evidence(result, cohort)
        case checks.DriftCheck(reason=FailureReason.DRIFT, shifts=shifts):
            shift_text = "; ".join(format_shift(shift, cohort.study) for shift in shifts)
            return "Drift", f"These cases differ from the calibration cases. {shift_text}."
        case checks.DriftCheck():
            return "Drift", "The inputs and the mix of sets are in line with the calibration cases."
        case checks.GroupCheck():
            return "Groups", _format_groups(result, cohort)
        case checks.CaseloadCheck():
            return "Caseload", _format_caseload(result)
    raise TypeError(f"result must be a known kind of check; got {type(result).__name__}.")


def _format_baseline(comparison: dict[str, float], cohort: Cohort) -> str:
    title = cohort.get_title(cohort.study.baseline or "")
    if math.isnan(comparison["difference"]):
        return f"Too few {cohort.classes[0]} cases have a value of {title} to compare with."
    return (
        f"On {comparison['sample_count']:,} cases with both scores, the AUC for {cohort.classes[0]} is "
        f"{comparison['model_value']:.2f}, against {comparison['baseline_value']:.2f} for {title}: a difference of "
        f"{format_estimate(comparison, 'difference', '+z.3f')}."
    )


def _format_data(check: checks.DataCheck, cohort: Cohort) -> str:
    text = f"{check.scored_count:,} cases with an outcome were used, and {check.unscored_count:,} could not be scored."
    if check.implausibility:
        return f"{text} {describe_implausibility(check.implausibility, cohort)}"
    if check.reason == FailureReason.TOO_MANY_UNSCORED:
        return f"{text} That is over {MAX_UNSCORED_PROPORTION:.0%}, and the results leave them out."
    return " ".join([text, *check.leakage_warnings])


def _format_coverage(check: checks.CoverageCheck) -> str:
    if check.reason == FailureReason.UNDERCOVERAGE:
        rows = check.by_class.loc[check.classes]
        counts = (f"{row.covered_count:,} of {row.sample_count:,} {row.Index} cases" for row in rows.itertuples())
        return f"It is {format_by_class(rows['coverage'])}, which is less than chance allows ({format_list(counts)})."
    coverage, classes = format_by_class(check.by_class["coverage"].dropna()), format_list(check.classes)
    text = f"It is {coverage}. No class is under its target by more than chance."
    if check.reason == UnknownReason.NO_THRESHOLD:
        return f"{text} But {classes} has no threshold and is in every set, so its coverage means nothing."
    return f"{text} But there are too few cases of {classes}." if check.reason == UnknownReason.TOO_FEW_CASES else text


def _format_groups(check: checks.GroupCheck, cohort: Cohort) -> str:
    covered = [f"{_format_gap(gap, cohort)} Each of its groups meets the target." for gap in check.covered_gaps]
    covered += _format_rule_gaps(check.rule_gaps, cohort)
    unequal_names = {gap.grouping for gap in check.covered_gaps} | {gap.grouping for gap in check.rule_gaps}
    others = [name for name in cohort.groupings if name not in unequal_names]
    no_gap = [f"No group is worse off beyond chance, by {format_list(map(cohort.get_title, others))}."]
    text = " ".join(covered + no_gap if others else covered)
    match check.reason:
        case UnknownReason.NO_AUDIT_COLUMN:
            return "The study names no audit column with groups to compare."
        case UnknownReason.SMALL_GROUPS:
            titles = format_list(map(cohort.get_title, cohort.study.groupings))
            return f"The groups of {titles} are too small to compare."
        case UnknownReason.TOO_FEW_CASES:
            return f"{text} But some groups have too few cases of {format_list(check.sparse_classes)} to show a gap."
        case FailureReason.GROUP_GAP | FailureReason.RULE_GAP:
            return " ".join(
                [
                    "Over all held-out cases, some gaps are beyond chance.",
                    *(_format_gap(gap, cohort) for gap in check.gaps),
                    *covered,
                ]
            )
    return f"{text} A small gap could go unseen."


def _format_gap(gap: checks.Gap, cohort: Cohort) -> str:
    cases = "all cases" if gap.label == ANY_CLASS else f"{gap.label} cases"
    coverages = " against ".join(f"{coverage:.0%} for “{group}”" for group, coverage in gap.coverage.items())
    return f"{cohort.get_title(gap.grouping)}: coverage of {cases} is {coverages}."


def _format_rule_gaps(gaps: list[RuleGap], cohort: Cohort) -> list[str]:
    """A sentence for the gaps in the false positive rate, and one for those in recall."""
    label, sentences = cohort.classes[0], []
    for is_recall, verb in {False: "did not prove", True: "proved"}.items():
        if rates := [_format_rates(gap, cohort) for gap in gaps if gap.is_recall == is_recall]:
            sentences.append(f"Of people who {verb} {label}, the rule assigns it to {'; '.join(rates)}.")
    return sentences


def _format_rates(gap: RuleGap, cohort: Cohort) -> str:
    lower, higher = gap.rates.index
    title = cohort.get_title(gap.grouping)
    if gap.is_suppressed:
        return f"“{higher}” more often than “{lower}” ({title})"
    return f"{gap.rates[higher]:.0%} of “{higher}” against {gap.rates[lower]:.0%} of “{lower}” ({title})"


def _format_caseload(check: checks.CaseloadCheck) -> str:
    assessment = check.assessment
    caseload, capacity = is_in_caseload(assessment.assigned), assessment.cohort.study.capacity
    text = (
        f"Under the {assessment.rule.name} rule, {caseload.sum():,} of {len(caseload):,} cases ({caseload.mean():.0%}) "
        "are assigned "
        f"{assessment.cohort.classes[0]}{'' if assessment.rule.name == 'capacity' else ' or sent to review'}."
    )
    match check.reason:
        case FailureReason.UNUSABLE_RULE:
            return f"{text} {check.rule_error}"
        case UnknownReason.NO_CAPACITY:
            return f"{text} The study gives no capacity to compare that with."
        case FailureReason.OVER_CAPACITY:
            return f"{text} The capacity is {capacity:.0%}."
    return f"{text} The load is within chance of the capacity, {capacity:.0%}, or under it."
