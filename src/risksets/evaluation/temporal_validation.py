"""Temporal validation: a model built on early cases forecasts later ones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risksets.data import periods
from risksets.data.cohort import Cohort
from risksets.data.disclosure import find_suppressed
from risksets.data.exclusions import count_exclusions_by_group, join_groups
from risksets.data.messages import format_list
from risksets.estimators.conformal.calibration import Alpha, apply_thresholds
from risksets.evaluation.coverage import tabulate_class_coverage
from risksets.evaluation.coverage_distribution import compute_acceptance_interval
from risksets.evaluation.drift import compute_shift_p_values
from risksets.evaluation.intervals import estimate_proportion
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.suppression import find_suppressed_sets
from risksets.evaluation.temporal_split import Timeline, split_by_time
from risksets.evaluation.thresholds import compute_study_thresholds
lazy from risksets.evaluation.models import fit_model, score_splits

AT_CALIBRATION = "At calibration"
CALIBRATED_ONCE = "Calibrated once"
CALIBRATED_YEARLY = "Recalibrated yearly"


class TemporalValidation:
    """A model fitted to half of the early subjects and calibrated on the other half, and its scores on later ones."""

    def __init__(
        self, cohort: Cohort, timeline: Timeline, respects_outcome_delay: bool, n_trees: int, seed: int
    ) -> None:
        self.respects_outcome_delay = respects_outcome_delay
        self.dates = cohort.cases[cohort.study.date]
        self.early_rows = timeline.is_early.index[timeline.is_early]
        self.cohort, self.unscored_reasons = split_by_time(cohort, timeline, seed)
        model = fit_model(self.cohort, n_trees, seed)
        self.calibration = score_splits(model, self.cohort, "calibration")
        self.later = score_splits(model, self.cohort, "forecast")
        self.is_after_delay = timeline.is_after_delay[self.later.row_indices].to_numpy()
        #: Each of these is tested, and so are all the test cases together.
        self.periods = list(self._iter_periods())

    @property
    def test(self) -> ScoredSamples:
        """The later cases that began once the early outcomes were known."""
        return self.later[self.is_after_delay]

    def tabulate_overall(self, alpha: Alpha) -> pd.DataFrame:
        """Each class's coverage over all the test cases."""
        table = self._tabulate_coverage(self.calibration, self.test, alpha)
        return table.drop(columns=["singleton_precision", "lower", "upper"]).assign(
            shift_p_value=compute_shift_p_values(self.calibration, self.test),
            respects_outcome_delay=self.respects_outcome_delay,
        )

    def tabulate_by_year(self, alpha: Alpha) -> pd.DataFrame:
        """Coverage and singleton precision in each later year, calibrated once and recalibrated yearly."""
        at_calibration = self._tabulate_coverage(self.calibration, self.calibration, alpha)
        tables = {(AT_CALIBRATION, CALIBRATED_ONCE, self.respects_outcome_delay): at_calibration}
        for period, is_after_delay, cases in self.periods:
            respects_delay = self.respects_outcome_delay and is_after_delay
            tables[period, CALIBRATED_ONCE, respects_delay] = self._tabulate_coverage(self.calibration, cases, alpha)
            if respects_delay:
                yearly = self._tabulate_coverage(self._select_recent_calibration(cases), cases, alpha)
                if self.cohort.is_confidential:
                    # Its calibration window can differ by a few days, and so a few subjects, from an earlier year.
                    yearly["calibration_count"] = pd.array([None] * len(yearly), "Int64")
                tables[period, CALIBRATED_YEARLY, True] = yearly
        return pd.concat(tables, names=["period", "calibration", "respects_outcome_delay"]).reset_index()

    def compute_max_shortfalls(self, alpha: Alpha) -> pd.Series:
        """For each class, a one-sided 97.5% bound on its loss of coverage over all the test cases.

        A pass needs every class's bound, which is an intersection-union test, so there is no multiplicity adjustment.
        """
        counts = self.calibration.class_counts, self.test.class_counts
        _, upper = np.vectorize(compute_acceptance_interval)(*counts, alpha, self.cohort.design_effect)
        return upper - tabulate_class_coverage(self.calibration, self.test, alpha, self.cohort)["coverage"]

    def count_unscored_by_reason(self) -> pd.DataFrame:
        return self.unscored_reasons.value_counts().rename_axis("reason").to_frame("sample_count")

    def count_unscored_by_group(self) -> pd.DataFrame:
        cases = join_groups(self.cohort.membership, self.cohort.cases, self.cohort.study)
        return count_exclusions_by_group(self.cohort, cases.loc[self.unscored_reasons.index])

    def _iter_periods(self) -> Iterator[tuple[str, bool, ScoredSamples]]:
        """Each later year's name, whether it is after the outcome delay, and its cases.

        The test years sum to the overall table, so a small one is pooled with another. Any other small year is omitted.
        """
        years = self.dates[self.later.row_indices].dt.year.to_numpy()
        test_years = years[self.is_after_delay]
        small_years = find_suppressed(test_years, self.test.subject_ids, [np.ones(len(test_years), bool)])
        for year in np.unique(years):
            if year not in test_years:
                cases = self.later[years == year]
                if not find_suppressed(np.zeros(len(cases)), cases.subject_ids):
                    yield str(year), False, cases
            elif year not in small_years or year == max(small_years):
                pooled_years = sorted(small_years) if year in small_years else [year]
                yield format_list(pooled_years), True, self.test[np.isin(test_years, pooled_years)]

    def _select_recent_calibration(self, cases: ScoredSamples) -> ScoredSamples:
        """The latest year of other subjects whose outcomes were known when `cases` began, if it is large enough."""
        start = periods.get_start_dates(self.dates)[cases.row_indices].min()
        last_known = start - pd.Timedelta(days=(self.cohort.delay_days or 0) + 1)
        is_recent = self.dates[self.later.row_indices].between(last_known - pd.Timedelta(days=364), last_known)
        recent = self.later[is_recent.to_numpy() & ~np.isin(self.later.subject_ids, cases.subject_ids)]
        return recent if len(recent) >= len(self.calibration) / 2 else self.calibration

    def _tabulate_coverage(self, calibration: ScoredSamples, cases: ScoredSamples, alpha: Alpha) -> pd.DataFrame:
        design_effect = self.cohort.design_effect
        table = tabulate_class_coverage(calibration, cases, alpha, self.cohort, 1 + len(self.periods))
        table["base_rate"] = cases.class_counts / len(cases)
        sets = apply_thresholds(cases.scores, compute_study_thresholds(calibration, alpha, self.cohort))
        metrics = measure_sets(sets, cases.labels)
        codes = metrics.singleton_codes
        is_suppressed = np.isin(codes, list(find_suppressed_sets(sets, cases.row_indices, self.cohort)))
        correct_counts = np.where(is_suppressed, np.nan, metrics.correct_counts[codes])
        return table.assign(
            **estimate_proportion(correct_counts, metrics.issued_counts[codes], "singleton_precision", design_effect)
        )
