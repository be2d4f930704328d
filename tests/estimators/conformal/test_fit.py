"""`MondrianClassifier.fit`: scikit-learn's protocol, cross-calibration and `confidence`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from risksets import AdditiveClassifier, MondrianClassifier, StratifiedForest
from risksets.errors import InputError
from risksets.estimators.conformal.calibration import (
    Confidence,
    compute_rank,
    compute_threshold,
    get_min_calibration_size,
)
from risksets.estimators.conformal.folds import assign_folds
from risksets.metrics import compute_class_coverage

CLASSES = np.array(["High", "Low", "Moderate"])


def draw_cases(rng, sample_count):
    labels = rng.choice(3, sample_count, p=[0.15, 0.55, 0.3])
    return rng.normal(np.array([[1, 0], [-1, 0], [0, 0.5]])[labels]), CLASSES[labels]


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    """Keeps the first column of its training rows."""

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), np.asarray(X)[:, 0]
        return self

    def predict_proba(self, X):
        return np.full((len(X), len(self.classes_)), 1 / len(self.classes_))


@pytest.mark.filterwarnings("ignore:Class")
@parametrize_with_checks(
    [
        MondrianClassifier(LogisticRegression()),
        MondrianClassifier(LogisticRegression(), cv=3),
        MondrianClassifier(StratifiedForest(20, random_state=0), cv=2),
    ]
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_it_joins_a_pipeline_and_a_search():
    X, y = draw_cases(np.random.default_rng(0), 300)
    pipeline = make_pipeline(StandardScaler(), MondrianClassifier(LogisticRegression(), cv=3))
    search = GridSearchCV(pipeline, {"mondrianclassifier__estimator__alpha": [1.0, 1e6]}, cv=2).fit(X, y)
    assert search.best_params_ == {"mondrianclassifier__estimator__alpha": 1.0}


def test_fit_trains_anew_unless_the_estimator_is_frozen():
    X, y = draw_cases(np.random.default_rng(0), 200)
    fitted = GaussianNB().fit(X, y)
    assert (
        MondrianClassifier(fitted).fit(X, y).thresholds_.equals(MondrianClassifier(GaussianNB()).fit(X, y).thresholds_)
    )
    assert MondrianClassifier(fitted).fit(X, y).counts_.sum(axis=None) == 50
    assert MondrianClassifier(FrozenEstimator(fitted)).fit(X, y).counts_.sum(axis=None) == 200
    with pytest.raises(InputError, match="`cv` must be None to calibrate a fitted or frozen"):
        MondrianClassifier(FrozenEstimator(fitted), cv=3).fit(X, y)


def test_calibrate_renews_the_thresholds_of_fit_and_a_failed_fit_leaves_none():
    rng = np.random.default_rng(0)
    model = MondrianClassifier(GaussianNB()).fit(*draw_cases(rng, 200))
    X, y = draw_cases(rng, 300)
    assert model.calibrate(X, y).counts_.sum(axis=None) == 300
    with pytest.raises(ValueError, match="holds out a fold"):
        model.fit(X * np.nan, y)
    with pytest.raises(NotFittedError):
        model.predict_set(X)


def test_confidence_counts_identical_repeats_once():
    rng = np.random.default_rng(0)
    model = MondrianClassifier(GaussianNB().fit(*draw_cases(rng, 200)), confidence=0.9)
    X, y = draw_cases(rng, 300)
    expected, rows = model.calibrate(X, y).thresholds_, np.tile(np.arange(300), 3)
    assert model.calibrate(X[rows], y[rows], subject_ids=rows).thresholds_.equals(expected)


@pytest.mark.filterwarnings("ignore:Class")
@given(st.integers(0, 10_000), st.integers(2, 6), st.integers(5, 60), st.sampled_from(["", "groups", "cover"]))
def test_cross_calibration_matches_its_definition(seed, fold_count, percent, option):
    rng = np.random.default_rng(seed)
    (X, y), (X_new, _) = draw_cases(rng, 120), draw_cases(rng, 6)
    groups, new_groups = rng.integers(2, size=120), rng.integers(2, size=6)
    model = MondrianClassifier(GaussianNB(), percent / 100, cv=fold_count)
    model.fit(X, y, **({option: groups} if option else {}))
    folds = assign_folds(y, np.arange(120), fold_count, np.random.RandomState(0))
    models = [GaussianNB().fit(X[folds != fold], y[folds != fold]) for fold in range(fold_count)]
    scores = np.array([fitted.predict_proba(X) for fitted in models])[folds, np.arange(120)]
    new_scores = np.array([fitted.predict_proba(X_new) for fitted in models])[folds]

    def compute_p_values(mask):  # (new cases, classes), from the calibration cases in the (cases, new cases) mask.
        is_member = mask[:, :, None] & (y[:, None] == CLASSES)[:, None]
        return (1 + (is_member & (scores[:, None] <= new_scores)).sum(axis=0)) / (1 + is_member.sum(axis=0))

    masks = {
        "": [np.ones((120, 1), bool)],
        "groups": [groups[:, None] == new_groups],
        "cover": [np.ones((120, 1), bool), groups[:, None] == 0, groups[:, None] == 1],
    }
    expected = np.max([compute_p_values(mask) for mask in masks[option]], axis=0)
    arguments = (X_new, new_groups if option == "groups" else None)
    np.testing.assert_allclose(model.p_values(*arguments), expected)
    assert np.array_equal(model.predict_set(*arguments), expected > percent / 100 + 1e-12)


@pytest.mark.parametrize("cv", [None, 4])
def test_mean_coverage_reaches_the_target_in_a_simulation(cv):
    rng = np.random.default_rng(0)
    X_new, y_new = draw_cases(rng, 3000)
    models = (MondrianClassifier(GaussianNB(), cv=cv).fit(*draw_cases(rng, 400)) for _ in range(100))
    coverage = pd.DataFrame([compute_class_coverage(y_new, model.predict_set(X_new)) for model in models])
    # With n calibration cases the mean can exceed the target by 1 / (n + 1), and 0.03 allows for simulation error.
    assert coverage.mean().between(0.72, 0.78 + 1 / 15).all()


@pytest.mark.parametrize("cv", [None, 5])
def test_each_subject_is_in_one_fold(cv):
    rng = np.random.default_rng(0)
    subject_ids = rng.integers(80, size=400)
    model = MondrianClassifier(RecordingClassifier(), cv=cv)
    model.fit(subject_ids[:, None], rng.choice(CLASSES, 400), subject_ids=subject_ids)
    held_out_counts = [(~np.isin(subject_ids, estimator.seen_)).sum() for estimator in model.estimators_]
    assert sum(held_out_counts) == model.counts_.sum(axis=None)
    assert cv is None or sum(held_out_counts) == 400


@pytest.mark.parametrize("estimator", [AdditiveClassifier(10.0), StratifiedForest(10, random_state=0)])
@pytest.mark.parametrize("cv", [None, 3])
def test_level_with_one_case_does_not_stop_fit_and_unseen_level_is_refused(estimator, cv):
    X, y = draw_cases(np.random.default_rng(0), 200)
    frame = pd.DataFrame({"x": X[:, 0], "office": [f"rare {index}" for index in range(20)] + ["a", "b"] * 90})
    model = MondrianClassifier(estimator, cv=cv).fit(frame, y)
    assert model.predict_set(frame if cv else frame[20:]).any(axis=None)
    with pytest.raises(InputError, match="got 'new'"):
        model.predict_set(frame.assign(office="new"))


@given(st.integers(0, 400), st.integers(1, 60), st.integers(1, 99))
def test_confidence_takes_the_largest_rank_that_the_beta_law_allows(sample_count, percent, confidence_percent):
    alpha, confidence = percent / 100, confidence_percent / 100 + 1e-7
    ranks = np.arange(1, compute_rank(sample_count, alpha) + 1)
    is_allowed = stats.beta.sf(1 - alpha, sample_count + 1 - ranks, ranks) >= confidence
    assert compute_rank(sample_count, alpha, Confidence(confidence)) == ranks[is_allowed].max(initial=0)
    assert is_allowed.any() == (sample_count >= get_min_calibration_size(alpha, Confidence(confidence)))


def test_confidence_holds_in_a_simulation_where_the_plain_threshold_fails_often():
    scores = np.random.default_rng(0).random((4000, 60))  # The coverage of a threshold t is 1 - t.
    plain, confident = (
        np.mean([compute_threshold(row, 0.25, confidence) <= 0.25 for row in scores])
        for confidence in (None, Confidence(0.9))
    )
    assert plain < 0.6
    assert 0.9 <= confident < 0.95


def test_confidence_lowers_the_estimators_thresholds_and_is_refused_with_cv():
    X, y = draw_cases(np.random.default_rng(0), 800)
    plain, confident = (MondrianClassifier(GaussianNB(), confidence=value).fit(X, y) for value in (None, 0.9))
    assert (confident.thresholds_ < plain.thresholds_).all(axis=None)
    with pytest.raises(InputError, match="`confidence` must be None with cv=3"):
        MondrianClassifier(GaussianNB(), cv=3, confidence=0.9).fit(X, y)
