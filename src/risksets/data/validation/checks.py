"""Detects data errors that would bias results or identify people. Each check yields messages with a correction."""

from collections.abc import Iterator

import pandas as pd
from scipy.special import bdtr

from risksets.data import periods
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.groups import count_subjects
from risksets.data.limits import MAX_LEVELS
from risksets.data.messages import format_count, format_quoted, format_setting
from risksets.data.splits import get_subject_ids
from risksets.data.study import Study
from risksets.data.validation import value_ranges


def find_absent_classes(outcome: pd.Series, study: Study) -> Iterator[str]:
    if absent_classes := [label for label in study.classes if not (outcome == label).any()]:
        yield (
            f"No case has the outcome {format_quoted(absent_classes)}. A blank outcome is unknown, and never counts as "
            "a class: write the label in every case known to have it, or remove it from classes."
        )


def find_empty_predictors(cases: pd.DataFrame, study: Study) -> Iterator[str]:
    if empty_predictors := [name for name in cases.columns.intersection(study.predictors) if cases[name].isna().all()]:
        yield f"Predictor {format_quoted(empty_predictors)} is blank in every row. Remove it from predictors."


def find_undeclared_codes(cases: pd.DataFrame, study: Study) -> Iterator[str]:
    for name, column in cases.select_dtypes("number").items():
        if name == study.baseline and name in study.confirmed:
            continue
        if name not in study.ranges and (codes := value_ranges.find_likely_codes(column)):
            display_codes = [int(code) if code % 1 == 0 else code for code in codes]
            declared_codes = {name: [*study.missing.get(name, []), *display_codes]}
            role, remedy = "Predictor", "give the column's possible values under ranges"
            if name == study.baseline:
                role, remedy = "The baseline", f"add {format_setting('confirmed', [name])}"
            yield (
                f"{role} {name!r} is {' or '.join(map(str, display_codes))} in "
                f"{format_count(column.isin(codes).sum(), 'case')}, which looks like a code for no value. If it is, "
                f"add {format_setting('missing', declared_codes)}. If it is a real value, {remedy}."
            )


def find_placeholder_subjects(cases: pd.DataFrame, study: Study) -> Iterator[str]:
    """Detect a placeholder id such as UNKNOWN, whose cases would count as one subject and share one split."""
    name = study.person or study.id
    if name not in cases or name in study.confirmed:
        return
    counts = cases[name][cases[name] != ""].value_counts()
    typical_count = counts.quantile(0.9, interpolation="lower")
    if len(excessive_counts := counts[counts >= max(20, 10 * typical_count, 0.01 * len(cases))]):
        yield (
            f"Column {name!r} is {format_quoted(list(excessive_counts.index))} in {excessive_counts.sum():,} rows, far "
            "more than one person would have. If that means no value, add "
            f"{format_setting('missing', {name: list(excessive_counts.index[:8])})}. If it is one person, add "
            f"{format_setting('confirmed', [name])}."
        )


def find_identifying_columns(cases: pd.DataFrame, study: Study) -> Iterator[str]:
    """Detect audit columns with too many groups. The message quotes no value, since they are probably names."""
    for name in cases.columns.intersection(study.audit):
        sizes = count_subjects(cases[[name]], get_subject_ids(cases, study))
        is_mostly_small = sizes[sizes < MIN_GROUP_SIZE].sum() > sizes.sum() / 2
        if len(sizes) > MAX_LEVELS or (len(sizes) > 2 * MIN_GROUP_SIZE and is_mostly_small and sizes.median() < 5):
            yield (
                f"Audit column {name!r} has {len(sizes):,} different values, with "
                f"{format_count(sizes.median(), 'person', 'people')} in a typical one. An audit compares at most "
                f"{MAX_LEVELS:,} groups of {MIN_GROUP_SIZE} people or more. Remove it from audit, or make broader "
                "groups of it."
            )


def detect_uneven_follow_up(dates: pd.Series, outcome: pd.Series, study: Study) -> Iterator[str]:
    """Detect a recent period in which re-arrests are recorded but other outcomes are still missing."""
    if study.follow_up_days:
        dates = dates.where(dates + pd.Timedelta(days=study.follow_up_days) <= pd.Timestamp(study.data_end))
    indicators = pd.DataFrame(
        {"missing": outcome.isna(), "known": outcome.notna(), "least_serious": outcome == study.classes[-1]}
    )
    daily_counts = indicators.groupby(dates).sum()
    if not daily_counts[["missing", "known"]].any().all():
        return
    # The change point: the day that best separates earlier known outcomes from later missing ones.
    cumulative_proportions = daily_counts.cumsum() / daily_counts.sum()
    change_date = (cumulative_proportions["known"] - cumulative_proportions["missing"]).idxmax()
    early_counts = daily_counts[daily_counts.index <= change_date].sum()
    late_counts = daily_counts[daily_counts.index > change_date].sum()
    if not (early_counts["known"] and late_counts["known"]):
        return
    early_missing_rate, late_missing_rate = (
        counts["missing"] / (counts["missing"] + counts["known"]) for counts in (early_counts, late_counts)
    )
    early_least_serious_rate, late_least_serious_rate = (
        counts["least_serious"] / counts["known"] for counts in (early_counts, late_counts)
    )
    is_significant = bdtr(late_counts["least_serious"], late_counts["known"], early_least_serious_rate) < 0.01
    if (
        late_missing_rate > early_missing_rate + 0.1
        and late_least_serious_rate < 0.8 * early_least_serious_rate
        and is_significant
    ):
        hint = (
            "Raise follow_up_days, or correct data_end, so that the cut-off falls before that day."
            if study.follow_up_days
            else f"Add date = {dates.name!r}, follow_up_days (how long a case is followed) and data_end (the last day "
            "that the records cover) to the study file, so that one cut-off applies to everyone."
        )
        yield (
            f"After {periods.format_date(change_date, periods.infer_unit(dates))}, {late_missing_rate:.0%} of outcomes "
            f"are blank, and only {late_least_serious_rate:.0%} of the rest are {study.classes[-1]!r}, against "
            f"{early_least_serious_rate:.0%} before. Re-arrests seem to be recorded at once while other cases stay "
            f"blank, which would make recent cases look riskier than they are. {hint}"
        )
