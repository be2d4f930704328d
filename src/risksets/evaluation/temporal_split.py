"""Divides a cohort in time order, so that a model uses only the outcomes that were known when its test cases began."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from risksets.data import periods
from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.scoring_rules import find_nullable_predictors
from risksets.data.splits import partition_subjects

#: The early cases must include at least this many of each class.
MIN_EARLY_CLASS_COUNT = 10


class Timeline(NamedTuple):
    """Masks over the labelled cases."""

    #: The cases that train and calibrate the model.
    is_early: pd.Series
    #: The cases that began after every early outcome was known.
    is_after_delay: pd.Series

    def is_sufficient(self, outcomes: pd.Series, class_count: int) -> bool:
        """Whether there are enough early cases of every class, and enough cases after the delay."""
        counts = outcomes[self.is_early.index[self.is_early]].value_counts()
        has_every_class = len(counts) == class_count and counts.min() >= MIN_EARLY_CLASS_COUNT
        return has_every_class and counts.sum() >= 2 * MIN_GROUP_SIZE and self.is_after_delay.sum() >= MIN_GROUP_SIZE


def build_timeline(dates: pd.Series, delay_days: int) -> Timeline:
    """The early cases are the first half of those whose outcome was known before the last case began."""
    delay = pd.Timedelta(days=delay_days)
    starts = periods.get_start_dates(dates)
    cumulative = dates[dates + delay < starts.max()].value_counts(normalize=True).sort_index().cumsum()
    if cumulative.empty:
        return Timeline(pd.Series(False, dates.index), pd.Series(False, dates.index))
    last_early = max(cumulative.index[cumulative <= 0.5], default=cumulative.index.min())
    return Timeline(dates <= last_early, starts > last_early + delay)


def split_by_time(cohort: Cohort, timeline: Timeline, seed: int) -> tuple[Cohort, pd.Series]:
    """The cohort split by `timeline`, and the reason for each test case that cannot be scored.

    Half of the early subjects train and half calibrate. The later cases of other subjects form the forecast split.
    """
    subject_ids = pd.Series(cohort.subject_ids)
    labelled = timeline.is_early.index
    early = labelled[timeline.is_early]
    later = labelled[~timeline.is_early & ~subject_ids[labelled].isin(subject_ids[early])]
    halves = partition_subjects(pd.factorize(subject_ids[early])[0], [1, 1], np.random.default_rng(seed))
    split = pd.Series("unlabelled", cohort.cases.index)
    split[early] = np.where(halves == 0, "training", "calibration")
    split[later] = "forecast"

    predictors = cohort.cases[cohort.study.predictors]
    nullable_predictors = find_nullable_predictors(predictors.loc[early], predictors[split == "training"])
    cohort, reasons = cohort.apply_split(split, nullable_predictors)
    return cohort, reasons[reasons.index.isin(later[timeline.is_after_delay[later]])]
