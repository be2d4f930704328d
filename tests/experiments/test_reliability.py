import numpy as np
import pytest

from risksets.experiments import reliability


def test_precision_by_class_on_six_known_cases(make_scored_samples):
    test = make_scored_samples(
        [[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.6, 0.4], [0.3, 0.7], [0.1, 0.9]], [0, 1, 0, 1, 0, 1]
    )
    sets = np.array([[1, 0], [1, 1], [1, 1], [1, 1], [1, 1], [0, 1]], bool)
    first = reliability.tabulate_precision_by_class(test, sets).loc[0]
    assert first[["singleton_precision", "top_class_precision", "gain_over_top_class"]].tolist() == [
        1,
        0.5,
        0.5,
    ]
    assert first[["singleton_recall", "top_class_recall"]].tolist() == pytest.approx([1 / 3, 2 / 3])
    # One member is found after one case and the next after three, so abstaining stops between one case and two.
    assert first["gain_over_abstaining"] == pytest.approx(1 - 1 / 1.5)


def test_random_scores_have_no_gain_in_a_file_sorted_by_outcome(make_scored_samples):
    scores = np.random.default_rng(0).dirichlet([2, 2, 2], 60_000).round(1)
    test = make_scored_samples(scores, np.repeat([0, 1, 2], [6_000, 14_000, 40_000]))
    table = reliability.tabulate_precision_by_class(test, test.predict_sets(test, 0.6))
    assert table["singleton_precision"].tolist() == pytest.approx([0.1, 0.233, 0.667], abs=0.02)
    assert table[["gain_over_top_class", "gain_over_abstaining"]].abs().max(axis=None) < 0.02


def test_low_margin_cost_is_zero_when_only_class_proportions_differ(make_scored_samples):
    close, clear = [[0.48, 0.52]] * 10, [[0.1, 0.9]] * 10
    test = make_scored_samples(close + clear, [0] * 8 + [1] * 2 + [0] + [1] * 9)
    sets = np.array([[True, True]] * 10 + [[False, True]] * 10)
    assert list(reliability.measure_low_margins(test, sets).values()) == [0.5, 0, 1]
    assert reliability.tabulate_accuracy_by_margin(test, sets)["accuracy"].dropna().tolist() == [0.2, 0.9]
