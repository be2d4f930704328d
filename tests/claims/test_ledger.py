import os
import re
from pathlib import Path
from typing import get_args

import pytest

from risksets.claims.ledger import Evidence, Weight, build_ledger, collect_findings
from risksets.claims.results import Results
from risksets.claims.summary import CLAIMS
from risksets.claims.verdicts import Verdict, combine_verdicts
from risksets.paths import CHECKOUT

COMMITTED = Results.from_directory("")


def test_committed_ledger_is_complete_and_follows_from_the_committed_tables():
    stored = COMMITTED.read_table("claims").fillna("")
    findings = collect_findings(CLAIMS.values(), COMMITTED)
    assert list(stored["claim_id"]) == [f"B{n}" for n in range(1, 82)] + [f"P{n}" for n in range(1, 32)]
    assert stored.to_dict() == build_ledger(CLAIMS.values(), findings).to_dict()
    assert set(stored["evidence"]) <= set(get_args(Evidence.__value__))
    assert set(stored["weight"]) <= set(get_args(Weight.__value__))
    assert all((CHECKOUT / path).is_file() for path in findings.loc[findings["rule_text"] != "", "exhibit_path"])


def test_every_claim_with_numeric_evidence_has_a_rule():
    for claim in CLAIMS.values():
        has_rule = {bool(check.rule_text) for check in claim.checks}
        assert has_rule == {claim.evidence not in ("reasoning", "none")}, claim.id


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["holds", "does not hold", "holds", "holds"], "mixed"),
        (["reproduced", "holds", "inconclusive"], "holds"),
        (["does not hold", "inconclusive"], "does not hold"),
        (["holds", "inconclusive", "inconclusive"], "inconclusive"),
        (["mixed", "inconclusive", "inconclusive"], "mixed"),
    ],
)
def test_verdicts_combine_by_agreement_and_majority(verdicts, expected):
    assert combine_verdicts(*map(Verdict, verdicts)) == expected


def test_readme_findings_equal_the_overview():
    readme = " ".join((CHECKOUT / "README.md").read_text(encoding="utf-8").split())
    readme_findings = re.findall(r"- \*\*([^*]+\?)\*\* (.*?) \[Evidence\]\(notebooks/(\w+)\.ipynb#(\w+)\)", readme)
    assert len(readme_findings) >= 3
    assert set(readme_findings) <= set(COMMITTED.read_table("overview/findings").itertuples(index=False, name=None))


@pytest.mark.parametrize(("prefix", "title"), [("B", "Criminal Justice Risk Assessments"), ("P", "Fair Sentencing")])
def test_every_quote_is_in_its_source(prefix, title):
    """The sources are not ours to copy. The test reads them from a directory `sources` beside the public data."""
    paths = Path(os.environ.get("RISKSETS_DATA", "data")).parent.glob("sources/*.txt")
    texts = (" ".join(path.read_text(encoding="utf-8").split()) for path in paths)
    text = next((text for text in texts if text.startswith(title)), "") or pytest.skip("The source is not available.")
    quotes = [claim.quote for claim in CLAIMS.values() if claim.id.startswith(prefix)]
    assert [quote for quote in quotes if quote not in text or not 2 < len(quote.split()) < 16] == []
