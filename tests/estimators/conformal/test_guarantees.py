"""Test the guarantees that extend the paper's, by simulation from a known population."""

import numpy as np
import pandas as pd
import pytest
from mapie.risk_control import BinaryClassificationController

from risksets import MondrianClassifier
from risksets.errors import InputError
from risksets.estimators.conformal.calibration import compute_capacity_threshold, compute_covering_thresholds
from risksets.estimators.conformal.sets import resolve_at_capacity
from risksets.evaluation.certified import find_certified_threshold


class IdentityClassifier:
    classes_ = np.arange(2)

    def predict_proba(self, X):
        return np.asarray(X)


def test_cover_meets_target_in_small_group_that_overall_threshold_undercovers():
    """Scores are uniform on [0, 1] in group 1 and [0.5, 1.5] in group 0, so group 1's coverage is 1 - threshold."""
    rng = np.random.default_rng(0)
    labels = np.zeros(100, int)
    groups = np.repeat([0, 1], [81, 19])
    samples = [(rng.random(100) + 0.5 * (groups == 0))[:, None] for _ in range(2000)]
    coverage_with_cover, coverage_without_cover = (
        1 - np.mean([compute_covering_thresholds(scores, labels, 0.25, groupings) for scores in samples])
        for groupings in ([(groups, 2)], [])
    )
    assert coverage_with_cover == pytest.approx(0.75, abs=0.008)
    assert coverage_without_cover < 0.4


def test_cover_accepts_multiple_columns_and_predicts_without_groups():
    rng = np.random.default_rng(0)
    scores = rng.random((900, 2))
    y = rng.integers(2, size=900)
    cover = pd.DataFrame({"race": rng.choice(["x", "y"], 900), "sex": rng.choice(["f", "m"], 900)})
    model = MondrianClassifier(IdentityClassifier()).calibrate(scores, y, cover=cover)
    thresholds_by_grouping = [
        MondrianClassifier(IdentityClassifier()).calibrate(scores, y, groups).thresholds_
        for groups in (None, *cover.T.values)
    ]
    assert model.thresholds_.squeeze().equals(pd.concat(thresholds_by_grouping).min().rename("All"))
    assert model.predict_set(scores).equals(model.p_values(scores) > 0.25)
    with pytest.raises(InputError, match="not both"):
        model.calibrate(scores, y, cover["race"], cover["race"])


def test_group_below_min_calibration_size_puts_class_in_every_set():
    scores = np.random.default_rng(0).random((41, 2))
    y = np.r_[0, np.arange(40) % 2]
    with pytest.warns(UserWarning, match="in group few"):
        model = MondrianClassifier(IdentityClassifier()).calibrate(scores, y, cover=["few"] + ["many"] * 40)
    assert model.predict_set(np.zeros((1, 2))).all(axis=None)


@pytest.mark.parametrize(("sample_count", "expected"), [(5, 0), (19, 0.15), (30, 4 / 31)])
def test_mean_caseload_is_at_most_capacity(sample_count, expected):
    rng = np.random.default_rng(0)
    caseloads = [1 - min(compute_capacity_threshold(rng.random(sample_count), 0.15), 1) for _ in range(4000)]
    assert np.mean(caseloads) == pytest.approx(expected, abs=0.004)


def test_case_below_capacity_threshold_is_assigned_next_class():
    sets = np.array([[0, 0, 1], [1, 0, 0], [1, 0, 1], [1, 1, 1], [0, 0, 0]], bool)
    assert resolve_at_capacity(sets, np.array([True, False, False, False, False])).tolist() == [0, 1, 2, 1, 1]


def make_calibrated_scores(sample_count, seed):
    """Return calibrated scores and labels: above a threshold t, the class proportion is (1 + t) / 2."""
    rng = np.random.default_rng(seed)
    scores = rng.random(sample_count)
    return scores, rng.random(sample_count) < scores


def test_certified_threshold_failure_rate_is_at_most_risk():
    thresholds = np.array(
        [find_certified_threshold(*make_calibrated_scores(1000, seed), 0.75, 0.2) for seed in range(1000)]
    )
    assert np.mean(thresholds < 0.5) <= 0.2
    assert np.median(thresholds) < 0.65


@pytest.mark.parametrize("seed", range(5))
def test_certified_threshold_is_close_to_mapie_and_never_higher(seed):
    """MAPIE bounds the binomial tail, whereas `find_certified_threshold` computes it exactly."""
    scores, class_mask = make_calibrated_scores(3000, seed)
    mapie = BinaryClassificationController(lambda X: np.column_stack([1 - X, X]), "precision", 0.75, 0.95)
    mapie_threshold = min(mapie.calibrate(scores, class_mask.astype(int)).valid_predict_params)
    assert mapie_threshold - 0.03 <= find_certified_threshold(scores, class_mask, 0.75) <= mapie_threshold + 1e-9
