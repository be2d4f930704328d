from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape
from scipy.stats import chi2_contingency

from risksets.agency import forecasts, writers
from risksets.agency.model import save_model
from risksets.data.readers.text_table import read_table
from risksets.evaluation.drift import has_drifted


@pytest.mark.parametrize(
    ("column", "value", "status"),
    [
        ("age", "", "missing value: age"),
        ("age", "N/A", "missing value: age"),
        ("sex", "NA", "missing value: sex"),
        ("offence", "Arson", "unseen category: offence"),
        ("age", "about 30", "not a number: age"),
        ("priors", "inf", "not a number: priors"),
        ("priors", "1e999", "not a number: priors"),
        ("age", "0", "impossible number: age"),
        ("age", "999", "impossible number: age"),
        ("priors", "999", "impossible number: priors"),
        ("priors", "-1", "impossible number: priors"),
        ("priors", "2.5", "impossible number: priors"),
    ],
)
def test_invalid_row_gets_status_and_does_not_affect_other_rows(run_forecast, new_cases, column, value, status):
    cases = new_cases.head(3)
    expected, _ = run_forecast(cases)
    cases.loc[1, column] = value
    table, summary = run_forecast(cases)
    assert table.drop(columns="model").loc[1].tolist() == ["002102", "", "", "", "", "", status, "most-serious"]
    pd.testing.assert_frame_equal(table.drop(1), expected.drop(1))
    assert "2 scored, 1 not scored" in summary
    assert f"1 with {status}" in summary


def test_forecast_fails_if_no_case_is_scored_and_status_lists_every_fault(run_forecast, new_cases):
    with pytest.raises(SystemExit, match="No case could be scored"):
        run_forecast(new_cases.head(1).assign(age="", offence="Arson"))
    assert pd.read_csv("out.csv")["status"].tolist() == ["missing value: age; unseen category: offence"]


def test_value_over_cap_is_clipped_and_value_over_training_maximum_is_scored(run_forecast, new_cases, cohort):
    above_maximum = str(cohort.cases["violent_priors"].max() + 5)
    table, _ = run_forecast(new_cases.iloc[[0, 0]].assign(priors=["50", "400"], violent_priors=above_maximum))
    assert table["status"].tolist() == ["ok", "ok"]
    assert table.loc[0].equals(table.loc[1])


def test_results_are_independent_of_batch_and_of_row_and_column_order(run_forecast, new_cases, monkeypatch):
    expected, _ = run_forecast(new_cases)
    assert expected["case_id"].tolist() == new_cases["case_id"].tolist()
    assert run_forecast(new_cases.iloc[[13]])[0].loc[0].tolist() == expected.loc[13].tolist()
    monkeypatch.setattr(forecasts, "BLOCK_ROW_COUNT", 7)
    monkeypatch.setattr(writers, "BLOCK_ROW_COUNT", 9)
    reversed_table, _ = run_forecast(new_cases.iloc[::-1, ::-1])
    pd.testing.assert_frame_equal(reversed_table[::-1].reset_index(drop=True), expected)


@pytest.mark.parametrize(("rule", "class_index"), [("most-serious", 0), ("least-serious", -1)])
def test_rule_selects_class_from_set_and_assigns_review_to_empty_set(run_forecast, model, cohort, rule, class_index):
    save_model(replace(model, manifest=model.manifest.model_copy(update={"thresholds": [0.45] * 3})), Path("m"))
    table, _ = run_forecast(cohort.cases, "--resolve", rule, model="m")
    assert {"Can't tell", "Moderate|Low"} <= set(table["set"])
    expected = [name.replace("Can't tell", "Review").split("|")[class_index] for name in table["set"]]
    assert table["assigned"].tolist() == expected


def test_ids_are_preserved_verbatim_and_never_written_as_formulas(run_cli, run_forecast, model_path, new_cases):
    ids = ["007", "1e5", "NA", "=1+1", "@A1", "#N/A", 'a,"b"', "12345678901234567890", "1.0", "", "007"]
    table, summary = run_forecast(new_cases.head(len(ids)).assign(case_id=ids))
    assert table["case_id"].tolist() == [f"'{case_id}" if case_id in ("=1+1", "@A1") else case_id for case_id in ids]
    assert "1 row has no id.\n1 row has the id of an earlier row." in summary
    for name in ("out.xlsx", "out.parquet"):
        run_cli("forecast", model_path, "cases.csv", "--out", name)
    assert pd.read_parquet("out.parquet")["case_id"].tolist() == ids
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.value or "" for cell in sheet["A"][1:]] == ids
    assert {cell.data_type for cell in sheet["A"] if cell.value} == {"s"}
    assert sheet["D2"].value == float(table["score_High"][0])


def test_drift_is_reported_only_for_shifted_distributions(run_forecast, cohort):
    holdout = cohort.select_rows("forecast")
    assert "in line with calibration" in run_forecast(holdout)[1]
    _, summary = run_forecast(holdout.assign(age=holdout["age"].clip(upper=22), offence="Theft"))
    assert [line.split(":")[0].strip() for line in summary.splitlines() if "of this batch" in line] == [
        "Age",
        "Current offence",
        "the mix of sets",
    ]
    assert "'Theft' is 100% of this batch" in summary
    assert "Drift was not checked" in run_forecast(holdout.head(29))[1]


def test_drift_test_matches_pearson_chi_squared():
    rng = np.random.default_rng(0)
    tables = [[rng.multinomial(300, [0.25] * 4), rng.multinomial(200, [0.35, 0.25, 0.2, 0.2])] for _ in range(100)]
    expected = [chi2_contingency(table).pvalue < 0.01 / 2 for table in tables]
    assert 10 < sum(expected) < 90
    assert [has_drifted(*table, comparison_count=2) for table in tables] == expected


def test_drift_false_positives_are_controlled_for_rare_categories_and_large_batches():
    rng = np.random.default_rng(0)
    proportions = 0.7 ** np.arange(60) * 0.3
    rejections = [
        has_drifted(rng.multinomial(20_000, proportions), rng.multinomial(40, proportions), 1) for _ in range(500)
    ]
    assert np.mean(rejections) <= 0.025
    assert not has_drifted(np.array([500_000, 500_000]), np.array([510_000, 490_000]), 1)


def test_xlsx_output_round_trips_characters_that_need_escaping(run_cli, model_path, new_cases):
    ids = ["A\ufffe1", "B\x071", "_x0041_"]
    new_cases.head(3).assign(case_id=ids).to_csv("cases.csv", index=False)
    run_cli("forecast", model_path, "cases.csv", "--out", "out.xlsx")
    assert read_table(Path("out.xlsx"))["case_id"].tolist()[1:] == ids[1:]
    assert unescape(openpyxl.load_workbook("out.xlsx").active["A2"].value) == ids[0]
