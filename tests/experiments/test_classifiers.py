from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from risksets.evaluation.ranking import build_mean_auc
from risksets.experiments import classifiers


def test_auc_equals_scikit_learn_on_a_resample_with_ties(draw_scored_samples):
    holdout, cases = draw_scored_samples(400), np.random.default_rng(1).integers(400, size=400)
    holdout.scores[:] = holdout.scores.round(1)
    areas = [roc_auc_score(holdout.labels[cases] == label, holdout.scores[cases, label]) for label in range(3)]
    assert build_mean_auc(holdout)(cases) == pytest.approx(np.mean(areas))


@pytest.fixture
def perfect_and_random(draw_scored_samples):
    holdout = draw_scored_samples(3000)
    perfect = replace(holdout, scores=np.eye(3)[holdout.labels]).break_ties(0)
    return perfect, replace(holdout, scores=np.random.default_rng(1).random((3000, 3)))


def test_mean_set_size_is_known_for_perfect_and_random_scores(perfect_and_random):
    holdout_by_model = dict(zip([classifiers.FOREST, "random"], perfect_and_random, strict=True))
    comparison = classifiers.compare_classifiers(holdout_by_model, 0.25, 50, 0)
    assert comparison["mean_set_size"].tolist() == pytest.approx([0.75, 2.25], abs=0.05)
    assert comparison["min_class_coverage"].tolist() == pytest.approx([0.75, 0.75], abs=0.015)
    assert not comparison["is_undercovered"].any()
    extra = classifiers.estimate_extra_set_size(holdout_by_model, 0.25, 200, 0).squeeze()
    assert extra["lower"] < 1.5 < extra["upper"]


def test_auc_change_from_random_to_perfect_scores_is_one_half(perfect_and_random):
    change = classifiers.estimate_auc_change(*reversed(perfect_and_random), 200, 0)
    assert change["auc_before"] + change["auc_change"] == pytest.approx(1)
    assert change["lower"] < 0.5 < change["upper"]


def test_only_long_tailed_predictors_are_capped(make_cohort):
    cohort = make_cohort("abc" * 40, x=range(120), flag=[0] * 119 + [1])
    assert classifiers.build_changed_cohorts(cohort)["Cap long tails"].cases[["x", "flag"]].max().tolist() == [114, 1]
