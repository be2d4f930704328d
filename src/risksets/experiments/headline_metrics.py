"""Every quantity that a headline rests on, measured in many trials so that it has an interval."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.estimators.conformal.calibration import Alpha
from risksets.estimators.conformal.sets import REVIEW, is_in_caseload, map_set_names, resolve_sets
from risksets.evaluation.gap_tests import ANY_CLASS
from risksets.evaluation.intervals import divide_or_nan
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts, measure_sets
from risksets.evaluation.significance import add_signs
from risksets.evaluation.stability import measure_holdout_stability
from risksets.evaluation.trials import Trial, run_trials, summarize_trials
from risksets.experiments import reliability
from risksets.reporting.columns import get_column

#: The stem of the table of estimates.
MANY_SPLITS = "many_splits"
#: The columns of that table that hold a `MetricKey`.
KEY_COLUMNS = ["measure", "class", "grouping", "group"]


class MetricKey(NamedTuple):
    """A field that does not apply is "". For a measure of stability, `group` is the source of variation."""

    measure: str
    label: str = ""
    grouping: str = ""
    group: str = ""


type Metric = tuple[MetricKey, float]


def compute_trial_metrics(trials: list[Trial], cohort: Cohort, alpha: Alpha) -> dict[MetricKey, NDArray]:
    """Every headline metric, with one value for each trial."""
    groupings = cohort.groupings
    contrasts = {name: groups.set_categories(groupings.get_contrast(name)) for name, groups in groupings.items()}

    def measure_trial(trial: Trial) -> dict[MetricKey, float]:
        sets = trial.predict_holdout_sets(alpha)
        return dict(
            [
                *_measure_overall(trial.holdout, sets),
                *_measure_by_class(trial.holdout, sets, cohort.classes),
                *_measure_by_group(trial.holdout, sets, cohort.classes, contrasts),
                *_measure_set_accuracy_gaps(trial.holdout, sets, cohort, contrasts),
                *_measure_stability(trial, alpha),
            ]
        )

    return run_trials(trials, measure_trial)


def _measure_overall(cases: ScoredSamples, sets: NDArray[np.bool_]) -> Iterator[Metric]:
    metrics = measure_sets(sets, cases.labels)
    possible_sets = metrics.membership
    caseload = metrics.compute_mean(is_in_caseload(resolve_sets(possible_sets, "most-serious")))
    top_class_caseload = np.mean(cases.top_class == 0)
    values = {
        "mean_set_size": metrics.mean_set_size,
        "singleton_proportion": metrics.singleton_proportion,
        "full_set_proportion": metrics.compute_mean(possible_sets.all(axis=1)),
        "most_serious_caseload": caseload,
        "least_serious_caseload": metrics.compute_mean(is_in_caseload(resolve_sets(possible_sets, "least-serious"))),
        "top_class_caseload": top_class_caseload,
        "caseload_ratio": divide_or_nan(caseload, np.mean(cases.labels == 0)),
        "top_class_caseload_ratio": divide_or_nan(top_class_caseload, np.mean(cases.labels == 0)),
        **reliability.measure_low_margins(cases, sets),
    }
    for measure, value in values.items():
        yield MetricKey(measure), float(value)


def _measure_by_class(cases: ScoredSamples, sets: NDArray[np.bool_], classes: list[str]) -> Iterator[Metric]:
    table = reliability.tabulate_precision_by_class(cases, sets)
    table["coverage"] = measure_sets(sets, cases.labels).class_coverage
    for measure, values in table.items():
        for label, value in zip(classes, values, strict=True):
            yield MetricKey(measure, label), value


def _measure_by_group(
    cases: ScoredSamples, sets: NDArray[np.bool_], classes: list[str], contrasts: dict[str, pd.Categorical]
) -> Iterator[Metric]:
    """`contrasts` has every case's group, if it is one of the two that are compared."""
    for grouping, contrast in contrasts.items():
        groups = contrast.categories
        metrics = SetCounts.from_sets(sets, cases.labels, contrast[cases.row_indices]).by_group
        assigned = metrics.compute_mean(resolve_sets(metrics.membership, "most-serious") == 0)
        for group, proportion in zip(groups, assigned, strict=True):
            yield MetricKey("assigned_most_serious", "", grouping, group), proportion
        coverages = np.column_stack([metrics.class_coverage, metrics.coverage])
        for label, *pair in zip([*classes, ANY_CLASS], *coverages, strict=True):
            for group, coverage in zip(groups, pair, strict=True):
                yield MetricKey("coverage", label, grouping, group), coverage
            yield MetricKey("coverage_gap", label, grouping, " against ".join(groups)), np.subtract(*pair)
        top_class = SetCounts.from_sets(cases.top_class_sets, cases.labels, contrast[cases.row_indices]).by_group
        set_gaps, top_class_gaps = (np.subtract(*by_group.class_coverage) for by_group in (metrics, top_class))
        for label, set_gap, top_class_gap in zip(classes, set_gaps, top_class_gaps, strict=True):
            yield MetricKey("top_class_gap", label, grouping, " against ".join(groups)), top_class_gap
            yield MetricKey("gap_over_top_class", label, grouping, " against ".join(groups)), set_gap - top_class_gap


def _measure_set_accuracy_gaps(
    cases: ScoredSamples, sets: NDArray[np.bool_], cohort: Cohort, contrasts: dict[str, pd.Categorical]
) -> Iterator[Metric]:
    """The paper's measure of fairness. Its cells are small, so it is omitted for confidential data."""
    if cohort.is_confidential or not (grouping := cohort.groupings.primary):
        return
    contrast = contrasts[grouping]
    metrics = SetCounts.from_sets(sets, cases.labels, contrast[cases.row_indices]).by_group
    gaps = np.subtract(*divide_or_nan(metrics.correct_counts, metrics.issued_counts))
    for code, name in map_set_names(cohort.classes).items():
        if 0 < code.bit_count() < len(cohort.classes):
            label = name.replace("|", " or ")
            yield MetricKey("accuracy_gap", label, grouping, " against ".join(contrast.categories)), gaps[code]


def _measure_stability(trial: Trial, alpha: Alpha) -> Iterator[Metric]:
    for source, reruns in trial.reruns.items():
        for measure, value in measure_holdout_stability(reruns, alpha).items():
            yield MetricKey(measure, group=source), value
    if (incremented := trial.extra_prior_holdout) is None:
        return

    def is_lowered(test: ScoredSamples, calibration: ScoredSamples) -> NDArray[np.bool_]:
        before, after = (
            resolve_sets(cases.predict_sets(calibration, alpha), "most-serious")
            for cases in (test, incremented[np.isin(incremented.row_indices, test.row_indices)])
        )
        return (before != REVIEW) & (after > before)

    yield MetricKey("lowered_by_prior"), trial.cross_calibrate(is_lowered).mean()


class Estimates:
    """The metrics' means and intervals, selected by name."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table.astype(dict.fromkeys(KEY_COLUMNS, "str")).fillna(dict.fromkeys(KEY_COLUMNS, ""))

    @classmethod
    def from_trials(cls, trials: list[Trial], cohort: Cohort, alpha: Alpha) -> Self:
        table = summarize_trials(compute_trial_metrics(trials, cohort, alpha), KEY_COLUMNS).reset_index()
        is_proportion = [get_column(measure).unit == "proportion" for measure in table["measure"]]
        table.loc[is_proportion, ["lower", "upper"]] = table.loc[is_proportion, ["lower", "upper"]].clip(0, 1)
        return cls(add_signs(table))

    @property
    def classes(self) -> list[str]:
        return list(self.select_rows("coverage")["class"])

    @property
    def groupings(self) -> list[str]:
        return list(filter(None, self.table["grouping"].unique()))

    def get_contrast(self, grouping: str) -> list[str]:
        """The two groups that were compared. A gap is the first minus the second."""
        return list(self.select_rows("assigned_most_serious", grouping=grouping)["group"])

    def select_rows(self, *measures: str, grouping: str = "") -> pd.DataFrame:
        return self.table[self.table["measure"].isin(measures) & (self.table["grouping"] == grouping)]

    def get_row(self, measure: str, label: str = "", grouping: str = "", group: str | None = None) -> pd.Series:
        """One estimate. `group` may be omitted where there is only one."""
        rows = self.select_rows(measure, grouping=grouping)
        ((_, row),) = rows[(rows["class"] == label) & ((rows["group"] == group) | (group is None))].iterrows()
        return row

    def get_value(self, measure: str, label: str = "", grouping: str = "", group: str | None = None) -> float:
        return self.get_row(measure, label, grouping, group)["estimate"]
