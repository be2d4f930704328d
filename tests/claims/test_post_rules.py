"""Each rule runs on synthetic tables that satisfy it, then on tables with one change that must alter its verdict."""

import pandas as pd
import pytest

from risksets.claims.ledger import collect_findings
from risksets.claims.post_rules import CLAIMS, decide_reproduction
from risksets.claims.results import Results
from risksets.claims.verdicts import Verdict
from risksets.data.published import POST
from risksets.evaluation.significance import add_signs
from risksets.reporting.columns import quote_heading
from risksets.reporting.tables import format_csv

SIGNED_TABLES = {"raw_differences", "importance_leads", "one_change", "horizon_gaps"}


def make_estimates(index_key, values, estimate_key="estimate"):
    rows = [(name, 100, value, value - 0.01, value + 0.01) for name, value in values.items()]
    return pd.DataFrame(rows, columns=[index_key, "subject_count", estimate_key, "lower", "upper"])


def make_passing_tables():
    """Tables under which every computed claim holds or is reproduced."""
    searches = [
        (search, column, end, 2.0, 2.0 if search.endswith("Caucasian") else -3.0)
        for search, columns in POST["searches"].items()
        for column, (_, end) in columns.items()
    ]
    rates = [
        ("ProPublica's file", error, *rate) for error, by_race in POST["propublica"].items() for rate in by_race.items()
    ]
    correlations = {"Priors": 0.9, "Age": -0.9, "Race: Caucasian": -0.9, "Race: Hispanic": -0.4, "Race: Other": -0.4}
    profile = POST["example"] | {"COMPAS score": 9, "Forest A": 5, "Forest B": 6}
    errors = {"Always the mean": 2.5, "Hand-written forest": 1.65, "Library trees, all columns": 1.6}
    return {
        "error_rates": pd.DataFrame(rates, columns=["rows", "error_kind", "race", "rate"]),
        "hand_written_forest": pd.DataFrame(errors.items(), columns=["model", "mean_absolute_error"]),
        "printed_search": pd.DataFrame(
            [("A", 10, 0, 9, 9)],
            columns=["forest", "subject_count", "unmoved_count", "reached_count", "reached_possible_count"],
        ),
        "printed_locks": pd.DataFrame(
            [("Age", 25, 0, 25)],
            columns=["locked_input", "subject_count", "locked_moved_count", "unlocked_moved_count"],
        ),
        "raw_differences": make_estimates(
            "quantity",
            {
                "Score: African-American minus Caucasian": 1,
                "Score: Native American minus Caucasian": 1,
                "Priors: African-American minus Caucasian": 1,
                "African-American share of those aged 18-25": 0.6,
            },
        ),
        "importance": pd.DataFrame(POST["importance"].items(), columns=["encoded_column", "replicated"]),
        "importance_leads": make_estimates(
            "lead", dict.fromkeys(["Age over Priors", "Race over Juvenile felonies", "Race over Charge degree"], 1)
        ),
        "example_profiles": pd.DataFrame(profile.items(), columns=["input", quote_heading("Person 1")]),
        "published_searches": pd.DataFrame(
            searches, columns=["search", "encoded_column", "end", "decoded_start", "decoded_end"]
        ),
        "examples_redone": pd.DataFrame(
            [("Person 2, African-American", -1), ("Person 2, Caucasian", 0)], columns=["search", "priors_change"]
        ),
        "one_change": make_estimates(
            "change",
            {
                "African-American to Caucasian": -1,
                "Ten years older, African-American": 0,
                "Ten years older, Caucasian": -1,
                "Juvenile record erased, if it has a felony": -0.1,
            },
        ),
        "shap_summary": pd.DataFrame(correlations.items(), columns=["encoded_column", "rank_correlation"]),
        "age_by_race": pd.DataFrame(
            [("African-American", 9, 8, 2, 1)],
            columns=["race", *map(quote_heading, ["18-25", "26-35", "36-45", "46+"])],
        ),
        "gap_decomposition": make_estimates("part", {"Raw gap": 2, "Not accounted for by age and priors": 0.1}),
        "horizon_gaps": make_estimates("days", {180: 0, 730: 0}, "age_gap"),
    }


def compute_verdicts(tables, directory):
    """Save `tables` as the notebooks do, and return each claim's verdict on the files."""
    (directory / "compas").mkdir()
    for stem, table in tables.items():
        text = format_csv(add_signs(table) if stem in SIGNED_TABLES else table, digits=6)
        (directory / "compas" / f"{stem}.csv").write_text(text, encoding="utf-8")
    return collect_findings(CLAIMS.values(), Results(directory)).set_index("claim_id")["verdict"]


# The claim id, the table's stem, the first cell of the rows to change, the new values, and the expected verdict.
CHANGES = [
    ("P2", "error_rates", "ProPublica's file", {"rate": 0.4485}, Verdict.FAILS),
    ("P5", "hand_written_forest", "Library trees, all columns", {"mean_absolute_error": 2.6}, Verdict.FAILS),
    ("P10", "printed_locks", "Age", {"locked_moved_count": 1}, Verdict.FAILS),
    ("P10", "printed_locks", "Age", {"unlocked_moved_count": 0}, Verdict.INCONCLUSIVE),
    ("P9", "printed_search", "A", {"reached_possible_count": 5}, Verdict.FAILS),
    ("P13", "raw_differences", "Score: Native American minus Caucasian", {"lower": -0.1}, Verdict.INCONCLUSIVE),
    ("P14", "importance", "Sex: Male", {"replicated": 0.003295}, Verdict.FAILS),
    ("P14", "importance_leads", "Age over Priors", {"lower": -2, "upper": -1}, Verdict.NOT_ROBUST),
    ("P15", "importance_leads", "Race over Juvenile felonies", {"lower": -1}, Verdict.NOT_ROBUST),
    ("P13", "raw_differences", "Score: Native American minus Caucasian", {"lower": -2, "upper": -1}, Verdict.FAILS),
    ("P15", "importance", "Juvenile felonies", {"replicated": 0.06}, Verdict.FAILS),
    ("P19", "one_change", "African-American to Caucasian", {"lower": 0.1, "upper": 0.2}, Verdict.FAILS),
    ("P26", "raw_differences", "Priors: African-American minus Caucasian", {"lower": -2, "upper": -1}, Verdict.FAILS),
    ("P16", "example_profiles", "Age", {quote_heading("Person 1"): 25}, Verdict.FAILS),
    ("P17", "published_searches", "Person 1, age locked", {"end": -3.174}, Verdict.FAILS),
    ("P18", "importance_leads", "Race over Charge degree", {"lower": -2, "upper": -1}, Verdict.FAILS),
    ("P19", "one_change", "African-American to Caucasian", {"upper": 0.1}, Verdict.INCONCLUSIVE),
    ("P20", "published_searches", "Person 2, Caucasian", {"decoded_end": 1.0}, Verdict.MIXED),
    ("P20", "examples_redone", "Person 2, Caucasian", {"priors_change": -1}, Verdict.MIXED),
    ("P21", "one_change", "Ten years older, African-American", {"lower": -1, "upper": -0.3}, Verdict.FAILS),
    ("P21", "one_change", "Ten years older, Caucasian", {"upper": 0.1}, Verdict.INCONCLUSIVE),
    ("P22", "shap_summary", "Age", {"rank_correlation": -0.4}, Verdict.FAILS),
    ("P23", "shap_summary", "Race: Caucasian", {"rank_correlation": 0.9}, Verdict.FAILS),
    ("P24", "one_change", "Juvenile record erased, if it has a felony", {"lower": -1, "upper": -0.6}, Verdict.FAILS),
    ("P25", "age_by_race", "African-American", {quote_heading("46+"): 20}, Verdict.FAILS),
    ("P26", "raw_differences", "Priors: African-American minus Caucasian", {"lower": -1}, Verdict.INCONCLUSIVE),
    (
        "P27",
        "raw_differences",
        "African-American share of those aged 18-25",
        {"lower": 0.4, "upper": 0.45},
        Verdict.FAILS,
    ),
    ("P28", "gap_decomposition", "Not accounted for by age and priors", {"lower": 1.1, "upper": 1.3}, Verdict.FAILS),
    ("P30", "horizon_gaps", 730, {"lower": 0.1, "upper": 0.2}, Verdict.INCONCLUSIVE),
    ("P30", "horizon_gaps", (180, 730), {"lower": 0.1, "upper": 0.2}, Verdict.FAILS),
    # Bounds that are saved as zero are decided by the stored sign.
    ("P18", "importance_leads", "Race over Charge degree", {"lower": -1, "upper": -1e-9}, Verdict.FAILS),
    ("P19", "one_change", "African-American to Caucasian", {"lower": 1e-9, "upper": 1}, Verdict.FAILS),
    ("P30", "horizon_gaps", (180, 730), {"lower": 1e-9, "upper": 0.2}, Verdict.FAILS),
]


def test_all_claims_exist_and_each_computed_claim_can_pass_and_fail(tmp_path):
    computed_ids = [claim.id for claim in CLAIMS.values() if claim.evidence not in ("reasoning", "none")]
    assert set(CLAIMS) == {f"P{number}" for number in range(1, 32)}
    assert set(compute_verdicts(make_passing_tables(), tmp_path)[computed_ids]) == {Verdict.HOLDS, Verdict.REPRODUCED}
    assert {change[0] for change in CHANGES if change[-1] in (Verdict.FAILS, Verdict.MIXED)} == set(computed_ids)


@pytest.mark.parametrize(("claim_id", "stem", "row_names", "values", "expected"), CHANGES)
def test_changed_table_changes_verdict(tmp_path, claim_id, stem, row_names, values, expected):
    tables = make_passing_tables()
    table = tables[stem]
    row_mask = table.iloc[:, 0].isin(row_names if isinstance(row_names, tuple) else [row_names])
    table.loc[row_mask, list(values)] = list(values.values())
    assert compute_verdicts(tables, tmp_path)[claim_id] == expected


@pytest.mark.parametrize(
    ("agreement_counts", "expected"), [([2, 3], Verdict.REPRODUCED), ([2, 0], Verdict.MIXED), ([0, 0], Verdict.FAILS)]
)
def test_reproduction_verdict_depends_on_total_agreement(agreement_counts, expected):
    assert decide_reproduction(pd.DataFrame({"value_count": [2, 3], "agreement_count": agreement_counts})) == expected
