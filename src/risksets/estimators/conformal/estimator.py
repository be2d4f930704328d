"""Mondrian conformal prediction sets around any classifier."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, assert_all_finite, check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from risksets.errors import InputError
from risksets.estimators.conformal import validation
from risksets.estimators.conformal.calibration import (
    Calibration,
    Confidence,
    CrossCalibration,
    apply_thresholds,
    compute_design_effect,
    get_min_calibration_size,
)
from risksets.estimators.conformal.folds import (
    assign_folds,
    check_scorable,
    compute_fold_scores,
    compute_scores,
    fit_without_fold,
)
from risksets.estimators.frame_classifier import FrameClassifier
from risksets.estimators.frames import as_pandas, take_rows

OVERALL = "All"
#: Without `cv`, `fit` calibrates on one of this many folds: the paper's ratio of training to calibration cases.
SPLIT_FOLD_COUNT = 4

#: The name that an error gives the column, and each case's group.
type _GroupColumn = tuple[str, pd.Series]


class MondrianClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Prediction sets that contain the true class with probability at least `1 - alpha`, within each true class.

    The guarantee needs new cases to be exchangeable with calibration cases of their class, and is an average over
    cases and calibration samples: it does not apply to one subject. Ties are included.

    Parameters
    ----------
    estimator : object
        A classifier with `predict_proba` and, once fitted, `classes_`.
    alpha : float or mapping of class to float, default=0.25
        The miscoverage rate.
    cv : int, optional
        The number of folds, K, with which `fit` trains and calibrates on every case. Coverage is then near
        `1 - alpha` in practice, but for a class of n cases it is only guaranteed to be at least
        `1 - 2 * alpha - 2 * (1 - alpha) * (K - 1) / (n + K)`.
    confidence : float, optional
        For each class, the probability with which this one calibration covers at least `1 - alpha`. It needs
        independent cases, or `subject_ids`. Not with `cv`.
    random_state : int, RandomState or None, default=0
        The seed of the folds of `fit`. Nothing else is random.

    Attributes
    ----------
    estimators_ : list
        The fitted copy of `estimator` for each fold. Without `cv` there is one, which is also `estimator_`.
    classes_ : ndarray
        The estimator's classes, then any that only the calibration cases have. The latter always score 0.
    counts_, thresholds_ : DataFrame of shape (n_groups, n_classes)
        The calibration counts and, without `cv`, the score thresholds. Without groups, the only row is "All".
    notes_ : list of str
        A message for each class that is in every set: it has too few calibration cases, or a threshold of 0.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> classifier = LogisticRegression().fit([[0], [10]], ["Low", "High"])
    >>> X, y = [[1], [2], [6], [4], [8], [9]], ["Low"] * 3 + ["High"] * 3
    >>> MondrianClassifier(classifier, alpha=0.25).calibrate(X, y).predict_set([[0], [5], [10]])
        High    Low
    0  False   True
    1   True   True
    2   True  False
    >>> MondrianClassifier(LogisticRegression(), cv=3).fit(X, y).predict([[0], [10]]).tolist()
    ['Low', 'High']
    """

    # A splitter's `groups` are subjects, and must not be routed to the calibration groups.
    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        estimator: Any,
        alpha: float | Mapping[Any, float] = 0.25,
        *,
        cv: int | None = None,
        confidence: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.cv = cv
        self.confidence = confidence
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        cover: ArrayLike | None = None,
        subject_ids: ArrayLike | None = None,
    ) -> Self:
        """Train copies of `estimator` and calibrate them. Cases with equal `subject_ids` stay in one fold.

        Without `cv`, a quarter of the subjects calibrate and the rest train. For a `FrozenEstimator` this is
        `calibrate`. `groups` and `cover` are as in `calibrate`.
        """
        if validation.is_fitted(clone(self.estimator)):
            return self.calibrate(X, y, groups, cover, subject_ids)
        self.__dict__.pop("calibration_", None)  # A failure must leave it unfitted, not with stale thresholds.
        fold_count = SPLIT_FOLD_COUNT if self.cv is None else validation.validate_fold_count(self.cv)
        validation.validate_confidence(self.confidence, self.cv or 1)
        labels = validation.validate_labels(X, y)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        validation.validate_alphas(self.alpha, self.classes_)
        columns = _validate_group_columns(groups, cover, len(labels))
        subject_codes = validation.encode_subjects(subject_ids, len(labels))
        if (subject_count := subject_codes.max(initial=-1) + 1) < fold_count:
            raise InputError(f"`X` must have at least {fold_count} subjects; got n_samples = {subject_count}.")
        self.design_effect_ = compute_design_effect(subject_codes)
        folds = assign_folds(labels, subject_codes, fold_count, check_random_state(self.random_state))
        self.estimators_ = [fit_without_fold(self.estimator, X, labels, folds == fold) for fold in range(self.cv or 1)]
        fold_indices = [np.flatnonzero(folds == fold) for fold in range(self.cv or 1)]
        if self.cv is None and isinstance(self.estimator_, FrameClassifier):  # Such new cases are refused too.
            fold_indices = [np.flatnonzero((folds == 0) & self.estimator_.find_scorable_rows(X))]
        pairs = zip(self.estimators_, fold_indices, strict=True)
        scores = [compute_fold_scores(estimator, take_rows(X, rows), self.classes_) for estimator, rows in pairs]
        return self._store_calibrations(scores, fold_indices, labels, columns)

    def calibrate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        cover: ArrayLike | None = None,
        subject_ids: ArrayLike | None = None,
    ) -> Self:
        """Calibrate the fitted `estimator` on held-out cases. `groups` or `cover` makes coverage hold in each group.

        With `groups`, each group has separate thresholds, and prediction also requires `groups`. With `cover`, one
        column of groups or a frame of several, each class uses the minimum of its groups' thresholds, and prediction
        requires no groups. `subject_ids` lets `confidence` allow for repeated subjects. If `estimator` is unfitted, the
        copy that `fit` trained is calibrated again.
        """
        if self.cv is not None:
            raise InputError(
                f"`cv` must be None to calibrate a fitted or frozen estimator; got {self.cv!r}. To cross-calibrate, "
                "call fit() with an estimator that can be refitted."
            )
        labels = validation.validate_labels(X, y)
        columns = _validate_group_columns(groups, cover, len(labels))
        estimator = (
            self.estimator if validation.is_fitted(self.estimator) else getattr(self, "estimator_", self.estimator)
        )
        if isinstance(estimator, BaseEstimator):
            check_is_fitted(estimator)
        estimator_classes = np.asarray(estimator.classes_).tolist()
        observed_labels = np.sort(pd.unique(labels)).tolist()
        if not set(observed_labels) & set(estimator_classes):
            raise InputError(
                f"`y` must contain at least one of the estimator's classes, {estimator_classes}; got "
                f"{len(observed_labels):,} other label(s), starting with {observed_labels[:5]}."
            )
        validation.check_held_out(estimator, X, labels)
        self.__dict__.pop("calibration_", None)
        self.design_effect_ = compute_design_effect(validation.encode_subjects(subject_ids, len(labels)))
        # Refitting the caller's estimator must not change the scores under these thresholds. A `FrameClassifier`
        # rebinds its attributes when refitted, so a shallow copy suffices and the trees are not duplicated.
        self.estimators_ = [(copy if isinstance(estimator, FrameClassifier) else deepcopy)(estimator)]
        untrained_classes = [label for label in observed_labels if label not in estimator_classes]
        self.classes_ = np.array(estimator_classes + untrained_classes)
        scores = compute_scores(self.estimator_, X, self.classes_)
        return self._store_calibrations([scores], [slice(None)], labels, columns)

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the estimator's scores, averaged over the folds. Calibration does not change them."""
        return np.mean(self._score_folds(X), axis=0)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the top class, which has no guarantee and need not be in the set. `score` is its accuracy."""
        check_is_fitted(self, "calibration_")
        if len(self.estimators_) == 1 and hasattr(self.estimator_, "predict"):
            return self.estimator_.predict(X)  # It may have its own rule for ties.
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def p_values(self, X: ArrayLike, groups: ArrayLike | None = None) -> pd.DataFrame:
        """Return cases × classes: (1 + count of the class's calibration scores ≤ the score) / (1 + class count).

        With `cover`, each p-value is the maximum over the groups.
        """
        scores = self._score_folds(X)
        pairs = self._iter_calibrations(self._encode_groups(groups, len(scores[0])))
        values = np.max([calibration.compute_p_values(scores, codes) for calibration, codes in pairs], axis=0)
        return self._index_by_case(values, X)

    def predict_set(self, X: ArrayLike, groups: ArrayLike | None = None) -> pd.DataFrame:
        """Return cases × classes: true where the class is in the set.

        That is where its p-value exceeds `alpha`, or with `confidence` a lower level.
        """
        scores = self._score_folds(X)
        group_codes = self._encode_groups(groups, len(scores[0]))
        if len(scores) == 1:
            thresholds = self._compute_thresholds()
            return self._index_by_case(
                apply_thresholds(scores[0], thresholds if groups is None else thresholds[group_codes]), X
            )
        validation.validate_confidence(self.confidence, len(scores))
        alphas = validation.validate_alphas(self.alpha, self.classes_)
        pairs = self._iter_calibrations(group_codes)
        sets = np.any([calibration.predict_sets(scores, alphas, codes) for calibration, codes in pairs], axis=0)
        return self._index_by_case(sets, X)

    @property
    def estimator_(self) -> Any:
        self._check_one_fold("estimator_")
        return self.estimators_[0]

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> NDArray:
        return self.estimators_[0].feature_names_in_

    @property
    def counts_(self) -> pd.DataFrame:
        return self._index_by_group(self.calibration_.count_cases())

    @property
    def thresholds_(self) -> pd.DataFrame:
        check_is_fitted(self, "calibration_")
        self._check_one_fold("thresholds_")
        return self._index_by_group(self._compute_thresholds())

    @property
    def notes_(self) -> list[str]:
        notes = []
        confidence = self._get_confidence()
        alphas = validation.validate_alphas(self.alpha, self.classes_)
        required_counts = [get_min_calibration_size(alpha, confidence) for alpha in alphas]
        group_suffixes = [(f" in group {name}" if self.by_group_ else "") for name in self.groups_]
        counts_by_group = list(zip(group_suffixes, self.calibration_.count_cases(), strict=False))
        for group_names, calibration in self.covered_:
            suffixes = (f" in group {name}" for name in group_names)
            counts_by_group += zip(suffixes, calibration.count_cases(), strict=False)
        for suffix, counts in counts_by_group:
            for label, count, required_count in zip(self.classes_, counts, required_counts, strict=True):
                if count < required_count:
                    notes.append(
                        f"Class {label}{suffix} has {count} calibration cases and needs {required_count} for a "
                        "threshold, so it is in every set."
                    )
        if len(self.estimators_) == 1:
            for suffix, thresholds in zip(group_suffixes, self._compute_thresholds(), strict=False):
                for label in self.classes_[thresholds == 0]:
                    notes.append(f"Class {label}{suffix} has a threshold of 0, so it is in every set.")
        return notes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = deepcopy(get_tags(self.estimator).input_tags)
        return tags

    def _store_calibrations(
        self,
        scores: list[NDArray],
        fold_indices: Sequence[NDArray | slice],
        labels: NDArray,
        columns: list[_GroupColumn],
    ) -> Self:
        """`scores` has those of each fold's cases, which are at `fold_indices` in `labels` and `columns`."""
        class_indices = pd.Index(self.classes_).get_indexer(labels)

        def calibrate_groups(codes: NDArray | None, group_count: int) -> CrossCalibration:
            folds = [
                Calibration(fold_scores, class_indices[rows], None if codes is None else codes[rows], group_count)
                for fold_scores, rows in zip(scores, fold_indices, strict=True)
            ]
            return CrossCalibration(folds)

        self.by_group_ = False
        self.groups_ = [OVERALL]
        self.calibration_ = calibrate_groups(None, 1)
        #: With `cover`, the group names and the calibration of each of its columns.
        self.covered_: list[tuple[list, CrossCalibration]] = []
        for parameter_name, column in columns:
            codes, names = pd.factorize(column, sort=True)
            if parameter_name == "cover":
                self.covered_.append((names.tolist(), calibrate_groups(codes, len(names))))
            else:
                self.by_group_, self.groups_ = True, names.tolist()
                # The extra group has no cases and represents any group that is absent from calibration.
                self.calibration_ = calibrate_groups(codes, len(names) + 1)
        for note in self.notes_:
            warnings.warn(note, stacklevel=3)
        return self

    def _check_one_fold(self, attribute_name: str) -> None:
        if len(self.estimators_) > 1:
            raise AttributeError(f"`{attribute_name}` needs cv=None, since each fold has its own model; got {self.cv}.")

    def _get_confidence(self) -> Confidence | None:
        level = validation.validate_confidence(self.confidence, len(self.estimators_))
        return Confidence(level, self.design_effect_) if level else None

    def _compute_thresholds(self) -> NDArray:
        alphas = validation.validate_alphas(self.alpha, self.classes_)
        cover = [calibration.folds[0] for _, calibration in self.covered_]
        return self.calibration_.folds[0].compute_thresholds(alphas, cover, self._get_confidence())

    def _iter_calibrations(self, group_codes: NDArray) -> Iterator[tuple[CrossCalibration, NDArray]]:
        """Yield each calibration with the cases' groups in it. Under `cover`, every case is tried in every group."""
        yield self.calibration_, group_codes
        for group_names, calibration in self.covered_:
            for code in range(len(group_names)):
                yield calibration, np.full_like(group_codes, code)

    def _score_folds(self, X: ArrayLike) -> list[NDArray]:
        check_is_fitted(self, "calibration_", msg="Call calibrate() or fit() before predicting.")
        if len(self.estimators_) == 1:
            return [compute_scores(self.estimator_, X, self.classes_)]
        check_scorable(self.estimators_, X)
        return [compute_fold_scores(estimator, X, self.classes_) for estimator in self.estimators_]

    def _encode_groups(self, groups: ArrayLike | None, sample_count: int) -> NDArray:
        """Return the calibration's group index for each new case."""
        if (groups is not None) != self.by_group_:
            raise InputError(
                "groups= must be passed to both calibration and prediction, or to neither; got it only for "
                f"{'calibration' if self.by_group_ else 'prediction'}."
            )
        if groups is None:
            return np.zeros(sample_count, np.intp)
        group_labels = validation.validate_groups(groups, sample_count)
        codes = pd.Index(self.groups_).get_indexer(group_labels)
        for group in group_labels[codes < 0].unique():
            warnings.warn(f"Group {group} had no calibration cases, so its sets contain every class.", stacklevel=3)
        return np.where(codes < 0, len(self.groups_), codes)

    def _index_by_case(self, values: NDArray, X: ArrayLike) -> pd.DataFrame:
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(values, index, self.classes_, copy=False)

    def _index_by_group(self, values: NDArray) -> pd.DataFrame:
        return pd.DataFrame(values[: len(self.groups_)], pd.Index(self.groups_, name="group"), self.classes_)


def _validate_group_columns(groups: ArrayLike | None, cover: ArrayLike | None, sample_count: int) -> list[_GroupColumn]:
    if groups is not None and cover is not None:
        raise InputError("Pass groups= or cover=, not both.")
    if groups is not None:
        return [("groups", validation.validate_groups(groups, sample_count))]
    columns = pd.DataFrame(as_pandas(cover)).items()
    return [("cover", validation.validate_groups(column, sample_count, "cover")) for _, column in columns]
