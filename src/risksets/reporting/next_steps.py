"""What to do about each check that failed or is unknown."""

import math

from risksets.data.cohort import Cohort
from risksets.data.messages import format_setting
from risksets.data.splits import LABELLED_SPLITS
from risksets.evaluation import checks, plausibility
from risksets.evaluation.checks import FailureReason, UnknownReason
from risksets.evaluation.status import Status
from risksets.evaluation.temporal_result import MAX_TOLERATED_SHORTFALL, Limitation, TemporalValidationResult

#: Beyond this many times the present cases, waiting is no remedy.
MAX_SAMPLE_FACTOR = 20
_RECALIBRATE = "Recalibrate on recent cases with risksets calibrate, then evaluate again."
_STEPS: dict[FailureReason | UnknownReason, str] = {
    FailureReason.TOO_MANY_UNSCORED: "Correct the records or merge the renamed categories under derive, then refit.",
    FailureReason.LOW_AUC: "Do not use this model. Refit only if you have better predictors.",
    FailureReason.WORSE_THAN_BASELINE: "Do not replace the tool in use with this model.",
    FailureReason.UNDERCOVERAGE: _RECALIBRATE,
    FailureReason.DRIFT: "Check how these fields are now recorded. If the people have changed, refit.",
    FailureReason.UNUSABLE_RULE: "Do not use this rule. Change the study as described, and refit.",
    UnknownReason.POSSIBLE_LEAKAGE: "Check when that predictor is recorded. Remove it, or list it under confirmed.",
    FailureReason.RULE_GAP: "Decide whether these gaps are acceptable. No setting removes them.",
    UnknownReason.REVERSED_BASELINE: "The baseline must be higher for riskier. List its order from the lowest risk.",
    UnknownReason.UNREADABLE_BASELINE: "If that tool is still in use, add its scores to the file.",
    UnknownReason.ABSENT_CLASS: "Wait until every class has cases.",
    UnknownReason.NO_THRESHOLD: "Merge that class with another or raise its alpha, and refit.",
    UnknownReason.NO_AUDIT_COLUMN: "Add a column such as race under audit, and refit.",
    UnknownReason.SMALL_GROUPS: "Test again with at least 30 people in each of two groups.",
    UnknownReason.NO_CAPACITY: "Set capacity to the share of cases that you can supervise most closely.",
}
_TEMPORAL_STEPS = {
    Limitation.NO_DATES: "Add date, follow_up_days and data_end to the study, or evaluate on later cases.",
    Limitation.UNKNOWN_DELAY: "Add follow_up_days and data_end to the study.",
}


def format_next_step(result: checks.Check | TemporalValidationResult, cohort: Cohort) -> str:
    """One instruction; "" if the check passed."""
    if result.status == Status.PASSED:
        return ""
    if isinstance(result, TemporalValidationResult):
        return _format_temporal_step(result, cohort)
    match result:
        case checks.Check(reason=UnknownReason.TOO_FEW_CASES):
            return format_needed_cases(result.sample_factor, cohort)
        case checks.Check(reason=FailureReason.IMPLAUSIBLE_ACCURACY):
            return f"Do not use this model yet. {plausibility.format_remedy(cohort)}"
        case checks.GroupCheck(reason=FailureReason.GROUP_GAP, gaps=gaps):
            if not (names := [gap.grouping for gap in gaps if gap.grouping not in cohort.study.cover]):
                return _RECALIBRATE
            setting = format_setting("cover", [*cohort.study.cover, *names])
            effect = (
                " That changes the sets, and not who is within capacity."
                if cohort.study.decision_rule == "capacity"
                else ""
            )
            return (
                "Decide whether these gaps are acceptable. To promise each group the target, merge any very small "
                f"groups under derive, and refit with {setting}.{effect}"
            )
        case checks.CaseloadCheck(reason=FailureReason.OVER_CAPACITY, assessment=assessment):
            return _RECALIBRATE if assessment.rule.name == "capacity" else 'Refit with resolve = "capacity".'
    assert result.reason
    return _STEPS[result.reason]


def format_needed_cases(sample_factor: float, cohort: Cohort) -> str:
    """How many more labelled cases `sample_factor` stands for, rounded up to two significant digits."""
    if not sample_factor <= MAX_SAMPLE_FACTOR:
        return "More cases are unlikely to settle it, so treat it as not shown."
    extra_count = max((sample_factor - 1) * cohort.split.isin(LABELLED_SPLITS).sum(), 10)
    unit = 10 ** (int(math.log10(extra_count)) - 1)
    return f"About {math.ceil(extra_count / unit) * unit:,} more cases with an outcome may settle it."


def _format_temporal_step(result: TemporalValidationResult, cohort: Cohort) -> str:
    if result.has_too_many_unscored:
        return _STEPS[FailureReason.TOO_MANY_UNSCORED]
    if result.undercovered_classes:
        return "Refit on recent cases, and recalibrate every year."
    if result.limitation:
        return _TEMPORAL_STEPS.get(result.limitation, "Run risksets evaluate once later cases have outcomes.")
    return format_needed_cases((result.max_shortfalls.max() / MAX_TOLERATED_SHORTFALL) ** 2, cohort)
