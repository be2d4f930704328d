"""Validates the labels, groups and rates that `MondrianClassifier` receives."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from risksets.errors import InputError
from risksets.estimators.frames import as_vector


def validate_labels(X: ArrayLike, y: ArrayLike) -> NDArray:
    if y is None:
        raise InputError("MondrianClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(as_vector(y), warn=True)
    check_consistent_length(X, labels)
    if pd.isna(labels).any():
        raise InputError(
            f"`y` must have no missing values (NaN); got {pd.isna(labels).sum():,}. Drop the rows whose outcome is "
            "unknown."
        )
    return labels


def validate_groups(groups: ArrayLike, sample_count: int, parameter_name: str = "groups") -> pd.Series:
    values = as_vector(groups)
    if values.shape[1:] not in [(), (1,)]:
        raise InputError(f"`{parameter_name}` must be one column; got shape {values.shape}.")
    group_labels = pd.Series(values.ravel())
    if len(group_labels) != sample_count or group_labels.isna().any():
        raise InputError(
            f"`{parameter_name}` must have one non-missing value for each of the {sample_count:,} cases; got "
            f"{len(group_labels):,} values, {group_labels.isna().sum():,} of them missing."
        )
    return group_labels


def encode_subjects(subject_ids: ArrayLike | None, sample_count: int) -> NDArray[np.intp]:
    """Return a zero-based subject index for each case. By default each case is its own subject."""
    if subject_ids is None:
        return np.arange(sample_count)
    return pd.factorize(validate_groups(subject_ids, sample_count, "subject_ids"))[0]


def validate_fold_count(cv: Any) -> int:
    if not isinstance(cv, Integral) or int(cv) < 2:
        raise InputError(
            f"`cv` must be None or an int of at least 2; got {cv!r}. Folds are stratified by class; to keep subjects "
            "together, pass subject_ids to fit()."
        )
    return int(cv)


def is_fitted(estimator: Any) -> bool:
    """An object that is not a scikit-learn estimator counts as fitted, since it can only be calibrated."""
    try:
        if isinstance(estimator, BaseEstimator):
            check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def validate_alphas(alpha: Any, classes: NDArray) -> list[float]:
    """Return the miscoverage rate of each of `classes`."""
    by_class = alpha if isinstance(alpha, Mapping) else dict.fromkeys(classes, alpha)
    if set(by_class) != set(classes) or not all(map(_is_rate, by_class.values())):
        raise InputError(
            "`alpha` must be strictly between 0 and 1, as one number or a mapping with one for each of "
            f"{classes.tolist()}; got {alpha!r}."
        )
    return [by_class[label] for label in classes]


def validate_confidence(confidence: Any, fold_count: int) -> float | None:
    if confidence is not None and not _is_rate(confidence):
        raise InputError(f"`confidence` must be None or strictly between 0 and 1; got {confidence!r}.")
    if confidence is not None and fold_count > 1:
        raise InputError(
            f"`confidence` must be None with cv={fold_count}, since its beta law holds only for one split; got "
            f"{confidence!r}."
        )
    return confidence


def check_held_out(estimator: Any, X: ArrayLike, labels: NDArray) -> None:
    """Raise if `estimator`, a pipeline's last step or a search's best estimator `was_trained_on` these cases."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline) and hasattr(estimator[-1], "was_trained_on"):
        estimator, X = estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X
    if hasattr(estimator, "was_trained_on") and estimator.was_trained_on(X, labels):
        raise InputError(
            "`X` and `y` must be held out from fitting, but they include the model's training cases. Scores on "
            "training cases are optimistically biased, so coverage would be far below 1 - alpha."
        )


def _is_rate(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1
