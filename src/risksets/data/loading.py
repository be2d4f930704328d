"""Loads a study's cohort: reads and validates the data that a study file names."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from risksets.data.assembly import build_cohort
from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.messages import format_count, format_quoted
from risksets.data.preparation import apply_follow_up, prepare_cases
from risksets.data.readers import dates
from risksets.data.readers.columns import read_cases
from risksets.data.readers.derived import describe_error_cells, read_columns, validate_derivations
from risksets.data.readers.notation import NumberFormat
from risksets.data.readers.text_table import read_table
from risksets.data.splits import split_cases
from risksets.data.study import Study, read_study
from risksets.data.validation import checks, leakage, value_ranges
from risksets.data.validation.event_dates import check_event_dates, check_follow_up_settings
from risksets.data.validation.warnings import collect_notes
from risksets.errors import ErrorCollector, InputError

MIN_LABELLED_CASES = 50
DUPLICATE_ROW = "a repeat of an earlier row"


def load_study(path: Path, seed: int, *, public_data: Path | None = None) -> Cohort:
    """The cohort that a study file describes. `seed` decides the split.

    `public_data` is the file of a built-in cohort. It replaces the study's own, and is not confidential.
    """
    study = read_study(path)
    source = public_data or study.data
    is_confidential = public_data is None
    assert source is not None
    study = study.model_copy(update={"data": Path(source.name)})
    recorded, notations, dropped_rows = read_validated_cases(source, study)
    dropped_counts = {reason: len(rows) for reason, rows in dropped_rows.items()}
    row_numbers = recorded.index
    recorded = recorded.reset_index(drop=True)

    notes = []
    reasons = _find_exclusion_reasons(recorded, study)
    if study.id and not study.person:
        ids = recorded[study.id][(reasons != DUPLICATE_ROW) & (recorded[study.id] != "")]
        if not ids.is_unique:
            study = study.model_copy(update={"person": study.id})
            notes.append(f"Some values of {study.id!r} repeat, so rows that share one are taken to be one person's.")

    cases = prepare_cases(recorded, study)
    is_usable = reasons == ""
    split = split_cases(cases[is_usable], study, seed)
    _check_sample_size(
        cases[study.outcome][is_usable], split, study, dropped_counts | reasons[~is_usable].value_counts().to_dict()
    )
    cohort = build_cohort(
        path.stem,
        study,
        cases,
        split,
        reasons=reasons,
        is_reported=reasons != DUPLICATE_ROW,
        prior_exclusions=dropped_counts,
        is_confidential=is_confidential,
        min_curve_support=MIN_GROUP_SIZE,
        value_ranges={
            name: study.ranges.get(name) or value_ranges.compute_plausible_range(recorded[name][is_usable])
            for name in notations
        },
        notations=notations,
        delay_days=study.follow_up_days,
        description=study.description or f"The cases in {source.name}.",
        withheld_columns=study.audit,
    )
    _check_sample_size(cohort.cases[study.outcome], cohort.split, study, cohort.excluded_counts)
    all_row_numbers = row_numbers.append(list(dropped_rows.values())).sort_values()
    row_numbers = row_numbers[cohort.source_indices]
    if is_confidential:  # The notes ask an analyst to check their file.
        notes += [*leakage.find_strong_predictors(cohort.cases, study), *collect_notes(cohort, row_numbers)]
    return replace(cohort, notes=notes, source_indices=pd.Index(all_row_numbers.get_indexer(row_numbers)))


def read_validated_cases(
    source: Path, study: Study
) -> tuple[pd.DataFrame, dict[str, NumberFormat], Mapping[str, pd.Index]]:
    """The file's rows by row number, its number formats, and the rows that `exclude` drops, by reason.

    Raises one InputError with every error found.
    """
    errors = ErrorCollector()
    table, source_table = read_columns(source, study, study.columns, apply_exclude=True)
    if not len(table.rows):
        raise InputError(f"exclude must leave some rows of {source.name}; it matches every row.")
    ErrorCollector(describe_error_cells(source_table, source_table.columns, study)).raise_errors(source.name)
    errors += validate_derivations(table, source_table, study)
    recorded, notations = read_cases(table, study, errors)
    errors += check_event_dates(recorded, source_table, study)
    errors += check_follow_up_settings(study)
    errors += _iter_data_errors(recorded, study, source)
    errors.raise_errors(source.name)
    return recorded, notations, table.dropped_rows


def _iter_data_errors(recorded: pd.DataFrame, study: Study, source: Path) -> Iterator[str]:
    """The errors of every check that the parsed columns allow."""
    yield from checks.find_empty_predictors(recorded, study)
    yield from checks.find_undeclared_codes(recorded, study)
    yield from checks.find_placeholder_subjects(recorded, study)
    identifier_errors = list(checks.find_identifying_columns(recorded, study))
    yield from identifier_errors or leakage.find_copied_columns(recorded, study)
    if study.outcome not in recorded:
        return
    outcome = recorded[study.outcome]
    yield from checks.find_absent_classes(outcome, study)
    if study.date in recorded:
        yield from checks.detect_uneven_follow_up(recorded[study.date], outcome, study)
        recorded = apply_follow_up(recorded, study)
    elif not study.date and outcome.isna().any():  # Leaving the date out of the study must not hide the bias.
        findings = (checks.detect_uneven_follow_up(column, outcome, study) for column in _iter_date_columns(source))
        yield from islice(chain.from_iterable(findings), 1)
    yield from leakage.find_outcome_leaks(recorded, study)


def _iter_date_columns(source: Path) -> Iterator[pd.Series]:
    table = read_table(source)
    for name in table.columns:
        with suppress(InputError):  # The study does not use this column, so it need not be readable.
            if dates.is_date_column(table[name]):
                yield dates.parse_best_format(table[name])


def find_duplicate_rows(recorded: pd.DataFrame, study: Study) -> pd.Series:
    """A mask of the rows that equal an earlier row in every column, including the id."""
    if not study.id:
        return pd.Series(False, recorded.index)
    with_repeated_id = recorded[recorded[study.id].duplicated(keep=False) & (recorded[study.id] != "")]
    return with_repeated_id.duplicated().reindex(recorded.index, fill_value=False)


def _find_exclusion_reasons(recorded: pd.DataFrame, study: Study) -> pd.Series:
    """For each row, the first reason to exclude it from every split, or "" if there is none."""
    reasons = pd.Series("", recorded.index)
    reasons[find_duplicate_rows(recorded, study)] = DUPLICATE_ROW
    for name, (low, high) in study.ranges.items():
        is_outside = (recorded[name] < low) | (recorded[name] > high)
        reasons[(reasons == "") & is_outside] = f"{name} is outside {low:g} to {high:g}"
    return reasons


def _check_sample_size(outcome: pd.Series, split: pd.Series, study: Study, excluded_counts: dict[str, int]) -> None:
    exclusions = "".join(
        f" {format_count(count, 'row was', 'rows were')} left out: {reason}."
        for reason, count in excluded_counts.items()
    )
    if outcome.count() < MIN_LABELLED_CASES or not {"calibration", "forecast"} <= set(split.unique()):
        raise InputError(
            f"Only {outcome.count()} usable cases have a known outcome. Training, calibration and testing need at "
            f"least {MIN_LABELLED_CASES}, of different people.{exclusions}"
        )
    if absent := [label for label in study.classes if not (outcome[split == "training"] == label).any()]:
        raise InputError(
            f"No training case has the outcome {format_quoted(absent)}. Merge it with another class.{exclusions}"
        )
