"""A study's cases, ready for analysis. `assembly.build_cohort` constructs it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from risksets.data.disclosure import find_disclosable_values, find_suppressed
from risksets.data.groupings import Groupings
from risksets.data.readers.notation import NumberFormat
from risksets.data.scoring_rules import find_unscored_reasons
from risksets.data.splits import HOLDOUT_SPLITS, LABELLED_SPLITS, SPLITS, Split, get_subject_ids
from risksets.data.study import Study
from risksets.errors import InputError
from risksets.estimators.conformal.calibration import Confidence, compute_design_effect


@dataclass(frozen=True)
class Cohort:
    name: str
    study: Study
    #: One row for each case, indexed from 0. Predictors are numbers, text or ordered categories, and may be missing;
    #: audit columns are text; the date is a timestamp; the outcome is one of the study's classes, or missing.
    cases: pd.DataFrame
    split: pd.Series
    #: Each case's group after pooling, in each column that is reported on.
    membership: pd.DataFrame
    #: Whether disclosure control applies, as it does to an agency's file and not to public or simulated data.
    is_confidential: bool = False
    #: A curve omits the values that fewer training subjects than this have or exceed.
    min_curve_support: int = 0
    #: The limits of each numeric predictor in a new case, before any cap.
    value_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    #: How each numeric predictor is written in an analyst's file.
    notations: dict[str, NumberFormat] = field(default_factory=dict)
    #: The predictors in which a case may have a missing value and still be scored.
    nullable_predictors: list[str] = field(default_factory=list)
    #: The days from a case's date until its outcome is known, if the study states it.
    delay_days: int | None = None
    description: str = ""
    #: The index of each case among the rows of its source.
    source_indices: pd.Index | None = None
    #: The number of source rows that are not among the cases, by reason.
    excluded_counts: dict[str, int] = field(default_factory=dict)
    #: The groups, subjects and outcomes of the excluded rows that are reported by group.
    excluded_cases: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The warnings of data validation.
    notes: list[str] = field(default_factory=list)
    #: Columns that the paper's agency chose not to use as predictors.
    withheld_columns: list[str] = field(default_factory=list)
    #: Scores that come with the data, by name: one column for each class.
    external_scores: dict[str, list[str]] = field(default_factory=dict)
    is_simulated: bool = False

    @property
    def classes(self) -> list[str]:
        return self.study.classes

    @cached_property
    def groupings(self) -> Groupings:
        return Groupings(self.membership, self.cases, self.study)

    @cached_property
    def subject_ids(self) -> NDArray[np.intp]:
        return get_subject_ids(self.cases, self.study)

    @cached_property
    def design_effect(self) -> float:
        """The number of cases per independent observation, if each subject's cases are perfectly correlated."""
        return compute_design_effect(get_subject_ids(self.select_rows(*LABELLED_SPLITS), self.study))

    @property
    def confidence(self) -> Confidence | None:
        return Confidence(self.study.confidence, self.design_effect) if self.study.confidence else None

    def __repr__(self) -> str:
        counts = ", ".join(f"{(self.split == split).sum():,} {split}" for split in SPLITS)
        return (
            f"<Cohort {self.name!r}: {counts} cases; {len(self.study.predictors)} predictors; classes {self.classes}>"
        )

    def _find_rows(self, splits: tuple[Split, ...]) -> pd.Series:
        if not splits or not set(splits) <= set(SPLITS):
            raise InputError(f"`splits` must be one or more of {', '.join(map(repr, SPLITS))}; got {list(splits)}.")
        return self.split.isin(splits)

    def select_rows(self, *splits: Split) -> pd.DataFrame:
        return self.cases[self._find_rows(splits)]

    def X(self, *splits: Split) -> pd.DataFrame:
        return self.cases.loc[self._find_rows(splits), self.study.predictors]

    def y(self, *splits: Split) -> pd.Series:
        return self.cases.loc[self._find_rows(splits), self.study.outcome]

    def get_labels(self, *splits: Split) -> NDArray[np.intp]:
        """The outcome as indices into `classes`, so 0 is the most serious."""
        return pd.Index(self.classes).get_indexer(self.y(*splits))

    def get_title(self, column: str) -> str:
        return self.study.get_title(column)

    def apply_split(self, split: pd.Series, nullable_predictors: list[str]) -> tuple[Self, pd.Series]:
        """The cohort under another `split`, and the reason for each unscorable holdout case, which is unlabelled."""
        cohort = replace(self, split=split)
        subject_ids = self.subject_ids if self.is_confidential else None
        holdout, training = cohort.X(*HOLDOUT_SPLITS), cohort.X("training")
        reasons = find_unscored_reasons(holdout, training, nullable_predictors, subject_ids)
        reasons = reasons[reasons != ""]
        return replace(self, split=split.mask(split.index.isin(reasons.index), "unlabelled")), reasons

    def find_suppressed(
        self, cells: ArrayLike, row_indices: ArrayLike, totals: Iterable[NDArray[np.bool_]] = ()
    ) -> set:
        """`disclosure.find_suppressed` for the cases at `row_indices`. It is empty for public data."""
        if not self.is_confidential:
            return set()
        return find_suppressed(cells, self.subject_ids[np.asarray(row_indices)], totals)

    def find_disclosable_values(self, predictor: str) -> NDArray:
        """A predictor's training values, except the rare ones at which a curve would reveal a few outcomes."""
        values = self.cases[predictor][self.split == "training"]
        return find_disclosable_values(values, self.subject_ids[values.index], self.min_curve_support)
