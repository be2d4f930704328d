import pandas as pd
import pytest

from risksets.replication import description
from risksets.reporting.cohort import format_calibration_notes


def test_base_rates_are_within_each_group(make_cohort):
    rates = description.tabulate_base_rates(make_cohort("aabc" + "bcccc", group=list("pppp" + "qqqqq")))
    assert rates.xs("p", level="group")["proportion"].tolist() == [0.5, 0.25, 0.25]
    assert rates.xs("q", level="group")["proportion"].tolist() == [0, 0.2, 0.8]


def test_duplicated_cases_do_not_narrow_an_interval(make_cohort):
    once = description.tabulate_class_proportions(make_cohort("abcc"))
    thrice = description.tabulate_class_proportions(
        make_cohort("abcc" * 3, who=list("wxyz" * 3), settings={"person": "who"})
    )
    pd.testing.assert_frame_equal(once.drop(columns="sample_count"), thrice.drop(columns="sample_count"))


def test_summaries_use_only_the_training_split(make_cohort):
    cohort = make_cohort("abcabc", ["training"] * 5 + ["forecast"], x=[1, 2, 3, 4, 10, 99], kind=list("uuuvvw"))
    assert description.summarize_numeric_predictors(cohort).loc["x"].tolist() == [1, 2, 3, 4, 10, 4]
    assert description.summarize_categorical_predictors(cohort).set_index("level")["proportion"].to_dict() == {
        "u": 0.6,
        "v": 0.4,
    }


def test_integer_bins_have_integer_width_and_include_every_case():
    bins = description.compute_histogram_bins(pd.DataFrame({"x": range(60), "flag": [0, 1] * 30}))
    assert (set(bins["predictor"]), set(bins["bin_end"] - bins["bin_start"]), set(bins["sample_count"])) == (
        {"x"},
        {3},
        {3},
    )


@pytest.mark.parametrize(("alpha", "required_count"), [(0.1, 9), (0.025, 39), (1 / 70, 69)])
def test_class_with_too_few_calibration_count_is_noted(make_cohort, alpha, required_count):
    cohort = make_cohort("a" * (required_count - 1) + "b" * required_count + "c" * 100, "calibration")
    too_few, few = format_calibration_notes(cohort, alpha)
    assert (
        f"'a' has too few calibration cases: {required_count - 1}, where a threshold needs {required_count}." in too_few
    )
    assert "'b' has few" in few
