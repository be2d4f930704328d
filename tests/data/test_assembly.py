import numpy as np
import pandas as pd
import pytest

from risksets.agency.fitting import build_model
from risksets.agency.new_cases import STATUS_OK, read_batch
from risksets.data.assembly import build_cohort
from risksets.data.loading import load_study
from risksets.data.scoring_rules import Domain, Fault, find_unscored_reasons
from risksets.data.study import Study

STUDY = Study(outcome="y", classes=["a", "b"], predictors=["x", "kind"], audit=["group"])


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    columns = {"y": ["a", "b"], "kind": ["u", "v"], "group": ["p", "q"], "x": np.arange(20.0)}
    return pd.DataFrame({name: rng.choice(values, 300) for name, values in columns.items()})


def test_only_non_training_rows_are_excluded_as_unscorable(cases):
    split = pd.Series(["training"] * 200 + ["calibration"] * 50 + ["forecast"] * 50)
    cases.loc[[0, 200], "x"] = np.nan
    cases.loc[250, "kind"] = "w"
    reasons = pd.Series("", cases.index).mask(cases.index == 299, "a duplicate")
    cohort = build_cohort("name", STUDY, cases, split, reasons=reasons, is_reported=reasons == "")

    assert list(cases.index.difference(cohort.source_indices)) == [200, 250, 299]
    assert cohort.excluded_counts == {
        "x is blank, which is too rare to be scored": 1,
        "kind is 'w', which no training case has": 1,
        "a duplicate": 1,
    }
    assert list(cohort.excluded_cases.index) == [200, 250]
    assert cohort.split.value_counts().to_dict() == {
        "training": 200,
        "calibration": 49,
        "forecast": 48,
        "unlabelled": 0,
    }


def test_numeric_domain_reports_each_fault():
    values = pd.Series([3, np.nan, np.nan, 11, 2.5])
    is_missing = pd.Series([False, True, False, False, False])
    faults = Domain(False, lowest=0, highest=10, is_integer=True).find_faults(values, is_missing)
    expected = {Fault.MISSING_VALUE: [1], Fault.NOT_A_NUMBER: [2], Fault.IMPOSSIBLE_NUMBER: [3, 4]}
    assert {fault: list(mask.index[mask]) for fault, mask in faults.items()} == expected


def test_holdout_and_forecast_reject_the_same_cases(cases, tmp_path):
    cases.loc[:29, "x"] = np.nan
    cases.to_csv(tmp_path / "cases.csv", index=False)
    settings = 'data = "cases.csv"\noutcome = "y"\nclasses = ["a", "b"]\npredictors = ["x", "kind"]\nalpha = 0.5'
    (tmp_path / "study.toml").write_text(settings)
    cohort = load_study(tmp_path / "study.toml", 0)
    model, _ = build_model(cohort, 20, 0)

    new_cases = pd.DataFrame({"x": [1, np.nan, 1, 1], "kind": ["u", "u", None, "w"]})
    is_scored = find_unscored_reasons(new_cases, cohort.X("training"), cohort.nullable_predictors) == ""
    assert (
        is_scored.tolist()
        == (read_batch(new_cases, model.manifest).status == STATUS_OK).tolist()
        == [True, True, False, False]
    )
