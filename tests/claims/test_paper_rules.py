"""Each rule is given results on which it must pass, and results on which it must fail."""

from copy import deepcopy
from functools import reduce

import pandas as pd
import pytest

from risksets.claims.results import THE_PAPER, Results
from risksets.claims.summary import CLAIMS
from risksets.data.published import PAPER

PASSES, FAILS = {"holds", "reproduced"}, "does not hold"
CHECKS = {
    (claim.id, check.cohort == THE_PAPER): check
    for claim in CLAIMS.values()
    for check in claim.checks
    if claim.id.startswith("B") and check.rule_text
}
ALL, WHITE, NONWHITE = "groups.All", "groups.White", "groups.Nonwhite"
OTHER_TABLE1 = {"table1.counts.0": [2000, 2000, 500]}
#: Slips that would make Tables 2 to 7 consistent.
CONSISTENT = {f"{ALL}.share.6": 0.02, f"{NONWHITE}.share.6": 0.03, f"{ALL}.accuracy.2": 0.89}

# A claim, the changes to the paper's numbers under which it passes, and those under which it fails.
ON_THE_PAPER = [
    ("B5", {}, {"text.drug_test.0": 0.6}),
    ("B7", {"data.more_than": 60_000}, {}),
    ("B8", {}, {"data.unlabelled": 3999}),
    ("B9", {}, {"data.rows": 67_881}),
    ("B10", {}, {"data.unlabelled": 6000}),
    ("B17", {}, {"class_shares.0": 0.1}),
    ("B23", {}, OTHER_TABLE1),
    ("B24", {}, {"table1.class_error.1": 0.3}),
    ("B25", {}, {"table1.prediction_error.2": 0.15}),
    ("B26", {}, {"table1.supervision_share.0": 0.18}),
    ("B27", OTHER_TABLE1, {}),
    ("B39", CONSISTENT, {f"{ALL}.share.0": 0.1}),
    ("B40", {}, {f"{WHITE}.share.0": 0.15}),
    ("B41", CONSISTENT, {f"{NONWHITE}.n": 3228}),
    ("B42", {"capacity": 0.2}, {"capacity": 0.1}),
    ("B43", {}, {f"{WHITE}.share.0": 0.09}),
    ("B45", {}, {f"{WHITE}.share.0": 0.13}),
    ("B46", {}, {f"{WHITE}.share.2": 0.35}),
    ("B47", {}, {f"{ALL}.share.3": 0.14}),
    ("B49", {f"{ALL}.share.2": 0.44, f"{NONWHITE}.share.2": 0.45}, {f"{NONWHITE}.share.6": 0.02}),
    ("B50", {}, {f"{ALL}.share.2": 0.3}),
    ("B52", {}, {"alpha": 0.2}),
    ("B53", CONSISTENT, {f"{ALL}.overall": 0.8}),
    ("B54", {}, {f"{WHITE}.overall": 0.75}),
    ("B55", CONSISTENT, {}),
    ("B56", {}, {f"{NONWHITE}.overall": 0.74}),
    ("B57", {}, {f"{group}.accuracy": [0.9, 0.9, 0.9, 0.8, 0.8, 0.8, 0] for group in (ALL, WHITE)}),
    ("B58", {}, {f"{ALL}.accuracy.0": 0.37}),
    ("B60", {}, {f"{ALL}.share.0": 0.18}),
    ("B61", {f"{ALL}.accuracy.5": 0.85}, {f"{ALL}.accuracy.1": 0.55}),
    ("B62", {}, {f"{ALL}.accuracy.4": 0.6}),
    ("B63", {}, {f"{ALL}.accuracy.2": 0.85}),
    ("B66", {f"{WHITE}.overall": 0.77}, {f"{WHITE}.accuracy.0": 0.7}),
    ("B67", {}, {f"{NONWHITE}.accuracy.0": 0.3}),
    ("B71", {}, {f"{ALL}.share.1": 0.4}),
    ("B73", {f"{ALL}.share.3": 0.01}, {"alpha": 0.4, f"{ALL}.share.0": 0.18, f"{ALL}.accuracy.0": 0.3}),
    ("B78", {}, {"appendix.quantile_example.rank": 45}),
]


def modify_paper(changes):
    paper = deepcopy(PAPER)
    for path, value in changes.items():
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        reduce(lambda part, step: part[step], steps, paper)[last] = value
    return paper


@pytest.mark.parametrize(("claim_id", "passing", "failing"), ON_THE_PAPER, ids=[case[0] for case in ON_THE_PAPER])
def test_rule_on_published_values(tmp_path, claim_id, passing, failing):
    decide = CHECKS[claim_id, True].decide
    assert decide(Results(tmp_path, modify_paper(passing))).verdict in PASSES
    assert decide(Results(tmp_path, modify_paper(failing))).verdict == FAILS


CLASSES = ["High", "Moderate", "Low"]


def make_interval(value):
    return {"95% low": value - 0.01, "95% high": value + 0.01}


def make_many_splits(*results):
    """Each result is a measure and its value, then its class and grouping if it has them."""
    rows = [*(("Coverage", 0.75, label) for label in CLASSES), *results]
    return {
        "many_splits": [
            {"Measure": measure, "Class": "", "Grouping": "", "Group": "", "Splits": 20, "Estimate": value}
            | dict(zip(["Class", "Grouping"], selectors, strict=False))
            | make_interval(value)
            for measure, value, *selectors in rows
        ]
    }


def make_auc_change(change, value):
    row = {"Change": change, "Classifier": "Stratified forest", "Change in AUC": value}
    return {"predictor_changes": [row | {"95% low": value - 0.001, "95% high": value + 0.001}]}


def make_draws(errors=(0.5, 0.5, 0.5), score=0.3):
    rows = [
        {"Draw": draw, "Class": label, "Class error": error, "Mean score": score}
        for draw in ("Balanced", "Tuned")
        for label, error in zip(CLASSES, errors, strict=True)
    ]
    return make_many_splits() | {"draws": rows, "classes": [{"Class": "High", "Share": 0.1} | make_interval(0.1)]}


def make_shifts(shifted, resplit):
    names = ["Within classes", "Within classes, split at random"]
    return {"shifts": {"Shift": names, "Target": 0.75, "Mean coverage": [shifted, resplit]}}


def make_importance(high, low=None):
    names = ["age", "violent_priors", "incarcerated", "first_arrest_age", "recency", "sex", "violent_charge", "priors"]
    return make_many_splits() | {
        "figure1_importance": {"Predictor": names, "High": high, "Moderate": high, "Low": low or high}
    }


def make_age_curve(*scores):
    return {"figure2_age": {"age": [18, 30, 50, 65], "High": scores}}


def make_priors_curve(*scores):
    return {"figure3_priors": {"priors": [0, 10, 20, 30], "High": scores}}


def make_recency_curve(*scores):
    return {"figure3_recency": {"recency": ["Under 0.5", "1 to 3", "Over 5"], "High": scores}}


def make_caseloads(least, most, prevalence=0.09):
    return make_many_splits(
        ("Load, least serious rule", least), ("Load, most serious rule", most), ("Share of cases", prevalence, "High")
    )


def make_base_rates(white, nonwhite):
    rates = {"White": white, "Nonwhite": nonwhite}
    rows = [
        {"Grouping": "race", "Class": "High", "Group": group, "Share": rate} | make_interval(rate)
        for group, rate in rates.items()
    ]
    return make_many_splits() | {"base_rates": rows}


def make_gain(value):
    names = ["Accuracy of the class alone", "Accuracy of the top class", "Gain over the top class"]
    return make_many_splits(
        *((name, size, "High") for name, size in zip(names, [0.2 + value, 0.2, value], strict=True))
    )


def make_coverage(falls_short):
    columns = {"Class": CLASSES, "Mean coverage": 0.75, "Falls short": ["no", falls_short, "no"]}
    return {"coverage_over_splits": columns}


def make_classifiers(falls_short, boosting_gain):
    shared = {"Choices": "As built", "Alpha": 0.25, "Measure": "Gain over the top class"}
    gains = {"Logistic regression": 0.05, "Gradient boosting": boosting_gain}
    rows = [shared | {"Classifier": name, "Estimate": size} | make_interval(size) for name, size in gains.items()]
    return {"specifications": rows, "classifiers": {"Lowest class coverage": 0.75, "Falls short": ["no", falls_short]}}


def make_gain_by_signal(*gains):
    return {"gain_by_signal": {"Signal": range(6), "Gain": gains}}


def make_appendix_rule(coverages):
    columns = {"Calibration cases": [20, 422], "Target": 0.75, "Appendix's rule": coverages, "Most it can cost": 0.01}
    return {"appendix_rule": columns}


def make_racial_gaps(value):
    return make_many_splits(
        ("Gap in coverage", value, "Any class", "race"), ("Gap in the set's accuracy", value, "Low", "race")
    )


def make_later_cases(first_result="", p_value=0.5):
    """The other seeds have the opposite result, which must not outvote the first."""
    results = {
        name: ["yes", "no", "no"] if name == first_result else ["no", "yes", "yes"]
        for name in ("Passes", "Falls short")
    }
    return {
        "out_of_time": {"Class": CLASSES, "Coverage": 0.75, "Shift p-value": [1, p_value, 1]},
        "out_of_time_by_seed": {"Seed": range(3)} | results,
    }


FALLING, RISING = [10, 9, 8, 7, 6, 1, 1.5, 0.5], [1, 2, 3, 4, 5, 8, 9, 10]
# A claim, then tables on which it passes, fails, and (if it can be) is inconclusive.
ON_TABLES = [
    ("B1", *(make_many_splits(("Accuracy, clear minus close", value)) for value in (0.05, -0.05, 0.005))),
    ("B2", *(make_many_splits(("Wide sets, close minus clear", value)) for value in (0.3, -0.3, 0))),
    ("B12", *(make_auc_change("Add withheld columns", value) for value in (0.01, -0.01, 0))),
    ("B13", *(make_auc_change("Cap long tails", value) for value in (-0.002, -0.02, -0.01))),
    ("B18", make_draws(), make_draws([0.4, 0.5, 0.6]), make_draws([0.5, 0.5, 0.56])),
    ("B22", make_shifts(0.55, 0.6), make_shifts(0.55, 0.75), make_shifts(0.73, 0.75)),
    ("B28", *(make_many_splits(("Close votes", value)) for value in (0.2, 0.03, 0.105))),
    ("B30", make_importance(FALLING), make_importance(RISING), make_importance([9, 9, *FALLING[2:]])),
    ("B31", make_importance(FALLING), make_importance(RISING), make_importance([*FALLING[:4], 0, 1, 1, 7])),
    ("B32", make_importance(FALLING), make_importance(RISING), make_importance([*FALLING[:5], 4, 1, 1])),
    ("B33", make_importance(FALLING, RISING), make_importance(FALLING)),
    (
        "B34",
        make_age_curve(0.4, 0.3, 0.2, 0.2),
        make_age_curve(0.4, 0.38, 0.35, 0.2),
        make_age_curve(0.4, 0.3, 0.25, 0.18),
    ),
    ("B36", make_recency_curve(0.3, 0.25, 0.2), make_recency_curve(0.2, 0.25, 0.3)),
    (
        "B37",
        make_priors_curve(0.2, 0.35, 0.4, 0.4),
        make_priors_curve(0.2, 0.9, 0.25, 0.25),
        make_priors_curve(0.2, 0.45, 0.38, 0.4),
    ),
    ("B42", make_caseloads(0.2, 0.4, 0.3), make_caseloads(0.1, 0.12, 0.03), make_caseloads(0.495, 0.505, 0.3)),
    ("B42", make_caseloads(0.05, 0.1), make_caseloads(0.2, 0.5), make_caseloads(0.145, 0.155)),
    ("B44", make_base_rates(0.05, 0.1), make_base_rates(0.1, 0.05), make_base_rates(0.05, 0.06)),
    ("B48", *(make_many_splits(("Sets of every class", value)) for value in (0.1, -0.02, 0.005))),
    ("B50", *(make_many_splits(("Sets of one class", value)) for value in (0.7, 0.3, 0.5))),
    ("B58", make_gain(0.05), make_gain(-0.05), make_gain(0.005)),
    ("B59", make_draws(), make_draws(score=0.05), make_draws(score=0.1)),
    ("B65", make_coverage("no"), make_coverage("yes")),
    ("B66", *map(make_racial_gaps, (-0.02, -0.1, 0.06))),
    ("B68", make_classifiers("no", 0.05), make_classifiers("yes", 0.05), make_classifiers("no", 0)),
    (
        "B69",
        make_gain_by_signal(6, 5, 4, 2, 3, 1),
        make_gain_by_signal(1, 2, 3, 4, 5, 6),
        make_gain_by_signal(6, 2, 9, 3, 8, 1),
    ),
    ("B75", make_appendix_rule(0.76), make_appendix_rule([0.71, 0.76])),
    ("B79", None, make_later_cases(p_value=0.01), make_later_cases()),
    ("B81", make_later_cases("Passes"), make_later_cases("Falls short"), make_later_cases()),
]


@pytest.mark.parametrize("case", ON_TABLES, ids=lambda case: case[0])
def test_rule_on_tables(tmp_path, case):
    claim_id, *all_tables = case
    for tables, verdicts in zip(all_tables, [PASSES, {FAILS}, {"inconclusive"}], strict=False):
        if tables is None:  # No test can show that the claim holds.
            continue
        for name, columns in tables.items():
            pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
        assert CHECKS[claim_id, claim_id == "B75"].decide(Results(tmp_path)).verdict in verdicts


def test_every_rule_is_tested():
    tested = {(claim_id, True) for claim_id, *_ in ON_THE_PAPER} | {
        (claim_id, claim_id == "B75") for claim_id, *_ in ON_TABLES
    }
    assert tested == set(CHECKS)
