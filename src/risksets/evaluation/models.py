"""Fits a cohort's model, for the notebooks and the commands alike, and scores its splits."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from risksets.data.cohort import Cohort
from risksets.data.splits import HOLDOUT_SPLITS, Split
from risksets.estimators.forest.estimator import StratifiedForest
from risksets.evaluation.scored_samples import ScoredSamples
lazy from risksets.estimators.additive.estimator import AdditiveClassifier

#: An unfitted classifier, from a seed.
type ModelFactory = Callable[[int], Any]


def make_model_factory(kind: str, classes: list[str], n_trees: int) -> ModelFactory:
    """For "additive" or "forest". The forest is the paper's: R's defaults, tuned to equalise the class errors."""
    if kind == "additive":
        return lambda seed: AdditiveClassifier(random_state=seed)
    return lambda seed: StratifiedForest(n_trees, sample_sizes="equal_error", class_order=classes, random_state=seed)


def fit_model(cohort: Cohort, n_trees: int = 500, seed: int = 0, kind: str | None = None) -> Any:
    """A model of this `kind`, by default the study's, fitted to the training split."""
    return fit_estimator(make_model_factory(kind or cohort.study.model, cohort.classes, n_trees)(seed), cohort)


def fit_estimator(estimator: Any, cohort: Cohort, indices: NDArray | slice = slice(None)) -> Any:
    """`estimator`, fitted to the training cases at `indices`."""
    return estimator.fit(cohort.X("training").iloc[indices], cohort.y("training").iloc[indices])


def freeze_tuning(model: Any) -> Any:
    """An unfitted copy of `model` whose tuned parameter is fixed at its fitted value."""
    tuned_names = [name for name in ("sample_sizes", "penalty") if hasattr(model, f"{name}_")]
    return clone(model).set_params(**{name: getattr(model, f"{name}_") for name in tuned_names})


def refit_model(
    model: Any, cohort: Cohort, seed: int, *, resample: bool = False, retune: bool = False, **parameters: Any
) -> Any:
    """A copy of `model` fitted from another `seed`, and with `resample` on a bootstrap of the training cases.

    Its tuned parameter is frozen unless `retune`, since a bootstrap repeats cases and would mislead the tuning. A
    forest counts no out-of-bag votes.
    """
    estimator = (clone if retune else freeze_tuning)(model).set_params(random_state=seed, **parameters)
    if isinstance(estimator, StratifiedForest):
        estimator.set_params(oob_score=False)
    return fit_estimator(estimator, cohort, resample_training_rows(cohort, seed) if resample else slice(None))


def resample_training_rows(cohort: Cohort, seed: int) -> NDArray[np.intp]:
    """The indices of a bootstrap of the training cases, stratified by class.

    If it misses a category's level, one case of that level is added, so that every holdout case can still be scored.
    """
    rng = np.random.default_rng(seed)
    labels = cohort.get_labels("training")
    strata = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    indices = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in strata])
    for _, levels in cohort.X("training").select_dtypes(exclude="number").items():
        is_missed = ~levels.isin(levels.iloc[indices].unique()) & ~levels.duplicated()
        indices = np.append(indices, np.flatnonzero(is_missed))
    return indices


def score_splits(model: Any, cohort: Cohort, *splits: Split) -> ScoredSamples:
    X = cohort.X(*splits)
    scores = model.predict_proba(X) if len(X) else np.empty((0, len(cohort.classes)))
    return _wrap_scores(scores, model, cohort, *splits)


def score_holdout(model: Any, cohort: Cohort) -> ScoredSamples:
    return score_splits(model, cohort, *HOLDOUT_SPLITS)


def score_out_of_bag(forest: StratifiedForest, cohort: Cohort) -> ScoredSamples:
    """The training cases that are out of bag for some tree, each scored by those trees."""
    scored = _wrap_scores(forest.oob_decision_function_, forest, cohort, "training")
    return scored[np.isfinite(scored.scores.sum(axis=1))]


def _wrap_scores(scores: NDArray, model: Any, cohort: Cohort, *splits: Split) -> ScoredSamples:
    return ScoredSamples.from_splits(scores[:, pd.Index(model.classes_).get_indexer(cohort.classes)], cohort, *splits)
