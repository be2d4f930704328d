"""Fills the sets that skip a class, such as "High or Low", so that every set is a range of ordered classes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.estimators.conformal.calibration import Alpha
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.trials import Trial, run_trials, summarize_trials

ORIGINAL = "As issued"
FILLED = "Filled"
BY_SCORE = "As large, by score"


def fill_sets(sets: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Each set with every class between its most and its least serious."""
    return np.maximum.accumulate(sets, axis=1) & np.maximum.accumulate(sets[:, ::-1], axis=1)[:, ::-1]


def enlarge_by_score(sets: NDArray[np.bool_], cases: ScoredSamples, added_counts: NDArray) -> NDArray[np.bool_]:
    """Add each class to `added_counts` more sets, by descending score, as a lower threshold would."""
    enlarged = sets.copy()
    for index, count in enumerate(added_counts):
        enlarged[np.argsort(np.where(sets[:, index], np.inf, -cases.scores[:, index]))[:count], index] = True
    return enlarged


def compare_filled_sets(trials: list[Trial], classes: list[str], alpha: Alpha) -> pd.DataFrame:
    """The proportion of sets that skip a class, the mean set size, and the coverage of each middle class."""

    def measure_trial(trial: Trial) -> dict[tuple[str, str], float]:
        sets = trial.predict_holdout_sets(alpha)
        filled = fill_sets(sets)
        by_score = enlarge_by_score(sets, trial.holdout.break_ties(0), (filled & ~sets).sum(axis=0))
        values = {}
        for method, method_sets in {ORIGINAL: sets, FILLED: filled, BY_SCORE: by_score}.items():
            metrics = measure_sets(method_sets, trial.holdout.labels)
            has_gap = (fill_sets(metrics.membership) != metrics.membership).any(axis=1)
            values[method, "skipping_proportion"] = float(metrics.compute_mean(has_gap))
            values[method, "mean_set_size"] = float(metrics.mean_set_size)
            for label, coverage in zip(classes[1:-1], metrics.class_coverage[1:-1], strict=True):
                values[method, f"coverage_of:{label}"] = coverage
        return values

    return summarize_trials(run_trials(trials, measure_trial), ["set_method", "measure"])
