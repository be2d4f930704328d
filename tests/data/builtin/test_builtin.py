import numpy as np
import pandas as pd
import pytest

from risksets.data.builtin.charges import derive_charge_flags
from risksets.data.builtin.simulate import TRUE_PROBABILITIES, simulate_cases
from risksets.data.catalogue import load_cohort
from risksets.data.preparation import prepare_cases
from risksets.data.published import PAPER
from risksets.data.study import Study

LABELLED_SPLITS = ("training", "calibration", "forecast")


@pytest.fixture(scope="module")
def simulated_cohort():
    return load_cohort("simulated")


@pytest.mark.parametrize(
    ("name", "class_counts", "unlabelled_count"),
    [("broward", [529, 1822, 4813], 3874), ("broward_history", [388, 465, 1024], 0)],
)
def test_broward_cohorts_have_expected_counts_and_no_identifying_columns(
    public_data, name, class_counts, unlabelled_count
):
    cohort = load_cohort(name)
    assert list(np.bincount(cohort.get_labels(*LABELLED_SPLITS))) == class_counts
    assert len(cohort.select_rows("unlabelled")) == unlabelled_count
    assert [len(cohort.select_rows(split)) / sum(class_counts) for split in LABELLED_SPLITS] == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.001
    )
    assert not cohort.X(*LABELLED_SPLITS, "unlabelled").isna().any(axis=None)
    assert not cohort.cases.columns.str.contains("name|dob|case_number|^first$|^last$|id$").any()
    assert not {"race", *cohort.withheld_columns} & set(cohort.study.predictors)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Aggravated Assault w/Firearm", {"violent", "gun"}),
        ("Aggravated Assault W/o Firearm", {"violent"}),
        ("Resist/Obstruct W/O Violence", set()),
        ("Delivery Of Drug Paraphernalia", {"drug"}),
        ("Gambling/Gamb Paraphernalia", set()),
        ("Traffic Counterfeit Cred Cards", set()),
        ("Sexual Battery", {"violent", "sex"}),
        ("Prostitution/Lewd Act", set()),
        (None, set()),
    ],
)
def test_charge_flags_are_derived_from_description(description, expected):
    flags = derive_charge_flags(pd.Series([description], dtype="str")).iloc[0]
    assert {name.removesuffix("_charge") for name in flags.index[flags == 1]} == expected


def test_simulated_cohort_matches_published_statistics(simulated_cohort):
    cases = simulated_cohort.cases
    published = PAPER["data"]
    assert (len(cases), len(simulated_cohort.study.predictors)) == (published["rows"], published["predictors"])
    assert list(simulated_cohort.select_rows("unlabelled").index) == list(
        range(published["rows"] - published["unlabelled"], published["rows"])
    )
    assert cases["intake_date"].is_monotonic_increasing
    assert list(cases["intake_date"].dt.year.iloc[[0, -1]]) == [2019, 2024]
    labelled_proportion = 1 - published["unlabelled"] / published["rows"]
    assert [
        len(simulated_cohort.select_rows(split)) / labelled_proportion for split in LABELLED_SPLITS
    ] == pytest.approx(published["split"], rel=0.015)
    assert np.bincount(simulated_cohort.get_labels(*LABELLED_SPLITS)) / (
        labelled_proportion * len(cases)
    ) == pytest.approx(PAPER["class_shares"], abs=0.005)
    assert list(cases["age"].quantile([0, 0.25, 0.5, 0.75, 1])) == pytest.approx(list(published["age"].values()), abs=1)
    assert list(cases["priors"].quantile([0.25, 0.5, 1])) == pytest.approx(list(published["priors"].values()), abs=1)
    assert cases["jail_terms"].max() == published["jail_terms"]["maximum"]


def test_simulated_records_are_internally_consistent(simulated_cohort):
    constraints = (
        "violent_priors + drug_sale_priors <= priors and serious_priors <= priors and jail_terms <= priors "
        "and prison_terms <= priors and first_arrest_age <= age and (priors > 0 or first_arrest_age == age) "
        "and (priors == 0 or recency <= age - first_arrest_age + 1)"
    )
    assert simulated_cohort.cases.eval(constraints).all()


def test_true_probabilities_are_calibrated(simulated_cohort):
    cases = simulated_cohort.select_rows(*LABELLED_SPLITS)
    for label, column in zip(simulated_cohort.classes, TRUE_PROBABILITIES, strict=True):
        deciles = cases.assign(is_class=cases["rearrest"] == label).groupby(pd.qcut(cases[column], 10))
        np.testing.assert_allclose(deciles["is_class"].mean(), deciles[column].mean(), atol=0.02)


def test_zero_signal_gives_every_case_the_base_rates():
    np.testing.assert_allclose(simulate_cases(1000, signal=0)[TRUE_PROBABILITIES], [PAPER["class_shares"]] * 1000)


def test_incomplete_follow_up_removes_label_even_if_rearrested():
    study = Study(
        outcome="y", classes=["a", "b"], predictors=["x"], date="day", follow_up_days=10, data_end="2020-01-20"
    )
    cases = pd.DataFrame({"x": 0, "y": "a", "day": pd.to_datetime(["2020-01-10 23:00", "2020-01-11 00:00"])})
    assert list(prepare_cases(cases, study)["y"].isna()) == [False, True]


def test_iowa_keeps_every_release_and_matches_source_counts(public_data):
    cohort = load_cohort("iowa")
    outcomes = pd.concat([cohort.cases["return"], cohort.excluded_cases["return"]])
    assert outcomes.value_counts().to_dict() == {"High": 1044, "Moderate": 7637, "Low": 17339}
    assert len(cohort.excluded_cases) < 10
    assert cohort.groupings["race"].categories[:2].tolist() == ["White", "Nonwhite"]
    assert cohort.cases.groupby("Fiscal Year Released")["release"].nunique().drop("2014-12-31").eq(3).all()


def test_georgia_keeps_all_female_cases_and_orders_age_levels(public_data):
    cohort = load_cohort("georgia")
    assert cohort.cases["rearrest"].value_counts().to_dict() == {"Arrested": 7724, "Not arrested": 18111}
    assert (cohort.cases["sex"] == "Female").sum() == cohort.cases["gang"].isna().sum() == 3167
    assert (cohort.cases["rearrest"] == "Arrested").groupby(cohort.cases["age"]).mean().is_monotonic_decreasing
