"""Two decision rules beyond the paper: a fixed capacity, and one class only where its precision is guaranteed."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.estimators.conformal.calibration import compute_capacity_threshold
from risksets.estimators.conformal.sets import is_in_caseload, resolve_sets
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.certified import find_certified_threshold
from risksets.evaluation.intervals import compute_proportion, divide_or_nan
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.trials import Trial, run_trials, summarize_trials
from risksets.experiments import policy
from risksets.reporting import plots

OVERALL = "Everyone"

#: A trial's metrics, keyed by a group, rule or class, and a measure.
type Metrics = dict[tuple[str, str], float]


def evaluate_at_capacity(trials_by_model: dict[str, list[Trial]], cohort: Cohort, capacity: float) -> pd.DataFrame:
    """The capacity rule's caseload and its recall of the most serious class, overall and by group."""
    group_masks = {OVERALL: np.ones(len(cohort.cases), bool)}
    if grouping := cohort.groupings.primary:
        groups = cohort.groupings[grouping]
        group_masks |= {group: groups == group for group in cohort.groupings.get_contrast(grouping)}

    def is_above_threshold(test: ScoredSamples, calibration: ScoredSamples) -> NDArray[np.bool_]:
        return test.scores[:, 0] > compute_capacity_threshold(calibration.scores[:, 0], capacity)

    def measure_trial(trial: Trial) -> Metrics:
        is_assigned = trial.cross_calibrate(is_above_threshold)
        metrics = {}
        for group, cohort_mask in group_masks.items():
            group_mask = cohort_mask[trial.holdout.row_indices]
            metrics[group, "caseload"] = compute_proportion(is_assigned[group_mask])
            metrics[group, "recall"] = compute_proportion(is_assigned[group_mask & (trial.holdout.labels == 0)])
        return metrics

    return _summarize_by_model(trials_by_model, measure_trial, "score_source", "group")


def plot_at_capacity(table: pd.DataFrame, capacity: float) -> Figure:
    return plots.plot_dots(
        table.reset_index(),
        "estimate",
        "group",
        hue="score_source",
        panel="measure",
        intervals=True,
        reference=(capacity, "Capacity"),
        xlabel="Share",
    )


def evaluate_at_equal_caseload(trials: list[Trial], analysis: Analysis) -> pd.DataFrame:
    """For each of the paper's rules: its caseload, its recall, and the recall of the top scores at that caseload."""

    def measure_trial(trial: Trial) -> Metrics:
        sets = trial.predict_holdout_sets(analysis.alpha)
        assignments = {f"Sets, {name.lower()}": resolve_sets(sets, rule) for name, rule in policy.RULES.items()}
        assignments["Top class"] = trial.holdout.top_class
        is_serious = trial.holdout.labels == 0
        descending = np.argsort(-trial.holdout.break_ties(0).scores[:, 0])
        metrics = {}
        for name, assigned in assignments.items():
            caseload = is_in_caseload(assigned)
            true_positive_count = is_serious[descending[: caseload.sum()]].sum()
            metrics[name, "caseload"] = compute_proportion(caseload)
            metrics[name, "recall"] = compute_proportion(caseload[is_serious])
            metrics[name, "threshold_recall"] = float(divide_or_nan(true_positive_count, is_serious.sum()))
        return metrics

    return summarize_trials(run_trials(trials, measure_trial), ["rule", "measure"])


def evaluate_certified_decisions(trials_by_model: dict[str, list[Trial]], analysis: Analysis) -> pd.DataFrame:
    """For each class: the proportion of cases that can be assigned it with guaranteed precision, and that precision."""

    def assign_certified(test: ScoredSamples, calibration: ScoredSamples) -> NDArray[np.bool_]:
        independent = calibration.select_first_cases()
        thresholds = [
            find_certified_threshold(independent.scores[:, index], independent.labels == index, target)
            for index, target in enumerate(analysis.targets)
        ]
        return test.scores >= thresholds

    def measure_trial(trial: Trial) -> Metrics:
        is_assigned = trial.cross_calibrate(assign_certified)
        metrics = {}
        for index, label in enumerate(analysis.classes):
            metrics[label, "assigned_proportion"] = is_assigned[:, index].mean()
            metrics[label, "accuracy"] = compute_proportion(trial.holdout.labels[is_assigned[:, index]] == index)
        return metrics

    return _summarize_by_model(trials_by_model, measure_trial, "model", "class")


def _summarize_by_model(
    trials_by_model: dict[str, list[Trial]], measure_trial: Callable[[Trial], Metrics], model_key: str, row_key: str
) -> pd.DataFrame:
    tables = {
        name: summarize_trials(run_trials(trials, measure_trial), [row_key, "measure"])
        for name, trials in trials_by_model.items()
    }
    table = pd.concat(tables, names=[model_key])
    return table.assign(**table[["estimate", "lower", "upper"]].clip(0, 1))
