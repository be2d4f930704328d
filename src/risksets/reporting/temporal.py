"""Formats the result of a temporal validation as sentences."""

import pandas as pd

from risksets.data import periods
from risksets.data.cohort import Cohort
from risksets.data.messages import format_list
from risksets.data.splits import LABELLED_SPLITS
from risksets.evaluation.coverage import BELOW
from risksets.evaluation.status import Status
from risksets.evaluation.temporal_result import (
    MAX_TOLERATED_SHORTFALL,
    Limitation,
    TemporalValidationResult,
)
from risksets.evaluation.temporal_validation import CALIBRATED_ONCE, CALIBRATED_YEARLY, TemporalValidation
from risksets.reporting.formatting import format_by_class

_ANSWERS = {Status.PASSED: "Yes", Status.FAILED: "No", Status.UNKNOWN: "We cannot tell"}
_HINDSIGHT = "This test ignores the wait for outcomes, so it can reveal drift but cannot vouch for real use."


def format_temporal_verdict(result: TemporalValidationResult, cohort: Cohort) -> str:
    """The answer, followed by its evidence."""
    answer = _ANSWERS[result.coverage_status]
    if result.coverage_status == Status.PASSED:
        answer += ", over this period"
    elif result.coverage_status == Status.UNKNOWN and not (result.limitation or result.has_too_many_unscored):
        answer += f" for {format_list(result.uncertain_classes)}"
    return f"{answer}. {format_temporal_evidence(result, cohort)}"


def format_seed_sensitivity(by_seed: pd.DataFrame) -> str:
    """How the result varies in a `tabulate_seeds` table."""
    pass_count, fail_count = by_seed[["has_passed", "is_undercovered"]].sum()
    return (
        f"Of {len(by_seed)} seeds, {pass_count} pass and {fail_count} fall short, and the shift test rejects "
        f"exchangeability in {(by_seed['shift_p_value'] < 0.05).sum()}. "
        "They share their test people, so this is no vote."
    )


def format_temporal_evidence(result: TemporalValidationResult, cohort: Cohort) -> str:
    limitation = _format_limitation(result, cohort)
    if result.validation is None:
        return limitation
    finding = "No class falls short by more than chance."
    if result.undercovered_classes:
        finding = _format_shortfalls(result)
    elif result.uncertain_classes and not limitation:
        finding = (
            f"No class falls short by more than chance, but there are too few {format_list(result.uncertain_classes)} "
            f"cases to rule out a loss of {100 * MAX_TOLERATED_SHORTFALL:.0f} points."
        )
    coverage = f"Their coverage is {format_by_class(result.overall['coverage'])}."
    periods = format_periods_tested(result.validation)
    return f"{periods} {coverage} {finding}{_format_unscored(result)} {limitation}".strip()


def _format_shortfalls(result: TemporalValidationResult) -> str:
    years = result.tested_years.set_index("class")
    is_repeat = years["test_count"] == result.overall["test_count"].reindex(years.index)  # There is only one year.
    table = pd.concat([result.overall.assign(period=""), years[~is_repeat]])
    shortfalls = [
        f"{label} {row['period'] and 'in '}{row['period'] or 'overall'} ({row['coverage']:.0%} of "
        f"{row['test_count']:,} cases)"
        for label, row in table[table["acceptance_result"] == BELOW].iterrows()
    ]
    return f"It falls short by more than chance for {format_list(shortfalls)}."


def _format_unscored(result: TemporalValidationResult) -> str:
    if not (result.validation and result.has_too_many_unscored):
        return ""
    test_count = result.scored_count + result.unscored_count
    return (
        f" Another {result.unscored_count:,} of the {test_count:,} later cases "
        f"({result.unscored_count / test_count:.0%}) could not be scored, most often because "
        f"{result.validation.unscored_reasons.mode().min()}."
    )


def format_periods_tested(validation: TemporalValidation) -> str:
    unit = periods.infer_unit(validation.dates)
    early, test = (
        periods.format_span(validation.dates[rows], unit)
        for rows in (validation.early_rows, validation.test.row_indices)
    )
    return f"A model built on the cases of {early} forecasts those of {test}."


def format_recalibration_effect(by_year: pd.DataFrame) -> str:
    """The last period's coverage under both calibrations."""
    yearly = by_year[by_year["calibration"] == CALIBRATED_YEARLY]
    if yearly.empty:
        return "No later year had outcomes known in time, so there is nothing to recalibrate on."
    period = yearly["period"].iloc[-1]
    coverage = by_year[by_year["period"] == period].set_index(["calibration", "class"])["coverage"]
    return (
        f"In {period}, the first thresholds give a coverage of {format_by_class(coverage[CALIBRATED_ONCE])}. "
        f"Recalibrated on the latest outcomes known by then, it is {format_by_class(coverage[CALIBRATED_YEARLY])}."
    )


def _format_limitation(result: TemporalValidationResult, cohort: Cohort) -> str:
    match result.limitation:
        case Limitation.NO_DATES:
            return "This study has no date column, so nothing here is evidence about future cases."
        case Limitation.TOO_FEW_EARLY_CASES:
            return "There are too few dates, or too few early cases of some class, for a test in time order."
        case Limitation.TOO_FEW_SCORED_CASES:
            return f"Too few later cases could be scored: {'; '.join(result.unscored_reasons)}."
        case Limitation.UNKNOWN_DELAY:
            return f"The study does not say how long an outcome takes to be known. {_HINDSIGHT}"
        case Limitation.SHORT_PERIOD:
            dates = cohort.select_rows(*LABELLED_SPLITS)[cohort.study.date].dropna()
            return (
                f"The labelled cases, of {periods.format_span(dates, periods.infer_unit(dates))}, span too short a "
                f"time: an outcome takes {cohort.delay_days:,} days to be known. {_HINDSIGHT}"
            )
    return ""
