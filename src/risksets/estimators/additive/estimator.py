"""Regularised multinomial logistic regression: a spline per numeric predictor, a table per categorical one."""

from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.preprocessing import SplineTransformer
from sklearn.utils import check_consistent_length, check_random_state, check_scalar
from threadpoolctl import threadpool_limits

from risksets.errors import InputError
from risksets.estimators.additive.shrinkage import FittedRegression, fit_regression
from risksets.estimators.additive.solver import Design
from risksets.estimators.additive.terms import Term, compute_probabilities
from risksets.estimators.encoding import encode_frame, find_categorical_columns
from risksets.estimators.frame_classifier import FrameClassifier
from risksets.estimators.row_hashing import contains_training_rows, hash_rows

MAX_POINTS = 41
#: The scale of the spline columns relative to the linear column. A lower value penalises curvature more.
CURVATURE_WEIGHT = 0.5
#: Above this column count, the design matrix stays sparse and the solver's preconditioner is diagonal.
MAX_DENSE_COLUMNS = 300


class Basis(NamedTuple):
    """One predictor's basis columns, evaluated at `points` and, in the last row, for a missing value."""

    points: NDArray[np.float64]
    columns: NDArray[np.float64]

    def build_design(self, values: NDArray[np.float64]) -> sparse.csr_array:
        """Return the design block, (cases, columns), interpolating between points as `Term.compute_effects` does."""
        missing_index = len(self.points)
        fractional_index = np.where(
            np.isnan(values), missing_index, np.interp(values, self.points, np.arange(missing_index))
        )
        lower_index = fractional_index.astype(int)
        row_indices = np.arange(len(values))
        weights = np.r_[1 - (fractional_index - lower_index), fractional_index - lower_index]
        coordinates = np.r_[row_indices, row_indices], np.r_[lower_index, np.minimum(lower_index + 1, missing_index)]
        return sparse.csr_array((weights, coordinates), (len(values), missing_index + 1)) @ sparse.csr_array(
            self.columns
        )


def build_table_basis(n_levels: int) -> Basis:
    return Basis(np.arange(n_levels, dtype=float), np.eye(n_levels + 1, n_levels))


def build_curve_basis(values: NDArray[np.float64]) -> Basis:
    """Build a linear column and cumulative spline columns on the ranks of `values`, which limit outlier influence."""
    observed = np.sort(values[~np.isnan(values)]) if not np.isnan(values).all() else np.zeros(1)
    points = np.unique(observed)
    if len(points) > MAX_POINTS:
        points = np.unique(np.quantile(observed, np.linspace(0, 1, MAX_POINTS), method="lower"))
    ranks = (observed.searchsorted(points) + observed.searchsorted(points, side="right"))[:, None] / (2 * len(observed))
    columns = np.sqrt(12) * (ranks - 0.5)
    if len(points) > 2:
        splines = SplineTransformer(degree=2, knots=np.linspace(0, 1, 4)[:, None]).fit_transform(ranks)
        columns = np.hstack([columns, CURVATURE_WEIGHT * splines.cumsum(axis=1)[:, :-1]])
    median_row = columns[points.searchsorted(np.quantile(observed, 0.5, method="lower")).clip(max=len(points) - 1)]
    columns = np.vstack([columns, median_row])
    if np.isnan(values).any():
        columns = np.column_stack([columns, np.arange(len(columns)) == len(points)])
    return Basis(points, columns)


def _build_design_matrix(bases: list[Basis], cases: NDArray[np.float64]) -> Design:
    blocks = (basis.build_design(values) for basis, values in zip(bases, cases.T, strict=True))
    widths = [basis.columns.shape[1] for basis in bases]
    if sum(widths) > MAX_DENSE_COLUMNS:
        return sparse.hstack(list(blocks), "csr")
    design = np.empty((len(cases), sum(widths)))
    for block, columns in zip(blocks, np.hsplit(design, np.cumsum(widths)[:-1]), strict=True):
        columns[:] = block.toarray()
    return design


class AdditiveClassifier(FrameClassifier):
    """A classifier in which each class's log-odds is a sum with one term for each predictor.

    It accepts text, ordered categories and missing values. Its scores are probabilities.

    Parameters
    ----------
    penalty : float, optional
        The ridge penalty. By default, the strongest that keeps 95% of the best penalty's gain in cross-validated log
        loss on the training cases, or is within one standard error of it.
    random_state : int, RandomState or None, default=0
        The seed of the cross-validation folds. Nothing else is random.

    Attributes
    ----------
    penalty_ : float
        The penalty that was used.
    intercept_ : ndarray of shape (n_classes,)
        The mean log-odds over the training cases.
    terms_ : list of Term
        The fitted term of each predictor.

    Examples
    --------
    >>> X = pd.DataFrame({"priors": range(100), "constant": 1})
    >>> y = ["Low"] * 50 + ["High"] * 50
    >>> AdditiveClassifier().fit(X, y).predict(X.iloc[[0, 99]]).tolist()
    ['Low', 'High']
    """

    def __init__(self, penalty: float | None = None, random_state: int | np.random.RandomState | None = 0) -> None:
        self.penalty = penalty
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        predictors = self._fit_predictors(X, y)
        self._fit_classes(y)
        if len(self.classes_) < 2:
            raise InputError(f"`y` must have at least 2 classes; got 1 class, {self.classes_.tolist()}.")
        if self.penalty is not None:
            check_scalar(self.penalty, "penalty", Real, min_val=0, include_boundaries="neither")
        cases = encode_frame(predictors, self.levels_)
        labels = self._encode_labels(y)
        check_consistent_length(cases, labels)
        is_table = find_categorical_columns(predictors, self.levels_)
        bases = [
            build_table_basis(len(levels or ())) if use_table else build_curve_basis(values)
            for levels, use_table, values in zip(self.levels_.values(), is_table, cases.T, strict=True)
        ]
        self.training_row_hashes_ = row_hashes = hash_rows(cases, labels)
        with threadpool_limits(1):  # Threaded sums depend on the number of threads.
            rng = check_random_state(self.random_state)
            fitted = fit_regression(
                lambda rows: _build_design_matrix(bases, cases[rows]), labels, row_hashes, self.penalty, rng
            )
        self._store_terms(fitted, bases, cases)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return class probabilities of shape (rows, classes)."""
        cases = self.encode_predictors(X)
        return compute_probabilities(self.intercept_, self.terms_, cases)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the most probable class of each row."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def contributions(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return each predictor's effect, (rows, predictors, classes). Their sum plus `intercept_` is the log-odds."""
        return np.stack(
            [
                term.compute_effects(values)
                for term, values in zip(self.terms_, self.encode_predictors(X).T, strict=True)
            ],
            axis=1,
        )

    def was_trained_on(self, X: ArrayLike, y: ArrayLike) -> bool:
        """Return whether there is strong evidence that `X` and `y` include training rows."""
        return contains_training_rows(
            self.training_row_hashes_, hash_rows(self.encode_predictors(X), self._encode_labels(y))
        )

    def _encode_labels(self, y: ArrayLike) -> NDArray:
        return pd.Index(self.classes_).get_indexer(np.asarray(y).ravel())

    def _store_terms(self, fitted: FittedRegression, bases: list[Basis], cases: NDArray) -> None:
        self.penalty_, weights, intercept = fitted
        column_stops = np.cumsum([basis.columns.shape[1] for basis in bases])
        self.intercept_ = intercept
        self.terms_ = []
        for basis, term_weights, values in zip(bases, np.split(weights, column_stops[:-1]), cases.T, strict=True):
            effects = basis.columns @ term_weights
            mean_effect = Term(basis.points, effects).compute_effects(values).mean(axis=0)
            self.terms_.append(Term(basis.points, effects - mean_effect))
            self.intercept_ = self.intercept_ + mean_effect
