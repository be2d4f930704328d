import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risksets.agency import explanations
from risksets.agency.fitting import build_model
from risksets.agency.forecasts import encode_predictors


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def test_sampled_shapley_values_equal_the_exact_values_of_a_product():
    """For x0 * x1 + x2, from 0 to (2, 3, 5), the two factors share their product equally."""
    samples = explanations.sample_shapley_values(
        lambda cases: cases[:, 0] * cases[:, 1] + cases[:, 2], np.array([2.0, 3, 5]), np.zeros((4000, 3))
    )
    assert samples.sum(axis=1) == pytest.approx(11)
    assert samples.mean(axis=0) == pytest.approx([3, 3, 5], abs=0.15)


@pytest.mark.parametrize(("index", "sign"), [(0, -1), (-1, 1)])
def test_main_reason_of_the_clearest_case_points_to_its_result(model, cohort, index, sign):
    cases = encode_predictors(cohort.X("forecast"), model.manifest)
    case = cases[np.argsort(model.compute_scores(cases) @ [1, 0, -1])[index]]
    assert np.sign(explanations.list_contributions(model, case)[0].effect) == sign


def test_score_at_threshold_is_unstable(model):
    scores = np.array([[model.thresholds[0], 0.9, 0], [0.99, 0.01, 0]])
    assert explanations.is_stable(model, scores, "most-serious").tolist() == [False, True]


def test_additive_effects_sum_to_the_log_odds_ratio(cohort):
    model = build_model(replace(cohort, study=cohort.study.model_copy(update={"model": "additive"})), 1, 0)[0]
    cases = encode_predictors(cohort.X("forecast").head(2), model.manifest)
    first_sum, second_sum = (explanations.compute_additive_effects(model.manifest, case).sum() for case in cases)
    first_odds, second_odds = (high / low for high, _, low in model.compute_scores(cases))
    assert np.exp(first_sum - second_sum) == pytest.approx(first_odds / second_odds)


def test_notice_shows_class_then_holdout_outcomes_then_reasons(run_cli, run_forecast, model_path, cohort):
    holdout = cohort.select_rows("forecast").reset_index(drop=True)
    table, _ = run_forecast(holdout, "--resolve", "least-serious")
    has_same_set = table["set"] == "Moderate|Low"
    case = table[has_same_set].iloc[0]
    run_cli(
        "explain", model_path, "cases.csv", "--id", case["case_id"], "--out", "n.html", "--resolve", "least-serious"
    )
    text = extract_text(Path("n.html").read_text(encoding="utf-8"))
    expected = [
        "You were put in this class: Low",
        "Moderate or Low",
        "take the least serious one",
        f"{(holdout['rearrest'][has_same_set] == 'Low').sum()} of those {has_same_set.sum()} turned out to be Low",
        "Why did you get this result?",
        "Contact:",
    ]
    offsets = [text.index(phrase) for phrase in expected]
    assert offsets == sorted(offsets)


@pytest.mark.parametrize(
    ("case_id", "message"),
    [("2101", "Is it '002101'"), ("002102", "2 differing rows")],
)
def test_unknown_or_ambiguous_id_writes_no_notice(run_cli, model_path, new_cases, case_id, message):
    new_cases.replace("002103", "002102").to_csv("cases.csv", index=False)
    with pytest.raises(SystemExit, match=message):
        run_cli("explain", model_path, "cases.csv", "--id", case_id, "--out", "n.html")
    assert not Path("n.html").exists()


@pytest.mark.parametrize(("case_id", "reason"), [("002107", "“Age” is blank"), ("nobody", "could not be found")])
def test_failed_explain_overwrites_previous_notice(run_cli, model_path, example_directory, case_id, reason):
    command = ["explain", model_path, example_directory / "new_cases.csv", "--out", "n.html", "--id"]
    run_cli(*command, "002101")
    with pytest.raises(SystemExit, match="Error"):
        run_cli(*command, case_id)
    page = extract_text(Path("n.html").read_text())
    assert "002101" not in page
    assert reason in page


@pytest.fixture(params=["forest", "additive"])
def longest_notice_path(run_cli, request):
    """Eight classes and 40 predictors, with markup in every name, label and id."""
    rng = np.random.default_rng(0)
    classes = [f"<i>Class</i> {n}" for n in range(8)]
    predictors = [f"<i>recorded field {n}" for n in range(40)]
    cases = pd.DataFrame({name: rng.choice(["<i>one", "<i>two", "<i>three"], 400) for name in predictors})
    cases["id"] = [f"<i>{row}" for row in range(400)]
    cases["<i>"] = rng.choice(classes, 400)
    cases.to_csv("past.csv", index=False)
    meanings = "".join(f"\n'{label}' = 'arrested for a crime of some kind within two years'" for label in classes)
    settings = f"data='past.csv'\nid='id'\noutcome='<i>'\nclasses={classes}\npredictors={predictors}"
    Path("s.toml").write_text(f"{settings}\nmodel='{request.param}'\nagency='<i>'\n[meanings]{meanings}")
    run_cli("fit", "s.toml", "--model", "m", "--trees", 20)
    run_cli("explain", "m", "past.csv", "--id", "<i>0", "--out", "n.html")
    return Path("n.html").resolve()


def test_notice_escapes_user_text(longest_notice_path):
    page = longest_notice_path.read_text()
    assert "<i>" not in page
    assert "Case <i>0." in extract_text(page)


@pytest.mark.parametrize("paper_size", ["Letter", "A4"])
def test_longest_notice_prints_on_one_page(longest_notice_path, browser, paper_size):
    page = browser.new_page()
    page.goto(longest_notice_path.as_uri())
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper_size))) == 1
