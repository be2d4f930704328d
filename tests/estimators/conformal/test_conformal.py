import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from crepes import ConformalClassifier
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from risksets import MondrianClassifier
from risksets.data.published import PAPER
from risksets.errors import InputError
from risksets.estimators.conformal.calibration import compute_rank, compute_threshold, get_min_calibration_size
from risksets.evaluation.coverage_distribution import (
    compute_acceptance_interval,
    compute_coverage_pmf,
    compute_expected_coverage,
)
from risksets.experiments.validity import compute_appendix_threshold

CLASSES = np.array(["High", "Moderate", "Low"])


class IdentityClassifier:
    """A classifier that returns its input as the scores."""

    classes_ = CLASSES

    def predict_proba(self, X):
        return np.asarray(X)


def make_scored_samples(rng, sample_count, vote_count=None):
    scores = rng.dirichlet([1, 2, 3], sample_count)
    labels = (rng.random((sample_count, 1)) > scores.cumsum(axis=1)).sum(axis=1)
    return (rng.multinomial(vote_count, scores) / vote_count if vote_count else scores), CLASSES[labels]


@pytest.mark.filterwarnings("ignore:Class")
@given(st.integers(0, 10_000), st.integers(1, 60), st.integers(1, 99), st.sampled_from([None, 1, 5]))
def test_sets_and_p_values_match_definition(seed, sample_count, percent, vote_count):
    rng = np.random.default_rng(seed)
    scores, labels = make_scored_samples(rng, sample_count, vote_count)
    new_scores, _ = make_scored_samples(rng, 15, vote_count)
    model = MondrianClassifier(IdentityClassifier(), percent / 100).calibrate(scores, labels)
    sets = model.predict_set(new_scores)
    p_values = model.p_values(new_scores)
    for class_index, label in enumerate(CLASSES):
        conformity_scores = scores[labels == label, class_index]
        expected_p_values = [
            Fraction(1 + int((conformity_scores <= score).sum()), 1 + len(conformity_scores))
            for score in new_scores[:, class_index]
        ]
        assert list(p_values[label]) == [float(p) for p in expected_p_values]
        assert list(sets[label]) == [p > Fraction(percent, 100) for p in expected_p_values]


@pytest.mark.parametrize("vote_count", [None, 20])
def test_p_values_match_crepes(vote_count):
    rng = np.random.default_rng(0)
    scores, labels = make_scored_samples(rng, 400, vote_count)
    new_scores, _ = make_scored_samples(rng, 100, vote_count)
    p_values = MondrianClassifier(IdentityClassifier()).calibrate(scores, labels).p_values(new_scores)
    for class_index, label in enumerate(CLASSES):
        crepes_p_values = (
            ConformalClassifier()
            .fit(-scores[labels == label, class_index])
            .predict_p(-new_scores[:, [class_index]], smoothing=False)
        )
        np.testing.assert_allclose(p_values[label], crepes_p_values[:, 0])


def test_thresholds_match_appendix_examples():
    example = PAPER["appendix"]
    model = MondrianClassifier(IdentityClassifier(), 0.5).calibrate([example["scores"]] * 3, CLASSES)
    assert list(model.thresholds_.loc["All"]) == example["scores"]
    low_scores = np.linspace(example["threshold"], 0.95, 9)
    assert compute_threshold(low_scores, 1 - example["coverage"]) == example["threshold"] < example["scores"][2]
    assert compute_threshold(np.arange(1, 101), 0.44) == 44


@pytest.mark.parametrize("n", [9, 19, 29, 99])
def test_rank_is_robust_to_floating_point_error(n):
    assert compute_rank(n, 1 - 0.9) == compute_rank(n, 0.1) == (n + 1) // 10


@given(st.integers(1, 99))
def test_min_calibration_size_is_smallest_with_nonzero_rank(percent):
    n = get_min_calibration_size(percent / 100)
    assert compute_rank(n, percent / 100) >= 1
    assert compute_rank(n - 1, percent / 100) == 0


@given(st.lists(st.integers(0, 4), min_size=2, max_size=30), st.integers(1, 99))
def test_leave_one_out_coverage_meets_target_with_ties(scores, percent):
    scores = np.array(scores, float)
    covered_count = sum(
        score >= compute_threshold(np.delete(scores, i), percent / 100) for i, score in enumerate(scores)
    )
    assert 100 * covered_count >= (100 - percent) * len(scores)


@pytest.mark.parametrize(
    ("n", "alpha", "expected_count", "appendix_count"), [(10, 0.1, 10, 9), (20, 0.1, 19, 18), (20, 0.25, 16, 15)]
)
def test_appendix_threshold_covers_one_rank_fewer(n, alpha, expected_count, appendix_count):
    test_scores = np.arange(n + 1) - 0.5
    assert (
        (test_scores >= compute_threshold(np.arange(n), alpha)).sum()
        == expected_count
        == round(compute_expected_coverage(n, alpha) * (n + 1))
    )
    assert (test_scores >= compute_appendix_threshold(np.arange(n), alpha)).sum() == appendix_count


def test_appendix_threshold_excludes_ties():
    assert compute_appendix_threshold(np.zeros(20), 0.25) > 0 == compute_threshold(np.zeros(20), 0.25)


def test_coverage_follows_beta_binomial_distribution():
    rng = np.random.default_rng(0)
    calibration_count = 14
    test_count = 12
    trial_count = 6000
    covered_counts = np.array(
        [
            (rng.random(test_count) >= compute_threshold(rng.random(calibration_count), 0.25)).sum()
            for _ in range(trial_count)
        ]
    )
    expected = trial_count * compute_coverage_pmf(calibration_count, test_count, 0.25)
    observed = np.bincount(covered_counts, minlength=test_count + 1)
    binned_counts = [[counts[:5].sum(), *counts[5:]] for counts in (observed, expected)]
    assert stats.chisquare(*binned_counts).pvalue > 0.01
    low, high = compute_acceptance_interval(calibration_count, test_count, 0.25)
    assert (low * test_count, high * test_count) == pytest.approx(stats.betabinom.interval(0.95, test_count, 12, 3))
    assert np.mean((low <= covered_counts / test_count) & (covered_counts / test_count <= high)) >= 0.95


def test_rare_absent_and_untrained_classes_are_in_every_set_with_warning():
    scores, labels = make_scored_samples(np.random.default_rng(0), 50)
    labels = ["High", "High", *["Low"] * 44, *["Other"] * 4]
    with pytest.warns(UserWarning, match="in every set"):
        model = MondrianClassifier(IdentityClassifier()).calibrate(scores, labels)
    sets = model.predict_set([[0, 0, 1], [0.5, 0.5, 0]])
    assert sets[["High", "Moderate", "Other"]].all(axis=None)
    assert list(sets["Low"]) == [True, False]
    causes = [re.split(" calibration|,", note)[0] for note in model.notes_]
    assert causes == ["Class High has 2", "Class Moderate has 0", "Class Other has a threshold of 0"]


def test_groups_and_per_class_alphas_equal_separate_calibrations():
    rng = np.random.default_rng(0)
    scores, labels = make_scored_samples(rng, 600)
    new_scores, _ = make_scored_samples(rng, 80)
    groups = rng.choice(["a", "b"], 600)
    new_groups = rng.choice(["a", "b"], 80)
    alphas = {"Low": 0.4, "High": 0.1, "Moderate": 0.25}
    model = MondrianClassifier(IdentityClassifier(), alphas).calibrate(scores, labels, groups=groups)
    sets = model.predict_set(new_scores, groups=new_groups)
    for group in "ab":
        for label, alpha in alphas.items():
            group_model = MondrianClassifier(IdentityClassifier(), alpha).calibrate(
                scores[groups == group], labels[groups == group]
            )
            assert list(sets[label][new_groups == group]) == list(
                group_model.predict_set(new_scores[new_groups == group])[label]
            )
    codes = pd.Index(CLASSES).get_indexer(labels)
    for group, label in np.ndindex(2, 3):
        conformity_scores = scores[((groups == "b") == group) & (codes == label), label]
        assert model.thresholds_.iloc[group, label] == compute_threshold(conformity_scores, [0.1, 0.25, 0.4][label])
    with pytest.warns(UserWarning, match="Group c had no calibration"):
        assert model.predict_set(new_scores[:1], groups=["c"]).all(axis=None)
    with pytest.raises(InputError, match="groups="):
        model.predict_set(new_scores)


def test_predict_set_preserves_index_and_is_independent_of_batch():
    rng = np.random.default_rng(0)
    scores, labels = make_scored_samples(rng, 300)
    X = pd.DataFrame(scores, index=[f"case {i}" for i in rng.permutation(300)], columns=list("abc"))
    y = pd.Series(labels, X.index, dtype="category")
    model = MondrianClassifier(LogisticRegression().fit(X[:100], y[:100])).calibrate(X[100:200], y[100:200])
    batch = model.predict_set(X[200:])
    assert batch.index.equals(X.index[200:])
    assert batch.equals(pd.concat(model.predict_set(X.iloc[[i]]) for i in range(200, 300)))


@pytest.mark.parametrize("alpha", [0, 1, 25, "0.1", {"High": 0.1}])
def test_invalid_alpha_is_rejected(alpha):
    with pytest.raises(InputError, match="alpha"):
        MondrianClassifier(IdentityClassifier(), alpha).calibrate(*make_scored_samples(np.random.default_rng(0), 50))


def test_unfitted_models_and_unknown_labels_raise_errors():
    scores, labels = make_scored_samples(np.random.default_rng(0), 50)
    with pytest.raises(NotFittedError, match="calibrate"):
        MondrianClassifier(IdentityClassifier()).predict_set(scores)
    with pytest.raises(NotFittedError):
        MondrianClassifier(LogisticRegression()).calibrate(scores, labels)
    with pytest.raises(InputError, match="at least one of the estimator's classes"):
        MondrianClassifier(IdentityClassifier()).calibrate(scores, np.arange(50) % 3)
