import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from risksets import AdditiveClassifier
from risksets.data.catalogue import load_cohort
from risksets.evaluation.models import resample_training_rows
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.stability import compute_disagreement, measure_holdout_stability, measure_stability
from risksets.evaluation.trials import (
    SEED,
    TRAINING_SAMPLE,
    Trial,
    fit_disjoint_trials,
    fit_trials,
    iter_resplits,
    run_trials,
    summarize_trials,
)
from risksets.experiments.exchangeability import simulate_shifts


def test_resplits_partition_subjects_into_equal_halves():
    subject_ids = np.random.default_rng(0).integers(120, size=500)
    holdout = ScoredSamples(np.zeros((500, 2)), np.zeros(500, int), subject_ids, np.arange(500))
    trials = list(iter_resplits(holdout, 5, seed=0))
    for trial in trials:
        calibration_subjects, test_subjects = set(trial.calibration.subject_ids), set(trial.test.subject_ids)
        assert sorted([*trial.calibration.row_indices, *trial.test.row_indices]) == list(range(500))
        assert not calibration_subjects & test_subjects
        assert abs(len(calibration_subjects) - len(test_subjects)) <= 1
    assert len({tuple(trial.is_test) for trial in trials}) == 5


def test_each_half_is_calibrated_on_the_other(draw_scored_samples):
    holdout = draw_scored_samples(200)
    is_test = np.random.default_rng(0).random(200) < 0.4
    sets = Trial(holdout, is_test).predict_holdout_sets(0.3)
    for half in (is_test, ~is_test):
        assert np.array_equal(sets[half], holdout[half].predict_sets(holdout[~half], 0.3))


def test_metrics_are_stacked_by_trial_and_an_omitted_one_is_excluded_from_its_mean(make_scored_samples):
    trials = [Trial(make_scored_samples([[1, 0]] * count, [0] * count), np.ones(count, bool)) for count in (1, 2, 6)]

    def measure_trial(trial):
        return {"size": len(trial.test)} | ({"large_size": len(trial.test)} if len(trial.test) > 1 else {})

    results = run_trials(trials, measure_trial)
    np.testing.assert_array_equal(results["large_size"], [np.nan, 2, 6])
    summary = summarize_trials(results, ["measure"])
    assert summary[["split_count", "estimate"]].to_numpy().tolist() == [[3, 3], [2, 4]]


def test_refitted_trials_use_new_splits_and_a_deterministic_model_ignores_the_seed():
    cohort = load_cohort("simulated", simulated_rows=3000)
    first, second = fit_trials(cohort, lambda _: AdditiveClassifier(), 0, 2, rerun_count=1)
    overlap = np.intersect1d(first.holdout.row_indices, second.holdout.row_indices)
    assert len(overlap) / len(first.holdout) == pytest.approx(0.4, abs=0.05)
    changes = {source: measure_holdout_stability(runs, 0.25)["set_changes"] for source, runs in first.reruns.items()}
    assert changes[SEED] == 0 < changes[TRAINING_SAMPLE]
    assert not second.reruns


def test_bootstrap_keeps_a_level_with_one_case(make_cohort):
    cohort = make_cohort("abc" * 30, kind=["rare"] + ["common"] * 89)
    assert all(0 in resample_training_rows(cohort, seed) for seed in range(20))


def test_disagreement_averages_over_pairs():
    assert compute_disagreement(np.array([[1, 1], [1, 2], [3, 2]])) == pytest.approx((0.5 + 1 + 0.5) / 3)


def test_stability_counts_sets_assigned_classes_and_top_classes_separately(make_scored_samples):
    first = make_scored_samples([[0.6, 0.4]] * 4, [0] * 4)
    second = make_scored_samples([[0.4, 0.6]] * 3 + [[0.6, 0.4]], [0] * 4)
    first_sets = np.array([[1, 0], [1, 1], [1, 1], [0, 1]], bool)
    second_sets = np.array([[1, 1], [0, 1], [1, 1], [0, 1]], bool)
    expected = {"set_changes": 0.5, "assigned_changes": 0.25, "top_class_changes": 0.75}
    expected |= {"singleton_losses": 0, "clear_vote_changes": 1}
    assert measure_stability([(first, first_sets), (second, second_sets)]) == expected


def test_singleton_is_lost_only_if_its_class_leaves_the_set(make_scored_samples):
    first = make_scored_samples([[0.9, 0.1], [0.8, 0.2], [0.55, 0.45]], [0] * 3)
    second = make_scored_samples([[0.9, 0.1], [0.7, 0.3], [0.45, 0.55]], [0] * 3)
    first_sets, second_sets = np.array([[[1, 0], [1, 0], [1, 1]], [[1, 1], [0, 1], [1, 1]]], bool)
    measures = measure_stability([(first, first_sets), (second, second_sets)])
    assert (measures["singleton_losses"], measures["clear_vote_changes"]) == ((1 / 2 + 1) / 2, 0)


def test_disjoint_trials_share_only_their_test_cases(make_cohort):
    cohort = make_cohort("abc" * 100, x=np.arange(300))
    training_rows = []

    class RecordingClassifier(DummyClassifier):
        def fit(self, X, y):
            training_rows.append(set(X.index))
            return super().fit(X, y)

    first, second = fit_disjoint_trials(cohort, lambda seed: RecordingClassifier(), 0)
    parts = [*training_rows, *(set(cases.row_indices) for cases in (first.calibration, second.calibration, first.test))]
    assert [len(part) for part in parts] == [90, 90, 30, 30, 60]
    assert len(set().union(*parts)) == 300
    assert first.test.row_indices.tolist() == second.test.row_indices.tolist()


def test_threads_change_no_resampling_result(monkeypatch, draw_scored_samples):
    holdout = draw_scored_samples(600)
    is_retained = pd.Series(np.arange(600) % 2 == 0, holdout.row_indices)
    expected = simulate_shifts(holdout, is_retained, list("abc"), 0.25, 20, 0)
    monkeypatch.setattr("risksets.evaluation.parallel.MIN_THREADED_CASE_COUNT", 1)
    assert simulate_shifts(holdout, is_retained, list("abc"), 0.25, 20, 0).equals(expected)
