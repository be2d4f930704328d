"""The ledger of claims, its rules, and the findings across cohorts."""
