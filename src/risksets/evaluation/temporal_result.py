"""Runs a cohort's temporal validation and decides its status. `reporting.temporal` formats the result."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import pandas as pd

from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.splits import LABELLED_SPLITS
from risksets.estimators.conformal.calibration import Alpha
from risksets.evaluation.coverage import find_undercovered_classes
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.status import Status, has_too_many_unscored
from risksets.evaluation.temporal_split import build_timeline
from risksets.evaluation.temporal_validation import AT_CALIBRATION, CALIBRATED_ONCE, TemporalValidation
lazy from risksets.evaluation.analysis import Analysis

#: A class passes only if a shortfall in coverage of this much is ruled out.
MAX_TOLERATED_SHORTFALL = 0.1


class Limitation(Enum):
    """Why a validation could not be run, or had to ignore the delay until outcomes are known."""

    NO_DATES = auto()
    TOO_FEW_EARLY_CASES = auto()
    TOO_FEW_SCORED_CASES = auto()
    UNKNOWN_DELAY = auto()
    SHORT_PERIOD = auto()


@dataclass(frozen=True)
class TemporalValidationResult:
    limitation: Limitation | None
    #: None, with empty tables, if no validation could be run.
    validation: TemporalValidation | None = None
    overall: pd.DataFrame = field(default_factory=pd.DataFrame)
    by_year: pd.DataFrame = field(default_factory=pd.DataFrame)
    max_shortfalls: pd.Series = field(default_factory=pd.Series)
    #: Under TOO_FEW_SCORED_CASES, why the later cases could not be scored.
    unscored_reasons: tuple[str, ...] = ()
    #: The numbers of test cases that the early model could and could not score.
    scored_count: int = 0
    unscored_count: int = 0

    @property
    def undercovered_classes(self) -> list[str]:
        """The classes that are below their acceptance interval under the first calibration, overall or in one year."""
        if self.validation is None:
            return []
        return find_undercovered_classes(pd.concat([self.overall, self.tested_years.set_index("class")]))

    @property
    def tested_years(self) -> pd.DataFrame:
        """The rows of `by_year` that count towards the status."""
        return self.by_year[
            (self.by_year["calibration"] == CALIBRATED_ONCE) & (self.by_year["period"] != AT_CALIBRATION)
        ]

    @property
    def has_too_many_unscored(self) -> bool:
        return has_too_many_unscored(self.scored_count, self.unscored_count)

    @property
    def uncertain_classes(self) -> list[str]:
        """The classes that have no threshold, or whose shortfall may exceed MAX_TOLERATED_SHORTFALL."""
        is_bounded = self.max_shortfalls < MAX_TOLERATED_SHORTFALL
        return list(self.overall.index[~is_bounded | self.overall["threshold"].isna()])

    @property
    def coverage_status(self) -> Status:
        """Whether coverage held. With a limitation or many unscored cases it can fail, but cannot pass."""
        if self.undercovered_classes:
            return Status.FAILED
        is_incomplete = self.limitation or self.has_too_many_unscored or self.uncertain_classes
        return Status.UNKNOWN if is_incomplete else Status.PASSED

    @property
    def status(self) -> Status:
        """The agency's check, which also needs the model to score the later cases."""
        return Status.FAILED if self.has_too_many_unscored else self.coverage_status


def run_temporal_validation(cohort: Cohort, alpha: Alpha, n_trees: int, seed: int) -> TemporalValidationResult:
    """Validate with the outcome delay if the dates allow, and otherwise without it."""
    if not cohort.study.date:
        return TemporalValidationResult(Limitation.NO_DATES)
    dates = cohort.select_rows(*LABELLED_SPLITS)[cohort.study.date].dropna()
    attempts: dict[int, Limitation | None] = {0: Limitation.UNKNOWN_DELAY}
    if cohort.delay_days is not None:
        attempts = {cohort.delay_days: None, 0: Limitation.SHORT_PERIOD}
    for delay_days, limitation in attempts.items():
        timeline = build_timeline(dates, delay_days)
        if not timeline.is_sufficient(cohort.y(*LABELLED_SPLITS), len(cohort.classes)):
            continue
        validation = TemporalValidation(cohort, timeline, limitation is None, n_trees, seed)
        subject_counts = [len(np.unique(cases.subject_ids)) for cases in (validation.calibration, validation.test)]
        counts: dict = {"scored_count": len(validation.test), "unscored_count": len(validation.unscored_reasons)}
        if min(subject_counts) >= MIN_GROUP_SIZE:
            tables = validation.tabulate_overall(alpha), validation.tabulate_by_year(alpha)
            return TemporalValidationResult(
                limitation, validation, *tables, validation.compute_max_shortfalls(alpha), **counts
            )
        if reasons := tuple(validation.unscored_reasons.unique()):
            return TemporalValidationResult(Limitation.TOO_FEW_SCORED_CASES, unscored_reasons=reasons, **counts)
    return TemporalValidationResult(Limitation.TOO_FEW_EARLY_CASES)


def load_temporal_result(analysis: Analysis) -> TemporalValidationResult:
    """`run_temporal_validation` for the analysis, shared by the notebooks of a run."""
    cohort = analysis.cohort
    settings = cohort.study.model_dump(include={"model", "cover", "confidence"}) | {"alpha": analysis.alpha.tolist()}
    return load_or_compute(
        "temporal-validation",
        analysis.cache_parameters | settings,
        lambda: run_temporal_validation(cohort, analysis.alpha, analysis.n_trees, analysis.seed),
        is_persistent=False,
    )


def tabulate_seeds(analysis: Analysis, seed_count: int) -> pd.DataFrame:
    """The validation from `seed_count` seeds, each of which splits the early subjects again and fits a new model."""
    rows = {}
    for seed in range(analysis.seed, analysis.seed + seed_count):
        result = run_temporal_validation(analysis.cohort, analysis.alpha, analysis.n_trees, seed)
        if result.validation:
            flags = {"is_undercovered": bool(result.undercovered_classes), "has_passed": result.status == Status.PASSED}
            rows[seed] = {
                **result.overall["coverage"].add_prefix("coverage_of:"),
                "shift_p_value": result.overall["shift_p_value"].min(),
                **flags,
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("seed")
