import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from risksets import AdditiveClassifier, MondrianClassifier
from risksets.errors import InputError


def make_cases(row_count, seed=0):
    """Return predictors, labels, and the additive class probabilities from which the labels were sampled."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 70, row_count)
    kind = rng.choice(["x", "y", "z", None], row_count)
    priors = rng.poisson(3, row_count) * 1.0
    priors[rng.random(row_count) < 0.1] = np.nan
    log_odds_a = ((age - 45) / 20) ** 2 + (kind == "x") - 2
    log_odds_b = np.where(np.isnan(priors), 1.5, np.log1p(priors) - 1) - pd.isna(kind)
    probabilities = softmax(np.column_stack([log_odds_a, log_odds_b, np.zeros(row_count)]), axis=1)
    y = np.array(list("abc"))[(rng.random((row_count, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)]
    return pd.DataFrame({"age": age, "kind": kind, "priors": priors}), y, probabilities


@pytest.fixture(scope="module")
def model():
    return AdditiveClassifier().fit(*make_cases(20_000)[:2])


@parametrize_with_checks([AdditiveClassifier()])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_recovers_numeric_categorical_and_missing_value_effects(model):
    X, _, probabilities = make_cases(2000, seed=1)
    assert np.abs(model.predict_proba(X) - probabilities).mean() < 0.025


def test_contributions_sum_to_log_odds_and_have_zero_mean(model):
    X, *_ = make_cases(20_000)
    contributions = model.contributions(X)
    assert softmax(model.intercept_ + contributions.sum(axis=1), axis=1) == pytest.approx(model.predict_proba(X))
    assert contributions.mean(axis=0) == pytest.approx(0, abs=1e-9)


def test_categorical_terms_match_logistic_regression_at_negligible_penalty():
    X, y, _ = make_cases(20_000)
    categories = X[["kind"]].fillna("none")
    expected = (
        LogisticRegression(alpha=1e-9, tol=1e-9)
        .fit(pd.get_dummies(categories), y)
        .predict_proba(pd.get_dummies(categories))
    )
    assert AdditiveClassifier(1e-4).fit(categories, y).predict_proba(categories) == pytest.approx(expected, abs=0.003)


def test_merging_duplicate_rows_preserves_probabilities(monkeypatch):
    X, y, _ = make_cases(3000)
    X = X[["kind", "priors"]]
    merged_model = AdditiveClassifier().fit(X, y)
    monkeypatch.setattr("risksets.estimators.additive.estimator.hash_rows", lambda cases, _: np.arange(len(cases)))
    np.testing.assert_allclose(
        AdditiveClassifier().fit(X, y).predict_proba(X), merged_model.predict_proba(X), atol=1e-5
    )


def test_high_cardinality_noise_predicts_base_rates():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"office": rng.integers(400, size=4000).astype(str)}), rng.random(4000) < 0.2
    assert AdditiveClassifier().fit(X, y).predict_proba(X)[:, 1] == pytest.approx(0.2, abs=0.06)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_probabilities_are_invariant_to_affine_rescaling(scale, shift):
    X, y, _ = make_cases(300)
    rescaled = X.assign(priors=scale * (X["priors"] + shift))
    assert AdditiveClassifier().fit(rescaled, y).predict_proba(rescaled) == pytest.approx(
        AdditiveClassifier().fit(X, y).predict_proba(X), abs=1e-5
    )


def test_calibration_rejects_training_rows(model):
    with pytest.raises(InputError, match="training cases"):
        MondrianClassifier(model).calibrate(*make_cases(20_000)[:2])
