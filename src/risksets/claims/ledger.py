"""Claims, their rules, and the ledger of their verdicts."""

import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from inspect import getdoc
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from risksets.claims.results import COHORT_TITLES, THE_PAPER, Results, get_directory_name
from risksets.claims.verdicts import Verdict, combine_verdicts

type Evidence = Literal["arithmetic", "same data", "other real data", "simulation", "reasoning", "none"]
type Weight = Literal["central", "supporting", "minor"]


class Finding(NamedTuple):
    published_text: str
    replicated_text: str
    verdict: Verdict


type Rule = Callable[[Results], Finding]


class Check(NamedTuple):
    """One rule on one cohort, whose table `exhibit` holds the evidence. "stem#anchor" selects one view of it."""

    cohort: str
    exhibit: str
    rule_text: str
    decide: Rule

    @property
    def table_file(self) -> str:
        return self.exhibit and f"tables/{get_directory_name(self.cohort)}/{self.exhibit.partition('#')[0]}.csv"


@dataclass(frozen=True)
class Claim:
    id: str
    section: str
    claim: str
    #: A few of the source's own words.
    quote: str
    evidence: Evidence
    weight: Weight
    checks: list[Check] = field(default_factory=list)

    def register_check(self, cohorts: Sequence[str], exhibit: str) -> Callable[[Rule], Rule]:
        """Apply the decorated rule to each of `cohorts`. Its docstring is published as the rule's text."""

        def add_checks(decide: Rule) -> Rule:
            rule_text = " ".join((getdoc(decide) or "").split())
            self.checks.extend(Check(cohort, exhibit, rule_text, decide) for cohort in cohorts)
            self.checks.sort(key=lambda check: check.cohort != THE_PAPER)  # The order must not depend on imports.
            return decide

        return add_checks


def read_claims(path: Path) -> dict[str, Claim]:
    """One source's claims by id. A claim that no number decides has its verdict and reason in the file."""
    return {
        claim_id: _build_stated_claim(claim_id, **fields) if "verdict" in fields else Claim(claim_id, **fields)
        for claim_id, fields in tomllib.loads(path.read_text(encoding="utf-8")).items()
    }


def _build_stated_claim(
    claim_id: str, section: str, claim: str, quote: str, weight: Weight, verdict: str, reason: str, published: str = ""
) -> Claim:
    finding = Finding(published, reason, Verdict(verdict))
    evidence: Evidence = "none" if finding.verdict == Verdict.NOT_CHECKABLE else "reasoning"
    return Claim(claim_id, section, claim, quote, evidence, weight, [Check("", "", "", lambda _: finding)])


def collect_findings(claims: Iterable[Claim], results: Results) -> pd.DataFrame:
    """A row for each claim on each of its cohorts, with the rule that was applied."""
    return pd.DataFrame(
        {"claim_id": claim.id, "cohort_name": check.cohort}
        | check.decide(results.select_cohort(check.cohort))._asdict()
        | {
            "exhibit_path": check.table_file,
            "exhibit": check.exhibit.rpartition("#")[2],
            "rule_text": check.rule_text,
        }
        for claim in claims
        for check in claim.checks
    )


def build_ledger(claims: Iterable[Claim], findings: pd.DataFrame) -> pd.DataFrame:
    """A row for each claim, from the result of `collect_findings`. The exhibit is the first cohort's."""
    return pd.DataFrame(_build_row(claim, findings[findings["claim_id"] == claim.id]) for claim in claims)


def _build_row(claim: Claim, findings: pd.DataFrame) -> dict[str, str]:
    by_cohort = [
        f"{COHORT_TITLES.get(row.cohort_name)} ({row.verdict}): {row.replicated_text}." for row in findings.itertuples()
    ]
    return {
        "claim_id": claim.id,
        "source": "paper" if claim.id.startswith("B") else "post",
        "section": claim.section,
        "claim": claim.claim,
        "published_text": next(filter(None, findings["published_text"]), ""),
        "replicated_text": " ".join(by_cohort if len(findings) > 1 else findings["replicated_text"]),
        "evidence": claim.evidence,
        "verdict": combine_verdicts(*findings["verdict"]),
        "exhibit_path": next(iter(findings["exhibit_path"])),
        "weight": claim.weight,
        "cohort_names": " ".join(findings["cohort_name"]),
        "quote": claim.quote,
    }
