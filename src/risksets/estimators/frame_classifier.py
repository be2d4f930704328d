"""The classifiers' base class: validates frames with text and missing values, and matches columns by name."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from risksets.errors import InputError
from risksets.estimators.encoding import encode_frame, infer_levels
from risksets.estimators.frames import as_pandas, as_vector


class FrameClassifier(ClassifierMixin, BaseEstimator):
    def encode_predictors(self, X: ArrayLike) -> NDArray[np.float64]:
        """Validate `X` and encode it as an array of shape (rows, predictors)."""
        cases = encode_frame(self._align_frame(X), self.levels_)
        self.check_missing_values(cases, list(self.levels_))
        return cases

    def find_scorable_rows(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Return a mask of the rows with no level, and no missing value, that was absent from training."""
        predictors = self._align_frame(X)
        is_scorable = np.ones(len(predictors), bool)
        for name, column in predictors.items():
            levels = self.levels_[name]
            is_scorable &= np.where(
                column.isna(), self.missing_in_training_[name], levels is None or column.isin(levels)
            )
        return is_scorable

    def check_missing_values(self, cases: NDArray[np.float64], names: list) -> None:
        """Reject missing values in a predictor that had none in training, since no rule was fitted for them."""
        for name, has_missing in zip(names, np.isnan(cases.sum(axis=0)), strict=True):
            if has_missing and not self.missing_in_training_[name]:
                raise InputError(f"Predictor {name!r} has missing values (NaN), and had none in training.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _align_frame(self, X: ArrayLike) -> pd.DataFrame:
        check_is_fitted(self)
        X = as_pandas(X)
        if isinstance(X, pd.DataFrame) and X.columns.is_unique and set(X.columns) == set(self.levels_):
            X = X[list(self.levels_)]
        return self._validate_frame(X).set_axis(list(self.levels_), axis=1)

    def _validate_frame(self, X: ArrayLike, y: Any = "no_validation", *, reset: bool = False) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            if isinstance(X, list | tuple | np.ndarray) and (array := np.asarray(X)).dtype == object:
                X = np.where(pd.isna(array), np.nan, array)  # scikit-learn cannot convert pd.NA.
            X = pd.DataFrame(check_array(X, ensure_all_finite="allow-nan", estimator=self), copy=False)
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        return X

    def _fit_predictors(self, X: ArrayLike, y: ArrayLike) -> pd.DataFrame:
        predictors = self._validate_frame(as_pandas(X), y, reset=True)
        self.levels_ = infer_levels(predictors)
        self.missing_in_training_ = predictors.isna().any().to_dict()
        return predictors

    def _fit_classes(self, y: ArrayLike) -> None:
        labels = column_or_1d(as_vector(y), warn=True)
        if pd.isna(labels).any():
            raise InputError(
                f"y contains NaN in {pd.isna(labels).sum():,} row(s). Drop the rows whose outcome is unknown."
            )
        assert_all_finite(labels, input_name="y")
        unique_labels = pd.unique(labels) if labels.dtype == object else np.unique(labels)
        check_classification_targets(unique_labels[:1] if labels.dtype == object else labels)
        self.classes_ = np.sort(unique_labels)
