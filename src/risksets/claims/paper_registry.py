"""The paper's claims. `paper_arithmetic_rules` and `paper_cohort_rules` attach their rules."""

from risksets.claims.ledger import read_claims
from risksets.paths import PACKAGE

CLAIMS = read_claims(PACKAGE / "claims" / "paper.toml")
