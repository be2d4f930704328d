"""The one measure of stability: how often two runs of the method disagree about the same case."""

from collections.abc import Iterable, Sequence
from itertools import combinations, permutations, starmap

import numpy as np
from numpy.typing import NDArray

from risksets.estimators.conformal.calibration import Alpha
from risksets.estimators.conformal.sets import encode_sets, resolve_sets
from risksets.evaluation.intervals import compute_defined_mean, compute_proportion
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.trials import Trial

#: Scored cases and their sets.
type Run = tuple[ScoredSamples, NDArray[np.bool_]]


def compute_disagreement(outputs: Iterable[NDArray]) -> float:
    """The proportion of cases whose output differs, averaged over every pair of runs."""
    return float(np.mean([np.mean(first != second) for first, second in combinations(outputs, 2)]))


def measure_stability(runs: Sequence[Run]) -> dict[str, float]:
    """The disagreement of sets, of their most serious classes, of top classes, and among confident forecasts."""
    singleton_losses, clear_vote_changes = compute_defined_mean(
        list(starmap(_compare_confident, permutations(runs, 2)))
    )
    return {
        "set_changes": compute_disagreement(encode_sets(sets) for _, sets in runs),
        "assigned_changes": compute_disagreement(resolve_sets(sets, "most-serious") for _, sets in runs),
        "top_class_changes": compute_disagreement(cases.top_class for cases, _ in runs),
        "singleton_losses": singleton_losses,
        "clear_vote_changes": clear_vote_changes,
    }


def _compare_confident(run: Run, other_run: Run) -> tuple[float, float]:
    """How many singletons lose their class in `other_run`, and how many top classes change at as many top margins."""
    (cases, sets), (other_cases, other_sets) = run, other_run
    is_singleton = sets.sum(axis=1) == 1
    clearest = np.argsort(-cases.margins, kind="stable")[: is_singleton.sum()]
    return (
        compute_proportion(~(sets & other_sets).any(axis=1)[is_singleton]),
        compute_proportion((cases.top_class != other_cases.top_class)[clearest]),
    )


def measure_holdout_stability(trials: Iterable[Trial], alpha: Alpha) -> dict[str, float]:
    """`measure_stability` for trials that share one holdout, each cross-calibrated."""
    return measure_stability([(trial.holdout, trial.predict_holdout_sets(alpha)) for trial in trials])
