"""Every claim of both sources: their verdicts, counts and page."""

from typing import get_args

import pandas as pd

from risksets.claims import paper_arithmetic_rules, paper_cohort_rules, post_rules
from risksets.claims.ledger import Weight, collect_findings
from risksets.claims.results import COHORT_TITLES, Results
from risksets.claims.verdicts import Verdict, combine_verdicts
from risksets.data.messages import format_count, format_list
from risksets.reporting.columns import quote_heading
from risksets.reporting.pages import render_template

# Both of the paper's modules add their rules to the same claims.
CLAIMS = paper_arithmetic_rules.CLAIMS | paper_cohort_rules.CLAIMS | post_rules.CLAIMS
#: Each verdict as a singular and a plural predicate.
_PREDICATES = {
    Verdict.REPRODUCED: ("is reproduced", "are reproduced"),
    Verdict.HOLDS: ("holds", "hold"),
    Verdict.NOT_ROBUST: ("is reproduced but not robust", "are reproduced but not robust"),
    Verdict.MIXED: ("is mixed", "are mixed"),
    Verdict.FAILS: ("does not hold", "do not hold"),
    Verdict.INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    Verdict.NOT_CHECKABLE: ("cannot be checked", "cannot be checked"),
}


def decide_claim(claim_id: str, results: Results, excluded_cohort: str = "") -> Verdict:
    """The ledger's verdict on a claim, optionally without its finding on `excluded_cohort`."""
    findings = collect_findings([CLAIMS[claim_id]], results)
    return combine_verdicts(*map(Verdict, findings.loc[findings["cohort_name"] != excluded_cohort, "verdict"]))


def count_verdicts(ledger: pd.DataFrame) -> pd.DataFrame:
    """The number of claims with each verdict, by source and weight."""
    counts = pd.crosstab([ledger["source"], ledger["weight"]], ledger["verdict"])
    counts = counts.reindex(get_args(Weight.__value__), level="weight").reindex(columns=list(Verdict), fill_value=0)
    return counts.reset_index().rename(columns=str.capitalize).rename(columns=quote_heading)


def format_verdict_counts(ledger: pd.DataFrame) -> str:
    """As in "3 hold and 1 is mixed"."""
    counts = ledger["verdict"].value_counts()
    return format_list(format_count(counts[verdict], *_PREDICATES[verdict]) for verdict in Verdict if verdict in counts)


def render_cards(ledger: pd.DataFrame, findings: pd.DataFrame) -> str:
    """Each claim as HTML, with an anchor, its findings on each cohort, and links to their evidence."""
    by_claim = {claim_id: rows.to_dict("records") for claim_id, rows in findings.groupby("claim_id")}
    return render_template("claims.html", claims=ledger.to_dict("records"), findings=by_claim, titles=COHORT_TITLES)
