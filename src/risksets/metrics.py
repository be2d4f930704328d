"""Metrics of prediction sets, from the same counts as the notebooks' tables."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from risksets.errors import InputError
from risksets.estimators.conformal.sets import map_set_names
from risksets.estimators.conformal.validation import validate_groups
from risksets.estimators.frames import as_pandas
from risksets.evaluation.intervals import divide_or_nan
from risksets.evaluation.set_counts import SetCounts, SetMetrics

__all__ = ["compute_class_coverage", "compute_mean_set_size", "compute_set_accuracy"]

#: The counts have a cell for every possible set.
MAX_CLASS_COUNT = 16


def compute_class_coverage(
    y_true: ArrayLike, sets: pd.DataFrame, groups: ArrayLike | None = None
) -> pd.Series | pd.DataFrame:
    """Compute the proportion of each true class whose set contains it: the quantity that is guaranteed.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true classes. Rows are matched by position.
    sets : DataFrame of shape (n_samples, n_classes)
        Booleans with a column for each class, as from `MondrianClassifier.predict_set`.
    groups : array-like of shape (n_samples,), optional
        Each case's group.

    Returns
    -------
    Series of shape (n_classes,), or with `groups` DataFrame of shape (n_groups, n_classes)
        NaN where a class has no cases.

    Examples
    --------
    >>> sets = pd.DataFrame({"High": [True, True, False], "Low": [False, True, True]})
    >>> compute_class_coverage(["High", "Low", "High"], sets).to_dict()
    {'High': 0.5, 'Low': 1.0}
    """
    sets = _validate_sets(sets)
    metrics, group_index = _count_sets(_encode_labels(y_true, sets), sets, groups)
    return _label_values(metrics.class_coverage, group_index, sets.columns.rename("class"))


def compute_mean_set_size(sets: pd.DataFrame, groups: ArrayLike | None = None) -> float | pd.Series:
    """Compute the mean number of classes in a set.

    Parameters
    ----------
    sets : DataFrame of shape (n_samples, n_classes)
        Booleans with a column for each class.
    groups : array-like of shape (n_samples,), optional
        Each case's group.

    Returns
    -------
    float, or with `groups` Series of shape (n_groups,)

    Examples
    --------
    >>> sets = pd.DataFrame({"High": [True, True, False], "Low": [False, True, True]})
    >>> compute_mean_set_size(sets, groups=["a", "a", "b"]).to_dict()
    {'a': 1.5, 'b': 1.0}
    """
    sets = _validate_sets(sets)
    metrics, group_index = _count_sets(np.zeros(len(sets), np.intp), sets, groups)
    return float(metrics.mean_set_size) if group_index is None else pd.Series(metrics.mean_set_size, group_index)


def compute_set_accuracy(
    y_true: ArrayLike, sets: pd.DataFrame, groups: ArrayLike | None = None
) -> pd.Series | pd.DataFrame:
    """Compute how often each issued set contains the true class, as in the paper's Table 5. It has no guarantee.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true classes. Rows are matched by position.
    sets : DataFrame of shape (n_samples, n_classes)
        Booleans with a column for each class.
    groups : array-like of shape (n_samples,), optional
        Each case's group.

    Returns
    -------
    Series of shape (n_issued_sets,), or with `groups` DataFrame of shape (n_groups, n_issued_sets)
        Indexed by names such as "High|Low"; the empty set is "Can't tell". NaN where a group never got the set.

    Examples
    --------
    >>> sets = pd.DataFrame({"High": [True, True, False], "Low": [False, True, True]})
    >>> compute_set_accuracy(["High", "Low", "High"], sets).to_dict()
    {'High': 1.0, 'Low': 0.0, 'High|Low': 1.0}
    """
    sets = _validate_sets(sets)
    metrics, group_index = _count_sets(_encode_labels(y_true, sets), sets, groups)
    is_issued = np.atleast_2d(metrics.issued_counts).any(axis=0)
    names = {code: name for code, name in map_set_names(list(map(str, sets.columns))).items() if is_issued[code]}
    accuracy = divide_or_nan(metrics.correct_counts, metrics.issued_counts)[..., list(names)]
    return _label_values(accuracy, group_index, pd.Index(names.values(), name="set"))


def _validate_sets(sets: pd.DataFrame) -> pd.DataFrame:
    sets = pd.DataFrame(as_pandas(sets))
    if not sets.isin([False, True]).all(axis=None):
        raise InputError("`sets` must contain only booleans, as from predict_set(); got other values.")
    if not (sets.columns.is_unique and 2 <= sets.shape[1] <= MAX_CLASS_COUNT):
        raise InputError(f"`sets` must have from 2 to {MAX_CLASS_COUNT} distinct columns; got {sets.shape[1]} columns.")
    return sets


def _encode_labels(y_true: ArrayLike, sets: pd.DataFrame) -> NDArray[np.intp]:
    labels = validate_groups(y_true, len(sets), "y_true")
    indices = sets.columns.get_indexer(labels)
    if (indices < 0).any():
        unknown_label = labels[indices < 0].tolist()[0]
        raise InputError(f"`y_true` must contain only the columns of `sets`, {list(sets)}; got {unknown_label!r}.")
    return indices


def _count_sets(labels: NDArray, sets: pd.DataFrame, groups: ArrayLike | None) -> tuple[SetMetrics, pd.Index | None]:
    if groups is None:
        return SetCounts.from_sets(sets.to_numpy(bool), labels).overall, None
    categorical = pd.Categorical(validate_groups(groups, len(sets)))
    return SetCounts.from_sets(sets.to_numpy(bool), labels, categorical).by_group, categorical.categories.rename(
        "group"
    )


def _label_values(values: NDArray, group_index: pd.Index | None, columns: pd.Index) -> pd.Series | pd.DataFrame:
    return pd.Series(values, columns) if group_index is None else pd.DataFrame(values, group_index, columns)
