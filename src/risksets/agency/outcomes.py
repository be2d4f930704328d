"""Reads new labelled cases, to evaluate or recalibrate a saved model."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.agency import identity
from risksets.agency.forecasts import encode_predictors
from risksets.agency.manifest import FittedSplit, NumericPredictor
from risksets.agency.model import Model
from risksets.agency.new_cases import STATUS_OK, parse_batch
from risksets.data.assembly import build_cohort
from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.loading import DUPLICATE_ROW, find_duplicate_rows
from risksets.data.messages import format_count
from risksets.data.preparation import apply_caps, apply_follow_up
from risksets.data.readers.columns import read_baseline, read_non_predictor_column
from risksets.data.readers.derived import describe_error_cells, describe_unmatched_rows, read_columns
from risksets.data.splits import Split, get_subject_ids
from risksets.data.study import DecimalMark, Study
from risksets.data.validation import checks
from risksets.data.validation.event_dates import check_event_dates
from risksets.errors import ErrorCollector, InputError
from risksets.evaluation.scored_samples import ScoredSamples

INCOMPLETE_FOLLOW_UP = "followed for too short a time"
MISSING_OUTCOME = "no outcome is recorded"
_CONFIRMATION_HINT = (
    "Results are optimistic for the people that a model was fitted on, which invalidates its coverage guarantee. If "
    "you are sure that this file has none of them, add --confirm-new-cases."
)
_EARLIER_FORMAT_HINT = (
    f"This model predates format 3, so it stores no ids until it is fitted again. {_CONFIRMATION_HINT}"
)


@dataclass(frozen=True)
class Outcomes:
    #: The usable cases, all in its calibration split.
    cohort: Cohort
    #: The same cases, with the model's scores.
    samples: ScoredSamples
    #: The number of labelled cases that the model could not score. `cohort.excluded_counts` includes them.
    unscored_count: int
    #: Why the study's baseline could not be read, if it could not.
    baseline_error: str = ""

    def format_summary(self) -> str:
        exclusions = format_exclusions(self.cohort.excluded_counts)
        return "\n".join([f"{len(self.samples):,} cases with an outcome were used.", *exclusions])


def format_exclusions(excluded_counts: dict[str, int]) -> list[str]:
    return [f"Left out {format_count(count, 'row')}: {reason}." for reason, count in excluded_counts.items()]


def read_outcomes(
    path: Path,
    model: Model,
    excluded_splits: Sequence[FittedSplit],
    data_end: datetime.datetime | None,
    decimal: DecimalMark | None,
    *,
    is_confirmed_new: bool = False,
    has_baseline: bool = True,
) -> Outcomes:
    """Read the cases that have full follow-up, can be scored, and share no subject with `excluded_splits`.

    `is_confirmed_new` accepts the cases that no identifier or date shows to be new. Matching cases are still excluded.
    """
    study = _override_data_end(model.manifest.study, data_end)
    study = study if has_baseline else study.model_copy(update={"baseline": None})
    baseline_error = ""
    try:
        recorded_cases, status, dropped_counts = _read_rows(path, model, study, decimal)
    except InputError as error:
        if not study.baseline:
            raise
        # The tool in use may have been retired, which must not prevent the other checks.
        study, baseline_error = study.model_copy(update={"baseline": None}), str(error)
        recorded_cases, status, dropped_counts = _read_rows(path, model, study, decimal)
    cases = apply_follow_up(recorded_cases, study)

    reasons = pd.Series("", cases.index)

    def exclude_rows(mask: pd.Series | NDArray, reason: str | pd.Series) -> bool:
        is_excluded = (reasons == "") & mask
        reasons.mask(is_excluded, reason, inplace=True)
        return bool(is_excluded.any())

    hints = []
    exclude_rows(find_duplicate_rows(recorded_cases, study), DUPLICATE_ROW)
    is_censored = cases[study.outcome].isna() & recorded_cases[study.outcome].notna()
    if exclude_rows(is_censored, f"{INCOMPLETE_FOLLOW_UP} by {study.data_end}"):
        hints.append("If the records run later than that, give their last day with --data-end.")
    exclude_rows(cases[study.outcome].isna(), MISSING_OUTCOME)
    hashes = identity.hash_cases(cases, model)
    overlaps = {split: identity.find_overlap(cases, hashes, model, split) for split in excluded_splits}
    for split, overlap in overlaps.items():
        exclude_rows(overlap.is_same_case, f"one of the model's {split} cases")
        exclude_rows(overlap.is_same_subject, f"another case of one of the model's {split} people")
    for split, overlap in {} if is_confirmed_new else overlaps.items():
        reason = f"no id or date shows that it is not one of the model's {split} cases"
        if exclude_rows(overlap.is_unverified, reason):
            hints.append(_CONFIRMATION_HINT if split in model.identifier_hashes else _EARLIER_FORMAT_HINT)
    is_unscored = (reasons == "") & (status != STATUS_OK)
    exclude_rows(is_unscored, status)

    subject_count = len(np.unique(get_subject_ids(cases, study)[reasons == ""]))
    _check_sample_size(subject_count, dropped_counts | reasons[reasons != ""].value_counts().to_dict(), hints, path)
    cohort = build_cohort(
        path.stem,
        study,
        apply_caps(cases, study.caps),
        pd.Series("calibration", cases.index),
        reasons=reasons,
        is_reported=is_unscored,
        prior_exclusions=dropped_counts,
        is_confidential=True,
    )
    return Outcomes(cohort, score_split(model, cohort, "calibration"), int(is_unscored.sum()), baseline_error)


def score_split(model: Model, cohort: Cohort, *splits: Split) -> ScoredSamples:
    return ScoredSamples.from_splits(
        model.compute_scores(encode_predictors(cohort.X(*splits), model.manifest)), cohort, *splits
    )


def _override_data_end(study: Study, data_end: datetime.datetime | None) -> Study:
    if data_end and not study.follow_up_days:
        raise InputError(
            f"--data-end {data_end:%Y-%m-%d} has no effect, because this model's study has no follow_up_days. Omit it."
        )
    settings = {"data_end": data_end.date() if data_end else study.data_end, "person": study.person or study.id}
    return study.model_copy(update=settings)


def _read_rows(
    path: Path, model: Model, study: Study, decimal: DecimalMark | None
) -> tuple[pd.DataFrame, pd.Series, dict[str, int]]:
    """Return the rows, the status that `forecast` would give each, and the counts of those that `exclude` drops."""
    study = study.model_copy(update={"decimal": decimal})
    two_valued_predictors = model.manifest.two_valued_predictors
    table, source_table = read_columns(path, study, study.columns, two_valued_predictors, apply_exclude=True)
    batch = parse_batch(table, model.manifest, decimal)
    numeric_columns = [
        name for name, predictor in model.manifest.predictors.items() if isinstance(predictor, NumericPredictor)
    ]
    cases = batch.predictors.astype(dict.fromkeys(study.predictors, "str") | dict.fromkeys(numeric_columns, float))
    # An error in a predictor leaves that one case unscored, as in `forecast`.
    other_columns = [
        source for name in study.columns if name not in study.predictors for source in study.get_source_columns(name)
    ]
    ErrorCollector(describe_error_cells(source_table, other_columns, study)).raise_errors(path.name)
    errors = ErrorCollector()
    for name in study.columns:
        if name in study.predictors:
            continue
        unmatched_errors = list(describe_unmatched_rows(table, study, name))
        errors += unmatched_errors
        if not unmatched_errors:
            with errors.collect_errors():
                is_baseline = name == study.baseline
                cases[name] = (
                    read_baseline(table, name, study)
                    if is_baseline
                    else read_non_predictor_column(table[name], study, errors)
                )
    if {study.date, study.outcome} <= set(cases):
        errors += checks.detect_uneven_follow_up(cases[study.date], cases[study.outcome], study)
    errors += check_event_dates(cases, source_table, study)
    errors.raise_errors(path.name)
    dropped_counts = {reason: len(rows) for reason, rows in table.dropped_rows.items()}
    return cases.reset_index(drop=True), batch.status.reset_index(drop=True), dropped_counts


def _check_sample_size(subject_count: int, excluded_counts: dict[str, int], hints: list[str], path: Path) -> None:
    if subject_count < MIN_GROUP_SIZE:
        message = f"{path.name} has {subject_count} usable people, and {MIN_GROUP_SIZE} are needed."
        raise InputError(" ".join([message, *format_exclusions(excluded_counts), *dict.fromkeys(hints)]))
