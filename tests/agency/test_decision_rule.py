"""Every command applies the stored decision rule, and a rule that assigns one class to all cases is an error."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from risksets import load_model
from risksets.agency.model import save_model
from risksets.agency.rule_errors import describe_cover_shortfalls
from risksets.data import groups
from risksets.data.loading import load_study
from risksets.evaluation import checks
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.coverage import find_undercovered_classes
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.thresholds import find_cover_shortfalls

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
DATA_END_OPTION = ("--data-end", "2026-12-31")


@pytest.fixture
def intakes(example_directory):
    return pd.read_csv(example_directory / "intakes.csv", dtype=str)


@pytest.fixture
def fit_study(run_cli, example_directory, intakes):
    """Fit the example's study, with `settings` appended and `replacements` applied, on `cases`."""

    def fit_cases(settings="", cases=intakes, **replacements):
        cases.to_csv("intakes.csv", index=False)
        text = (example_directory / "study.toml").read_text()
        for name, value in replacements.items():
            text = re.sub(rf"(?m)^{name} = .*$", f"{name} = {value}" if value else "", text)
        Path("study.toml").write_text(text + settings)
        run_cli("fit", "study.toml", "--model", "m", "--trees", 100)
        return load_model("m")

    return fit_cases


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        ("", "most-serious"),
        ("capacity = 0.15", "capacity"),
        ('resolve = "least-serious"', "least-serious"),
        ('capacity = 0.15\nresolve = "most-serious"', "most-serious"),
    ],
)
def test_every_command_applies_and_names_the_stored_rule(run_cli, fit_study, example_directory, settings, rule):
    model = fit_study(settings)
    later_path = example_directory / "later_cases.csv"
    run_cli("forecast", "m", later_path, "--out", "f.csv")
    table = pd.read_csv("f.csv", dtype=str)
    assert (model.resolve, set(table["rule"])) == (rule, {rule})
    assert table["assigned"].equals(model.forecast(later_path, rule)["assigned"].astype("str"))
    for case in table.dropna().drop_duplicates(["set", "assigned"]).itertuples():
        run_cli("explain", "m", later_path, "--id", case.case_id, "--out", "n.html")
        assert f'id="assigned">{case.assigned}<' in (page := Path("n.html").read_text())
        assert f'id="rule">{rule}<' in page
    caseload_count = table["assigned"].isin(["High", "Review"]).sum()
    assert f"Under the {rule} rule, {caseload_count} of 597" in run_cli(
        "evaluate", "m", later_path, "--out", "e.csv", *DATA_END_OPTION
    )
    run_cli("calibrate", "m", later_path, "--model", "recalibrated", *DATA_END_OPTION)
    assert load_model("recalibrated").resolve == rule


def test_capacity_rule_requires_capacity_setting(fit_study):
    with pytest.raises(SystemExit, match="needs a capacity"):
        fit_study('resolve = "capacity"')


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({"alpha": "0.02"}, "'High' to everyone: that class has 2. calibration cases.* needs 49. Raise alpha"),
        ({"predictors": '["sex", "employed"]', "alpha": "0.1"}, "'High' to everyone: .* threshold excludes nobody"),
    ],
)
def test_fit_rejects_rule_that_assigns_most_serious_class_to_all_cases(
    fit_study, example_directory, replacements, message
):
    labels = re.findall(r"(?m)^(labels\.\w+) =", (example_directory / "study.toml").read_text())
    with pytest.raises(SystemExit, match=message):
        fit_study(caps=None, **dict.fromkeys(labels), **replacements)
    assert not Path("m").exists()


def test_degenerate_override_is_rejected_and_degenerate_stored_rule_is_reported(
    run_cli, fit_study, model, example_directory
):
    fit_study("capacity = 0.15", alpha="0.02")
    with pytest.raises(SystemExit, match="assigns 'High' to everyone"):
        run_cli("forecast", "m", example_directory / "new_cases.csv", "--out", "f.csv", "--resolve", "most-serious")
    changes = {"thresholds": [None, 0.3, 0.3], "calibration_sets": {"High": 9, "High|Low": 9}}
    save_model(replace(model, manifest=model.manifest.model_copy(update=changes)), Path("degenerate"))
    assert "assigns 'High' to everyone" in run_cli(
        "forecast", "degenerate", example_directory / "new_cases.csv", "--out", "f.csv"
    )


def test_cover_rejects_group_without_threshold_and_published_message_omits_its_name(fit_study, intakes):
    race = intakes["race"].replace("Other", "Hispanic").mask(intakes.index == 50, "Rare")
    with pytest.raises(SystemExit, match=r"'Rare' of 'race' has fewer than 3 of class 'High'.*\[derive\]"):
        fit_study('cover = ["race"]', intakes.assign(race=race))
    cohort = load_study(Path("study.toml"), 0)
    message = describe_cover_shortfalls(list(find_cover_shortfalls(cohort, 0.25)), cohort, is_published=True)
    assert "a small group of 'race'" in message
    assert "Rare" not in message


def test_documented_cover_example_lowers_thresholds(fit_study, example_directory):
    settings = re.search(r"```toml\n(cover = .*?)```", (DOCS_DIRECTORY / "your-data.md").read_text(), re.DOTALL)[1]
    baseline_model = fit_study()
    cover_model = fit_study(settings)
    assert (cover_model.thresholds <= baseline_model.thresholds).all()
    assert (cover_model.thresholds < baseline_model.thresholds).any()
    assert set(cover_model.forecast(example_directory / "later_cases.csv")["assigned"].dropna()) >= {
        "High",
        "Moderate",
        "Low",
    }


def test_pooling_for_disclosure_changes_no_threshold(fit_study, monkeypatch):
    expected = fit_study('cover = ["sex", "office"]').thresholds
    monkeypatch.setattr(groups, "find_suppressed", lambda cells, *_: set(cells))
    assert load_study(Path("study.toml"), 0).groupings == {}
    assert fit_study('cover = ["sex", "office"]').thresholds.equals(expected)


@pytest.mark.parametrize("female_count", [0, 10])
def test_calibrate_rejects_data_with_too_few_cases_of_a_cover_group(
    run_cli, fit_study, example_directory, female_count
):
    fit_study('cover = ["sex"]')
    later_cases = pd.read_csv(example_directory / "later_cases.csv", dtype=str)
    subsets = [
        later_cases[later_cases["sex"] == "Male"],
        later_cases[later_cases["sex"] == "Female"].head(female_count),
    ]
    pd.concat(subsets).to_csv("later.csv", index=False)
    with pytest.raises(SystemExit, match="'Female' of 'sex'"):
        run_cli("calibrate", "m", "later.csv", "--model", "recalibrated", *DATA_END_OPTION)


def make_assessment(cohort, rng, class_count, **settings):
    """A valid model: calibration and test scores are drawn from one distribution."""
    study = cohort.study.model_copy(update={"classes": list("ABCDEFGH"[:class_count]), "person": None, **settings})
    calibration, test = (
        ScoredSamples(rng.random((size, class_count)), np.arange(size) % class_count, np.arange(size), np.arange(size))
        for size in (480, 1200)
    )
    cohort = replace(cohort, study=study)
    return Assessment(cohort, test, CalibratedRule.calibrate(calibration, 0.25, cohort), calibration.class_counts, 0.25)


@pytest.mark.parametrize("class_count", [3, 8])
def test_undercoverage_false_positive_rate_is_at_most_one_in_forty(cohort, class_count):
    rng = np.random.default_rng(0)
    trial_count = 300
    rejections = [
        bool(find_undercovered_classes(make_assessment(cohort, rng, class_count).by_class)) for _ in range(trial_count)
    ]
    assert sum(rejections) <= binom.ppf(0.99, trial_count, 0.025)


def test_capacity_check_accounts_for_threshold_sampling_error(cohort):
    rng = np.random.default_rng(0)
    trial_count = 300
    assessments = [make_assessment(cohort, rng, 3, capacity=0.15) for _ in range(trial_count)]
    failure_count = sum(checks.check_caseload(assessment).status == "failed" for assessment in assessments)
    assert failure_count <= binom.ppf(0.99, trial_count, 0.025)
    overloaded = replace(assessments[0], rule=replace(assessments[0].rule, capacity_threshold=0.7))
    assert checks.check_caseload(overloaded).status == "failed"


def test_threshold_that_excludes_no_case_is_infinite_and_coverage_status_is_unknown(cohort):
    assessment = make_assessment(cohort, np.random.default_rng(0), 3)
    samples = replace(assessment.test, scores=(assessment.test.scores > [0.5, 0, 0]) * assessment.test.scores)
    rule = CalibratedRule.calibrate(samples, 0.25, assessment.cohort)
    assert np.isinf(rule.thresholds).tolist() == [True, False, False]
    assert checks.check_coverage(replace(assessment, test=samples, rule=rule)).status == "unknown"


def test_confidence_is_stored_and_lowers_every_threshold(fit_study, intakes):
    plain, confident = fit_study(), fit_study(alpha="0.25\nconfidence = 0.9")
    assert confident.classes == plain.classes
    assert (pd.Series(confident.thresholds) < pd.Series(plain.thresholds)).all()
