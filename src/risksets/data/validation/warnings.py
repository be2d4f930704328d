"""Builds notes for the analyst: how the file was parsed, and non-fatal anomalies."""

from collections.abc import Iterator

import pandas as pd

from risksets.data import periods
from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.groups import assign_groups
from risksets.data.messages import format_count, format_quoted
from risksets.data.readers import values
from risksets.data.validation import value_ranges

#: With fewer cases than this in a group's class, a coverage estimate is too imprecise.
MIN_CALIBRATION_CASES = 30
MAX_CITED_ROWS = 8


def collect_notes(cohort: Cohort, row_numbers: pd.Index) -> list[str]:
    """Return all notes. `row_numbers` has each case's row in the file, which a note cites for a suppressed value."""
    return [
        *_describe_column_types(cohort),
        *_describe_missing_values(cohort),
        *_describe_unlabelled(cohort),
        *_describe_anomalies(cohort, row_numbers),
        *_describe_pooling(cohort),
        *_describe_small_groups(cohort),
    ]


def _describe_column_types(cohort: Cohort) -> Iterator[str]:
    """Describe the parsing decisions, so that the analyst can detect an incorrect one."""
    study = cohort.study
    cases = cohort.cases
    categorical = cases[study.predictors].select_dtypes(exclude="number")
    names_by_type = {
        "numbers": [name for name in study.predictors if name not in categorical],
        "categories": list(categorical),
    }
    yield " ".join(
        f"Read as {column_type}: {format_quoted(list(map(study.get_title, names)), 30)}."
        for column_type, names in names_by_type.items()
        if names
    )
    for name in categorical:
        levels = categorical[name].dropna().drop_duplicates().astype(str)
        if missing_tokens := levels[values.is_missing_token(levels)].tolist():
            yield (
                f"In {name!r}, {format_quoted(missing_tokens)} is a category. If it means no value, list it under "
                "missing."
            )
    for name, notation in cohort.notations.items():
        if notation.top is not None:
            yield f"In {name!r}, {notation.top_as_typed!r} is read as {notation.top:g}."
    if study.person:
        is_unknown = cases[study.person] == ""
        if repeat_count := cases[study.person][~is_unknown].duplicated().sum():
            yield (
                f"Some people have several cases, so there are {repeat_count:,} more cases than people. Each person's "
                "cases stay in one split."
            )
        if is_unknown.any():
            yield (
                f"In {format_count(is_unknown.sum(), 'case')}, {study.person!r} is blank. Each counts as a different "
                "person."
            )


def _describe_missing_values(cohort: Cohort) -> Iterator[str]:
    for name in cohort.nullable_predictors:
        is_missing = cohort.cases[name].isna()
        note = (
            f"{cohort.get_title(name)!r} is blank in {is_missing.mean():.0%} of cases. The model learns from that, and "
            "scores such cases."
        )
        for grouping, groups in cohort.membership.items():
            for group in groups[is_missing].mode():
                if (is_missing != (groups == group)).sum() < 0.1 * is_missing.sum():
                    title = cohort.get_title(grouping)
                    note += f" They are nearly the same as the group {group!r} of {title!r}, so the blank reveals it."
        yield note


def _describe_unlabelled(cohort: Cohort) -> Iterator[str]:
    study = cohort.study
    is_unlabelled = cohort.cases[study.outcome].isna()
    if study.follow_up_days:
        dates = cohort.cases[study.date]
        is_recent = dates > pd.Timestamp(study.data_end) - pd.Timedelta(days=study.follow_up_days)
        if is_recent.any():
            yield (
                f"{format_count(is_recent.sum(), 'case')} of "
                f"{periods.format_span(dates[is_recent], periods.infer_unit(dates))} were followed for under "
                f"{study.follow_up_days} days. They are unlabelled, whether or not an outcome is recorded."
            )
        if dates.isna().any():
            yield (
                f"{format_count(dates.isna().sum(), 'case has', 'cases have')} no date, so their follow-up is unknown. "
                "They are unlabelled."
            )
        is_unlabelled &= ~is_recent & dates.notna()
    if is_unlabelled.any():
        yield (
            f"{format_count(is_unlabelled.sum(), 'case is', 'cases are')} unlabelled because no outcome is recorded. "
            "They are in no class."
        )


def _describe_anomalies(cohort: Cohort, row_numbers: pd.Index) -> Iterator[str]:
    """Describe constant predictors, probable misspellings and outliers."""
    for name in cohort.study.predictors:
        column = cohort.cases[name]
        counts = column.value_counts()
        if column.nunique(dropna=False) == 1:
            yield f"Predictor {name!r} has the same value in every case, so it predicts nothing."
        elif not pd.api.types.is_numeric_dtype(column):
            if rare_levels := sorted(counts.index[counts.between(1, 4)]):
                categories = _format_row_references(
                    cohort, column[column.isin(rare_levels)], row_numbers
                ) or format_quoted(rare_levels)
                yield f"In {name!r}, these categories have under 5 cases, so check their spelling: {categories}."
        elif name not in cohort.study.ranges and (value := value_ranges.find_outlier(column)) is not None:
            outliers = _format_row_references(cohort, column[column == value], row_numbers) or f"{value:g}"
            yield (
                f"Predictor {name!r} is far beyond its other values in {format_count(counts[value], 'case')}: "
                f"{outliers}. A new case with that value will not be scored unless ranges allows it."
            )


def _format_row_references(cohort: Cohort, cells: pd.Series, row_numbers: pd.Index) -> str | None:
    """Cite the first row of each value in `cells`, or return None if no value is suppressed."""
    if not cohort.find_suppressed(cells, cells.index):
        return None
    rows = row_numbers[cells.drop_duplicates().index]
    remainder = f" and {len(rows) - MAX_CITED_ROWS:,} more" if len(rows) > MAX_CITED_ROWS else ""
    return f"see {'row' if len(rows) == 1 else 'rows'} {', '.join(map(str, rows[:MAX_CITED_ROWS]))}{remainder}"


def _describe_pooling(cohort: Cohort) -> Iterator[str]:
    reason = f"so that no table reveals the outcomes of fewer than {MIN_GROUP_SIZE} people"
    unpooled = assign_groups(cohort.cases, cohort.study)
    for name in cohort.study.groupings:
        title = cohort.study.get_title(name)
        if name not in cohort.groupings:
            yield f"There is no report by {title!r}: it has one group, once groups are pooled {reason}."
        elif cohort.membership[name].nunique() < unpooled[name].nunique():
            yield f"Some groups of {title!r} are pooled, {reason}."


def _describe_small_groups(cohort: Cohort) -> Iterator[str]:
    """Describe the groups with too few calibration cases to estimate coverage."""
    study = cohort.study
    outcomes = cohort.y("calibration")
    for name, groups in cohort.membership.items():
        counts = outcomes.groupby([groups[outcomes.index], outcomes]).size().unstack(fill_value=0)
        min_class_counts = counts.reindex(groups.unique(), columns=study.classes, fill_value=0).min(axis=1)
        if small_groups := sorted(map(str, min_class_counts.index[min_class_counts < MIN_CALIBRATION_CASES])):
            yield (
                f"In {study.get_title(name)!r}, these groups have too few calibration cases (under "
                f"{MIN_CALIBRATION_CASES} in some class): {format_quoted(small_groups)}. Their coverage is too "
                "uncertain to show that they are treated like the others."
            )
