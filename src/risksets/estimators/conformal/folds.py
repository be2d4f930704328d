"""Assigns labelled cases to folds, and scores cases with a fold's model."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from risksets.errors import InputError
from risksets.estimators.frame_classifier import FrameClassifier
from risksets.estimators.frames import take_rows


def assign_folds(
    labels: NDArray, subject_ids: NDArray, fold_count: int, rng: np.random.RandomState
) -> NDArray[np.intp]:
    """Return each case's fold. A subject is in one fold, stratified by the class of its first case.

    scikit-learn's `StratifiedGroupKFold` loops over subjects in Python, and refuses a class with few cases.
    """
    subject_codes = pd.factorize(subject_ids)[0]
    first_indices = np.unique(subject_codes, return_index=True)[1]
    shuffled = rng.permutation(len(first_indices))
    subject_labels = pd.factorize(labels, sort=True)[0][first_indices]
    order = shuffled[np.argsort(subject_labels[shuffled], kind="stable")]
    return (order.argsort() % fold_count)[subject_codes]


def fit_without_fold(estimator: Any, X: ArrayLike, labels: NDArray, is_in_fold: NDArray[np.bool_]) -> Any:
    indices = np.flatnonzero(~is_in_fold)
    try:
        return clone(estimator).fit(take_rows(X, indices), labels[indices])
    except ValueError as error:
        error.add_note(
            f"MondrianClassifier trains on {len(indices):,} of the {len(labels):,} cases, and holds out a fold."
        )
        raise


def compute_scores(estimator: Any, X: ArrayLike, classes: NDArray) -> NDArray:
    """Return the scores in the order of `classes`. A class that `estimator` was not trained on scores 0."""
    scores = np.asarray(estimator.predict_proba(X), dtype=float)
    if np.isnan(scores).any():
        raise InputError(f"`estimator.predict_proba` must not return NaN; got {np.isnan(scores).sum():,} NaN score(s).")
    if np.array_equal(estimator.classes_, classes):
        return scores
    return pd.DataFrame(scores, columns=estimator.classes_).reindex(columns=classes, fill_value=0.0).to_numpy()


def compute_fold_scores(estimator: Any, X: ArrayLike, classes: NDArray) -> NDArray:
    """`compute_scores`, with equal scores for a row that has a rare level which this fold's model never saw.

    Calibration cases and new cases are treated alike, so they stay exchangeable.
    """
    if not isinstance(estimator, FrameClassifier) or (is_scorable := estimator.find_scorable_rows(X)).all():
        return compute_scores(estimator, X, classes)
    scores = np.full((len(is_scorable), len(classes)), 1 / len(classes))
    if is_scorable.any():
        scores[is_scorable] = compute_scores(estimator, take_rows(X, np.flatnonzero(is_scorable)), classes)
    return scores


def check_scorable(estimators: list[Any], X: ArrayLike) -> None:
    """Raise the first model's error if `X` has a row that no fold's model can score."""
    if isinstance(estimators[0], FrameClassifier):
        is_scorable = np.any([estimator.find_scorable_rows(X) for estimator in estimators], axis=0)
        if not is_scorable.all():
            estimators[0].encode_predictors(take_rows(X, np.flatnonzero(~is_scorable)))
