"""The paper's Tables 1 to 7 and its curves."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from risksets import StratifiedForest, partial_dependence
from risksets.data.catalogue import load_cohort
from risksets.data.published import PAPER
from risksets.evaluation import coverage
from risksets.evaluation.models import fit_model, score_out_of_bag
from risksets.evaluation.set_counts import measure_sets
from risksets.replication import confusion, dependence, half_samples, prediction_sets
from risksets.reporting.columns import get_label, quote_heading
from risksets.reporting.report import Report


def test_confusion_counts_equal_scikit_learn(draw_scored_samples):
    cases = draw_scored_samples(300)
    assert (confusion.count_confusions(cases) == confusion_matrix(cases.labels, cases.scores.argmax(axis=1))).all()


def test_published_counts_give_the_published_margins(make_cohort):
    published, table = PAPER["table1"], confusion.tabulate_published_confusions().set_index("row")
    margins = confusion.tabulate_margins(np.array(published["counts"]), make_cohort("abc"))["replicated"]
    assert list(table["class_error"][:3]) == pytest.approx(published["class_error"], abs=0.005)
    assert list(margins["class_error"]) == pytest.approx(published["class_error"], abs=0.005)
    for key in ("prediction_error", "supervision_share"):
        assert list(table.loc[key][:3]) == pytest.approx(published[key], abs=0.005)
        assert list(margins[key]) == pytest.approx(published[key], abs=0.005)


def test_tied_vote_counts_for_the_more_serious_class(make_scored_samples):
    summary = confusion.summarize_sample_sizes(
        {"a": 5, "b": 7}, make_scored_samples([[0.5, 0.5], [0.5, 0.5], [0.2, 0.8], [0, 1]], [0, 1, 1, 1])
    )
    assert summary.to_numpy() == pytest.approx(np.array([[5, 0, 0.3, 0.25], [7, 1 / 3, 0.7, 0.75]]))


def test_accuracy_is_missing_for_an_unissued_set_and_zero_for_the_empty_set(make_cohort):
    sets = np.array([[1, 0, 0], [1, 0, 0], [1, 0, 1], [0, 0, 0]], bool)
    issued = prediction_sets.PredictionSetTables(sets, make_cohort("abc"))
    accuracy = issued.tabulate_accuracy(np.array([0, 2, 2, 1])).set_index("row").loc["accuracy"]
    assert accuracy.rename(get_label).dropna().to_dict() == {"A": 0.5, "A, C": 1, "Can't tell": 0, "Overall": 0.5}
    assert pd.isna(accuracy[quote_heading("A, B, C")])
    assert list(issued.tabulate_frequency().set_index("row").loc["sample_count"]) == [2, 0, 0, 0, 1, 0, 0, 1, 4]
    metrics = measure_sets(sets, np.array([0, 2, 2, 1]))
    assert prediction_sets.tabulate_set_sizes(metrics)["sample_count"].tolist() == [1, 2, 1, 0]


def test_coverage_is_compared_with_its_acceptance_interval(make_scored_samples, make_cohort):
    ranks, labels = np.tile(np.arange(100), 3), np.repeat([0, 1, 2], 100)
    calibration = make_scored_samples(np.column_stack([ranks] * 3), labels)
    test = make_scored_samples(calibration.scores + np.array([-30, 0, 30]), labels)
    table = coverage.tabulate_class_coverage(calibration, test, 0.25, make_cohort("abc"))
    assert table["threshold"].tolist() == [24] * 3
    assert table["coverage"].tolist() == [0.46, 0.76, 1]
    assert table["acceptance_result"].tolist() == ["below", "within", "above"]


def test_coverage_by_group_counts_each_group_and_class(make_scored_samples, make_cohort):
    cohort = make_cohort("aaab", group=list("ppqq"))
    sets = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 0, 0]], bool)
    table = coverage.tabulate_group_coverage(
        sets, make_scored_samples(sets, [0, 0, 0, 1]), pd.Series(0, list("abc")), cohort
    )
    assert table.set_index(["group", "class"])["coverage"].dropna().to_dict() == {
        ("p", "a"): 0.5,
        ("q", "a"): 1,
        ("q", "b"): 0,
    }


def test_partial_dependence_steps_with_the_outcome(make_cohort):
    x = np.repeat([0, 1, 2, 3], 30)
    cohort = make_cohort(np.array(list("aabc"))[x], x=x)
    curve = dependence.compute_curve(fit_model(cohort, 20), cohort, "x")
    assert curve[quote_heading("a")].tolist() == [1, 1, 0, 0]
    assert curve["cumulative_proportion"].tolist() == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["broward", "broward_history", "simulated"])
def test_tuning_brings_the_class_errors_within_five_points(name, seed, request):
    if name != "simulated":
        request.getfixturevalue("public_data")
    cohort = load_cohort(name, seed, simulated_rows=10_000)
    cases = score_out_of_bag(fit_model(cohort, seed=seed), cohort)
    assert np.ptp([np.mean(cases.top_class[cases.labels == k] != k) for k in range(3)]) <= 0.05


def test_curve_table_keeps_both_columns_if_the_predictor_is_named_like_a_class(make_cohort, tmp_path):
    curve = pd.DataFrame({quote_heading("a"): [0.25, 0.5]}, pd.Index(["p", "q"], name="a"))
    dependence.publish_curve(Report("study", str(tmp_path)), 2, curve, make_cohort("abc", a=list("pqp")), "age")
    assert (tmp_path / "tables/study/figure2_a.csv").read_text() == "Value,a\np,0.250\nq,0.500\n"


def test_half_sample_margin_is_near_the_spread_between_independent_samples(make_cohort):
    def fit_sample(seed):
        rng = np.random.default_rng(seed)
        cohort = make_cohort(rng.choice(list("abc"), 600), x=rng.integers(3, size=600), z=rng.integers(30, size=600))
        return StratifiedForest(100, max_features=2, random_state=seed).fit(
            cohort.X("training"), cohort.y("training")
        ), cohort

    grid = pd.Index([0, 1, 2], name="x")
    samples = [fit_sample(seed) for seed in range(20)]
    curves = [partial_dependence(forest, cohort.X("training"), "x", grid=grid)["a"] for forest, cohort in samples]
    margins = [half_samples.estimate_margins(*sample, [grid], 0)[1] for sample in samples[:4]]
    assert np.mean(margins) / 2.365 == pytest.approx(np.std(curves, axis=0, ddof=1).mean(), rel=0.35)
