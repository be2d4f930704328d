"""Saved models end to end: the additive model, cover, capacity, `load_model`, `evaluate` and `calibrate`."""

import json
import math
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risksets import AdditiveClassifier, load_model
from risksets.data.loading import load_study
from risksets.errors import InputError

VERSION_1_DIRECTORY = Path(__file__).parent / "version1"
STUDY = """data = "past.csv"
id = "id"
outcome = "result"
classes = ["Yes", "No"]
predictors = ["need", "kind"]
audit = ["race"]
"""
DATE_SETTINGS = 'date = "day"\nfollow_up_days = 365\ndata_end = 2022-12-31\n'


def make_cases(row_count, seed, year=2020, is_reversed=False):
    rng = np.random.default_rng(seed)
    race = rng.choice(["A", "B"], row_count)
    need = rng.normal(size=row_count) + 0.8 * (race == "B")
    probability = 1 / (1 + np.exp((1.5 if is_reversed else -1.5) * (need - 1)))
    return pd.DataFrame(
        {
            "id": [f"{seed}-{row}" for row in range(row_count)],
            "day": pd.Timestamp(f"{year}-01-01") + pd.to_timedelta(rng.integers(365, size=row_count), "D"),
            "need": need.round(3),
            "kind": rng.choice(["x", "y", "z"], row_count),
            "race": race,
            "result": np.where(rng.random(row_count) < probability, "Yes", "No"),
        }
    )


@pytest.fixture
def fit_study(run_cli):
    def fit_with_settings(settings=""):
        make_cases(4000, 0).to_csv("past.csv", index=False)
        Path("s.toml").write_text(STUDY + settings)
        run_cli("fit", "s.toml", "--model", "m", "--trees", 50)
        return load_model("m")

    return fit_with_settings


@pytest.fixture
def run_evaluate(run_cli):
    def evaluate_cases(cases, *options, model="m"):
        cases.to_csv("later.csv", index=False)
        summary = run_cli("evaluate", model, "later.csv", "--out", "e.csv", *options)
        return pd.read_csv("e.csv").set_index(["Group", "Class"]), summary

    return evaluate_cases


def test_saved_additive_model_matches_estimator_scores(fit_study):
    forecaster = fit_study('model = "additive"')
    cohort = load_study(Path("s.toml"), 0)
    new_cases = make_cases(200, 1)
    estimator = AdditiveClassifier(random_state=0).fit(cohort.X("training"), cohort.y("training"))
    expected = estimator.predict_proba(new_cases[["need", "kind"]])[:, 1]
    assert forecaster.forecast(new_cases)["score_Yes"].tolist() == pytest.approx(expected)


def test_corrupt_additive_model_is_rejected(fit_study):
    fit_study('model = "additive"')
    content = json.loads(zipfile.ZipFile("m").read("model.json"))
    content["additive"]["effects"][0].pop()
    with zipfile.ZipFile("damaged", "w") as archive:
        archive.writestr("model.json", json.dumps(content))
    with pytest.raises(InputError, match="damaged"):
        load_model("damaged")


def test_forecaster_table_matches_command_output(run_cli, model_path, example_directory):
    cases_path = example_directory / "new_cases.csv"
    run_cli("forecast", model_path, cases_path, "--out", "f.parquet")
    expected = pd.read_parquet("f.parquet")
    forecaster = load_model(model_path)
    frame = pd.read_csv(cases_path, dtype={"case_id": str}).set_axis(range(100, 140))
    assert list(forecaster.forecast(frame).index) == list(frame.index)
    for source in (cases_path, frame, frame.astype(object)):
        pd.testing.assert_frame_equal(forecaster.forecast(source).reset_index(drop=True), expected, check_dtype=False)
    with pytest.raises(InputError, match="no capacity"):
        forecaster.forecast(frame, "capacity")


@pytest.mark.parametrize("model_kind", ["forest", "additive"])
def test_capacity_is_met_on_new_cases(fit_study, model_kind):
    assigned = fit_study(f'model = "{model_kind}"\ncapacity = 0.15').forecast(make_cases(5000, 1), "capacity")[
        "assigned"
    ]
    assert 0.11 < (assigned == "Yes").mean() < 0.18
    assert "Review" not in set(assigned)


def test_cover_raises_minimum_group_coverage_without_race_column_in_new_cases(fit_study):
    new_cases = make_cases(20_000, 1)
    min_coverages = []
    for settings in ("", 'cover = ["race"]'):
        sets = fit_study(f'model = "additive"\n{settings}').forecast(new_cases.drop(columns="race"))["set"]
        is_covered = pd.Series(
            [label in set_name.split("|") for label, set_name in zip(new_cases["result"], sets, strict=True)]
        )
        min_coverages.append(is_covered.groupby([new_cases["race"], new_cases["result"]]).mean().min())
    assert min_coverages[0] < 0.67
    assert min_coverages[1] > 0.71


def test_evaluate_counts_match_forecast_and_unscored_cases_are_reported(fit_study, run_evaluate):
    forecaster = fit_study()
    later_cases = make_cases(1500, 1)
    later_cases.loc[:99, "kind"] = "new code"
    table, summary = run_evaluate(later_cases)
    sets = forecaster.forecast(later_cases)["set"]
    group_b_sets = sets[(later_cases["race"] == "B") & (later_cases["result"] == "Yes")].dropna()
    assert table.loc[("B", "Yes"), ["Cases", "Covered"]].tolist() == [
        len(group_b_sets),
        group_b_sets.str.contains("Yes").sum(),
    ]
    assert "100 rows: unseen category: kind" in summary
    assert "The data: failed" in summary


def test_group_with_only_missing_outcomes_is_not_reported(fit_study, run_evaluate):
    fit_study()
    later_cases = make_cases(1500, 1)
    later_cases.loc[:199, ["race", "result"]] = ["C", None]
    table, summary = run_evaluate(later_cases)
    assert set(table.index.get_level_values("Group")) == {"All", "A", "B"}
    assert "200 rows: no outcome is recorded" in summary


def test_evaluate_exits_with_1_on_undercoverage_and_calibrate_restores_coverage(run_cli, fit_study, run_evaluate):
    original = fit_study('model = "additive"')
    with pytest.raises(SystemExit, match="1"):
        run_evaluate(make_cases(1500, 1, is_reversed=True))
    assert pd.read_csv("e.csv")["Against the band"].head(2).tolist() == ["below", "below"]
    run_cli("calibrate", "m", "later.csv", "--model", "recalibrated")
    later_cases = pd.read_csv("later.csv")
    recalibrated = load_model("recalibrated")
    conformity_scores = np.sort(original.forecast(later_cases)["score_Yes"][later_cases["result"] == "Yes"])
    assert recalibrated.thresholds["Yes"] == conformity_scores[math.floor(0.25 * (len(conformity_scores) + 1)) - 1]
    assert recalibrated.forecast(later_cases)["score_Yes"].equals(original.forecast(later_cases)["score_Yes"])
    table, _ = run_evaluate(make_cases(3000, 2, is_reversed=True), model="recalibrated")
    assert table.loc["All", "Coverage"].tolist() == pytest.approx([0.75, 0.75], abs=0.04)


def test_follow_up_cutoff_applies_to_all_cases_and_depends_on_data_end(fit_study, run_evaluate):
    fit_study(DATE_SETTINGS)
    later_cases = make_cases(1000, 1, year=2023)
    with pytest.raises(SystemExit, match="--data-end"):
        run_evaluate(later_cases)
    with suppress(SystemExit):  # This sample is undercovered by chance, as one in twenty is.
        run_evaluate(later_cases, "--data-end", "2024-06-30")
    assert pd.read_csv("e.csv").query("Group == 'All'")["Cases"].sum() == (later_cases["day"] <= "2023-07-01").sum()


def test_evaluate_and_calibrate_do_not_overwrite_inputs_or_unrelated_files(run_cli, fit_study):
    fit_study()
    make_cases(500, 1).to_csv("later.csv", index=False)
    for command in (
        ["calibrate", "--model", "m"],
        ["evaluate", "--out", "later.csv"],
        ["evaluate", "--out", "past.csv"],
    ):
        with pytest.raises(SystemExit, match="Choose another name"):
            run_cli(command[0], "m", "later.csv", *command[1:])


def test_evaluation_page_escapes_user_text(run_cli, fit_study):
    fit_study()
    make_cases(1000, 1).replace({"race": {"A": "<script>"}}).to_csv("later.csv", index=False)
    for _ in range(2):
        run_cli("evaluate", "m", "later.csv", "--out", "e.html")
    page = Path("e.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert page.count('<li data-status="') == 6


def test_version_1_model_can_be_evaluated_and_calibrated_on_later_cases(run_cli, example_directory):
    model_path = VERSION_1_DIRECTORY / "example.model"
    arguments = [example_directory / "later_cases.csv", "--data-end", "2026-12-31"]
    assert "Coverage:" in run_cli("evaluate", model_path, *arguments, "--out", "e.html")
    run_cli("calibrate", model_path, *arguments, "--model", "recalibrated")
    with pytest.raises(SystemExit, match="training cases"):
        run_cli("calibrate", "recalibrated", example_directory / "intakes.csv", "--model", "again")
