"""The paper's classifier: a random forest with a fixed bootstrap sample size for each class."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length, check_random_state, check_scalar

from risksets.errors import InputError
from risksets.estimators.encoding import encode_frame, find_categorical_columns
from risksets.estimators.forest.binning import apply_bins, find_bin_edges, restore_thresholds
from risksets.estimators.forest.fitting import TreeParams, fit_trees
from risksets.estimators.forest.voting import compute_vote_proportions
from risksets.estimators.frame_classifier import FrameClassifier
from risksets.estimators.row_hashing import contains_training_rows, hash_rows


class StratifiedForest(FrameClassifier):
    """A random forest that follows R's randomForest with a stratified bootstrap.

    Parameters
    ----------
    n_estimators : int, default=500
        The number of trees.
    sample_sizes : {"balanced", "equal_error"} or mapping of class to int, default="balanced"
        The bootstrap sample size of each class in each tree. "balanced" uses the rarest class's count for every class.
        "equal_error" tunes the sizes until the out-of-bag class errors are approximately equal.
    class_order : sequence, optional
        The classes, most serious first; sorted by default. A tied vote goes to the earlier class.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The number of predictors tried at each split, or a proportion or function of their count, rounded down. None
        means "sqrt", as in R, whereas in scikit-learn it means all of them.
    min_samples_leaf : int, default=1
        R's nodesize: a node with at most this many distinct cases is not split. Unlike in scikit-learn, a split may
        leave fewer in a leaf.
    max_bins : int, optional
        Split a numeric predictor only between this many bins of about equal count. By default every value is searched.
    oob_score : bool, default=True
        Whether to compute `oob_decision_function_`, and the out-of-bag accuracy `oob_score_`.
    random_state : int or RandomState, optional
        The seed of the bootstrap and of the predictor sampling.
    n_jobs : int or None, default=-1
        The number of threads. Results do not depend on it.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels, which order the columns of every array of scores.
    sample_sizes_ : dict
        The bootstrap sample size that was used for each class.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Vote proportions among the trees for which the row is out of bag; NaN if there are none. It needs `oob_score`.

    Examples
    --------
    >>> X = pd.DataFrame({"priors": range(100), "constant": 1})
    >>> y = ["Low"] * 50 + ["High"] * 50
    >>> forest = StratifiedForest(50, max_features=2, random_state=0).fit(X, y)
    >>> forest.sample_sizes_
    {'High': 50, 'Low': 50}
    >>> forest.predict(X.iloc[[0, 99]]).tolist()
    ['Low', 'High']
    """

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        sample_sizes: Literal["balanced", "equal_error"] | Mapping[Any, int] = "balanced",
        class_order: Sequence[Any] | None = None,
        max_features: float | Literal["sqrt", "log2"] | None = None,
        min_samples_leaf: int = 1,
        max_bins: int | None = None,
        oob_score: bool = True,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.sample_sizes = sample_sizes
        self.class_order = class_order
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_bins = max_bins
        self.oob_score = oob_score
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow the trees. Text and categorical columns of a frame are split by subsets, unless they are ordered."""
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        predictors = self._fit_predictors(X, y)
        check_scalar(self.n_features_in_, "The number of predictors", Integral, min_val=1, max_val=2**15 - 1)
        self._fit_classes(y)
        cases = encode_frame(predictors, self.levels_)
        labels = self.encode_labels(y)
        check_consistent_length(cases, labels)
        check_scalar(self.oob_score, "oob_score", (bool, np.bool_))
        if self.max_bins is not None:
            check_scalar(self.max_bins, "max_bins", Integral, min_val=2)
        check_scalar(self.min_samples_leaf, "min_samples_leaf", Integral, min_val=1)
        categorical = find_categorical_columns(predictors, self.levels_)
        rng = check_random_state(self.random_state)
        tree_params = TreeParams(
            categorical, rng.randint(2**31), self.n_jobs, int(self._get_mtry()), int(self.min_samples_leaf)
        )
        sample_sizes = None if self.sample_sizes == "equal_error" else self._get_fixed_sample_sizes(np.bincount(labels))
        edges = find_bin_edges(cases, categorical, self.max_bins) if self.max_bins else {}
        self.trees_, self.tree_seeds_, sample_sizes, votes = fit_trees(
            apply_bins(cases, edges), labels, self.n_estimators, tree_params, sample_sizes, self.oob_score
        )
        restore_thresholds(self.trees_, edges)
        self.sample_sizes_ = dict(zip(self.class_order_.tolist(), sample_sizes.tolist(), strict=True))
        for name in ("oob_decision_function_", "oob_score_"):
            self.__dict__.pop(name, None)
        if self.oob_score and votes is not None:
            with np.errstate(invalid="ignore"):
                self.oob_decision_function_ = self.sort_class_columns(votes / votes.sum(axis=1, keepdims=True))
                has_votes = votes.any(axis=1)
                self.oob_score_ = (has_votes & (votes.argmax(axis=1) == labels)).sum() / has_votes.sum()
        self.training_row_hashes_ = hash_rows(cases, labels)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return vote proportions of shape (rows, classes). They are scores, not calibrated probabilities."""
        cases = self.encode_predictors(X)
        return self.sort_class_columns(compute_vote_proportions(self.trees_, cases, len(self.classes_), self.n_jobs))

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the class with the most votes. A tie goes to the earlier class in `class_order_`."""
        proportions = self.predict_proba(X)
        return self.class_order_[proportions[:, self.classes_.searchsorted(self.class_order_)].argmax(axis=1)]

    def was_trained_on(self, X: ArrayLike, y: ArrayLike) -> bool:
        """Return whether `X` and `y` clearly include training rows. Detection can fail if most rows are duplicates."""
        return contains_training_rows(
            self.training_row_hashes_, hash_rows(self.encode_predictors(X), self.encode_labels(y))
        )

    def encode_labels(self, y: ArrayLike) -> NDArray[np.uint8]:
        """Encode `y` as indices into `class_order_`, the labels that the trees use."""
        return pd.Index(self.class_order_).get_indexer(np.asarray(y).ravel()).astype(np.uint8)

    def sort_class_columns(self, by_class_code: NDArray) -> NDArray:
        """Reorder columns from `class_order_` to `classes_`."""
        return by_class_code[:, np.argsort(self.class_order_)]

    def _fit_classes(self, y: ArrayLike) -> None:
        super()._fit_classes(y)
        if not 2 <= len(self.classes_) <= 255:
            raise InputError(f"`y` must have from 2 to 255 classes; got {len(self.classes_)} class(es).")
        order = self.classes_.tolist() if self.class_order is None else list(self.class_order)
        if len(order) != len(self.classes_) or set(order) != set(self.classes_):
            raise self._build_label_error("class_order must list each class of the outcome once", order)
        self.class_order_ = self.classes_[pd.Index(self.classes_).get_indexer(order)]

    def _get_mtry(self) -> int:
        match self.max_features:
            case None | "sqrt":
                return math.isqrt(self.n_features_in_)
            case "log2":
                return max(1, int(math.log2(self.n_features_in_)))
            case Integral() as count:
                return check_scalar(count, "max_features", Integral, min_val=1, max_val=self.n_features_in_)
            case float() | np.floating() if 0 < self.max_features <= 1:
                return max(1, int(self.max_features * self.n_features_in_))
        raise InputError(
            f'max_features must be an int, a float in (0, 1], "sqrt", "log2" or None; got {self.max_features!r}.'
        )

    def _get_fixed_sample_sizes(self, class_counts: NDArray) -> NDArray:
        if self.sample_sizes == "balanced":
            return np.full_like(class_counts, class_counts.min())
        if not isinstance(self.sample_sizes, Mapping):
            raise InputError(
                'sample_sizes must be "balanced", "equal_error" or a mapping of class to size; '
                f"got {self.sample_sizes!r}."
            )
        if set(self.sample_sizes) != set(self.classes_):
            raise self._build_label_error("sample_sizes must give a size for each class", list(self.sample_sizes))
        for label, count in zip(self.class_order_.tolist(), class_counts, strict=True):
            check_scalar(self.sample_sizes[label], f"sample_sizes[{label!r}]", Integral, min_val=1, max_val=count)
        return np.array([self.sample_sizes[label] for label in self.class_order_], dtype=np.int64)

    def _build_label_error(self, constraint: str, provided: list) -> InputError:
        message = f"{constraint}: expected {self.classes_.tolist()}, got {provided}."
        if self.classes_.tolist() == list(range(len(provided))):
            message += (
                " If this is cross_val_predict, it has replaced the labels by their indices in sorted order. Pass "
                f"those indices: {dict(zip(provided, np.argsort(np.argsort(provided)).tolist(), strict=True))}."
            )
        return InputError(message)


def check_forest(forest: object, alternative: str) -> None:
    """Raise InputError unless `forest` is a `StratifiedForest`. `alternative` is scikit-learn's equivalent function."""
    if not isinstance(forest, StratifiedForest):
        raise InputError(
            f"`forest` must be a fitted StratifiedForest; got {type(forest).__name__}. For a pipeline that ends in "
            "one, pass pipeline[-1] and pipeline[:-1].transform(X). For any other model, use "
            f"sklearn.inspection.{alternative}."
        )
