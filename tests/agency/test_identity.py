"""A model matches its fitted cases by id, person and date, and stores nothing else about them."""

import hashlib
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risksets import load_model
from risksets.agency.fitting import build_model
from risksets.agency.identity import hash_identifiers
from risksets.data.loading import load_study

VERSION_2_DIRECTORY = Path(__file__).parent / "version2"
STUDY = 'data = "past.csv"\noutcome = "result"\nclasses = ["Yes", "No"]\npredictors = ["need", "age"]\n'
ID_SETTING = 'id = "id"\n'
PERSON_SETTING = 'person = "client"\n'
DATE_SETTING = 'date = "day"\n'


def make_cases(row_count, first_id=0, year=2020):
    rng = np.random.default_rng(first_id)
    ids = first_id + np.arange(row_count)
    need = rng.normal(size=row_count).round(3)
    return pd.DataFrame(
        {
            "id": [f"{number:06d}" for number in ids],
            "client": [f"p{number}" for number in ids],
            "day": pd.Timestamp(f"{year}-01-01") + pd.to_timedelta(rng.integers(100, size=row_count), "D"),
            "need": need,
            "age": rng.integers(18, 60, row_count),
            "result": np.where(need + rng.normal(size=row_count) > 0.5, "Yes", "No"),
        }
    )


PAST_CASES = make_cases(1000)


@pytest.fixture
def fit_and_calibrate(run_cli):
    """Fit on PAST_CASES with `settings`, calibrate on `cases`, and return its stdout."""

    def run_commands(settings, cases, *options):
        PAST_CASES.to_csv("past.csv", index=False)
        Path("s.toml").write_text(STUDY + settings)
        run_cli("fit", "s.toml", "--model", "m", "--trees", 30)
        cases.to_csv("cases.csv", index=False)
        return run_cli("calibrate", "m", "cases.csv", "--model", "recalibrated", *options)

    return run_commands


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        (ID_SETTING, {"age": PAST_CASES["age"] + 1, "need": PAST_CASES["need"] + 0.001}),
        (ID_SETTING + DATE_SETTING, {"age": PAST_CASES["age"] + 1, "id": PAST_CASES["id"].astype(float)}),
        (ID_SETTING + PERSON_SETTING + DATE_SETTING, {"id": "9" + PAST_CASES["id"]}),
        (
            ID_SETTING + PERSON_SETTING + DATE_SETTING,
            {"id": "9" + PAST_CASES["id"], "day": PAST_CASES["day"] + pd.Timedelta(days=500)},
        ),
        (PERSON_SETTING, {"client": PAST_CASES["client"].str.upper(), "age": PAST_CASES["age"] + 1}),
    ],
    ids=["predictors updated", "ids saved as numbers", "same subjects", "same subjects later", "person only"],
)
@pytest.mark.parametrize("options", [[], ["--confirm-new-cases"]])
def test_calibrate_excludes_training_cases_and_subjects(fit_and_calibrate, settings, changes, options):
    cases = PAST_CASES.assign(**changes)
    assert "400 cases with an outcome were used.\nLeft out 600 rows" in fit_and_calibrate(settings, cases, *options)
    holdout = cases[load_study(Path("s.toml"), 0).split != "training"]
    recalibrated = load_model("recalibrated")
    scores = np.sort(recalibrated.forecast(holdout[holdout["result"] == "Yes"])["score_Yes"])
    assert recalibrated.thresholds["Yes"] == scores[(len(scores) + 1) // 4 - 1]


def test_ids_that_restart_in_a_later_year_are_new_cases(fit_and_calibrate):
    later_cases = make_cases(500, 5000, 2021).assign(id=PAST_CASES["id"])
    assert "500 cases with an outcome were used" in fit_and_calibrate(ID_SETTING + DATE_SETTING, later_cases)


@pytest.mark.parametrize("settings", [DATE_SETTING, ID_SETTING + DATE_SETTING], ids=["no id", "renumbered"])
@pytest.mark.parametrize("ids", ["x" + PAST_CASES["id"], PAST_CASES.index + 990], ids=["prefixed", "overlapping"])
def test_only_later_cases_are_used_if_ids_cannot_be_matched(fit_and_calibrate, settings, ids):
    cases = pd.concat([PAST_CASES.assign(id=ids), make_cases(500, 5000, 2021)])
    assert "500 cases with an outcome were used" in fit_and_calibrate(settings, cases)


def test_training_case_with_corrected_date_is_excluded_even_if_confirmed(fit_and_calibrate):
    cases = PAST_CASES.assign(day=PAST_CASES["day"] - pd.Timedelta(days=1))
    assert "400 cases with an outcome were used" in fit_and_calibrate(
        ID_SETTING + DATE_SETTING, cases, "--confirm-new-cases"
    )


def test_case_with_missing_id_is_not_assumed_new(fit_and_calibrate):
    cases = pd.concat([PAST_CASES.assign(id=""), make_cases(500, 5000)])
    assert "500 cases with an outcome were used" in fit_and_calibrate(ID_SETTING, cases)


def test_both_commands_require_confirmation_without_id_or_date(run_cli, fit_and_calibrate):
    with pytest.raises(SystemExit, match="--confirm-new-cases"):
        fit_and_calibrate("", make_cases(500, 5000))
    assert not Path("recalibrated").exists()
    with pytest.raises(SystemExit, match="--confirm-new-cases"):
        run_cli("evaluate", "m", "cases.csv", "--out", "e.csv")
    assert "500 cases with an outcome were used" in fit_and_calibrate("", make_cases(500, 5000), "--confirm-new-cases")


def test_evaluate_excludes_calibration_subjects_and_counts_only_new_cases_as_unscored(run_cli, fit_and_calibrate):
    fit_and_calibrate(
        ID_SETTING + PERSON_SETTING,
        pd.concat([PAST_CASES.assign(id="9" + PAST_CASES["id"], age=-1), make_cases(500, 5000)]),
    )
    stdout = run_cli("evaluate", "m", "cases.csv", "--out", "e.csv")
    assert "Left out 200 rows: another case of one of the model's calibration people" in stdout
    assert "500 cases with an outcome were used, and 200 could not be scored" in stdout


def test_version_2_model_accepts_only_later_cases_and_error_names_the_format(run_cli, example_directory):
    command = ["calibrate", VERSION_2_DIRECTORY / "additive.model", "--model", "recalibrated"]
    with pytest.raises(SystemExit, match="predates format 3"):
        run_cli(*command, example_directory / "intakes.csv")
    assert "599 cases with" in run_cli(*command, example_directory / "later_cases.csv", "--data-end", "2026-12-31")


def test_stored_hashes_follow_the_documented_definition(model_path, cohort):
    def hash_text(text):
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")

    training = cohort.select_rows("training")
    expected = {hash_text(f"id:{int(number)}") for number in training["case_id"]}
    expected |= {hash_text(f"person:{client.lower()}") for client in training["client_id"]}
    with np.load(model_path) as archive:
        assert archive["training_ids"].tolist() == sorted(expected)
    assert len(set(hash_identifiers(pd.Series(["007", " 7", "7.0", "７"]), "id"))) == 1


def test_only_the_trees_and_the_manifest_depend_on_predictors_or_outcomes(model, model_path, cohort):
    columns = [*cohort.study.predictors, cohort.study.outcome]
    shuffled = cohort.cases.copy()
    shuffled[columns] = shuffled.groupby(cohort.split)[columns].transform(lambda column: np.roll(column, 1))
    shuffled_model, _ = build_model(replace(cohort, cases=shuffled.astype(cohort.cases.dtypes)), 10, 0)
    for split, hashes in model.identifier_hashes.items():
        np.testing.assert_array_equal(shuffled_model.identifier_hashes[split], hashes)
    forest_entries = {f"{name}.npy" for name in model.forest._fields}
    assert set(zipfile.ZipFile(model_path).namelist()) - forest_entries == {
        "model.json",
        "training_ids.npy",
        "calibration_ids.npy",
        "held_out_ids.npy",
    }
