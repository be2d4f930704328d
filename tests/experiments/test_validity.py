import numpy as np
import pytest

from risksets.experiments import validity

CLASSES = list("abc")


def test_repeated_splits_meet_each_class_target_and_ties_raise_coverage(draw_scored_samples):
    holdout = draw_scored_samples(1500)
    holdout.scores[:] = holdout.scores.round(1)
    splits = validity.RepeatedSplits(holdout, CLASSES, [0.1, 0.25, 0.5], 300, 0)
    summary = splits.summarize_coverage()
    assert summary["untied_coverage"].tolist() == pytest.approx([0.9, 0.75, 0.5], abs=0.01)
    assert (summary["mean_coverage"] > summary["untied_coverage"] + 0.01).all()
    assert splits.compute_histograms().groupby("class")[
        ["split_proportion", "expected_proportion"]
    ].sum().stack().tolist() == pytest.approx([1] * 6, abs=0.005)
    assert not summary["is_undercovered"].any()
    splits.coverage["b"] -= 0.1
    assert splits.summarize_coverage()["is_undercovered"].tolist() == [False, True, False]


def test_coverage_of_both_rules_follows_their_ranks(draw_scored_samples):
    table = validity.tabulate_coverage_by_size(draw_scored_samples(900), CLASSES, 0.25, 1500, 0)
    means = table.groupby(["calibration_count", "rule"])["mean_coverage"].mean()
    # With 5 scores the valid rank is 1 and the appendix's is 2, out of 6 equally likely ranks.
    assert means[5].to_dict() == pytest.approx({validity.VALID_RULE: 5 / 6, validity.APPENDIX_RULE: 4 / 6}, abs=0.01)


def test_pooled_threshold_never_covers_a_rare_low_scoring_class(make_scored_samples):
    labels = np.repeat([0, 1], [100, 900])
    noise = np.random.default_rng(0).random(1000) / 10
    holdout = make_scored_samples(np.column_stack([noise, 1 - noise]), labels)
    table = validity.compare_pooled_with_mondrian({"x": holdout}, ["a", "b"], 0.25, 200, 0).set_index(
        ["set_method", "class"]
    )
    assert table["mean_coverage"].tolist() == pytest.approx([0.75, 0.75, 0, 0.75 / 0.9], abs=0.02)
