"""The rules that one cohort's notebook shares with the ledger or the article.

This module imports no experiment, so that a change to one experiment does not make the other notebooks stale.
"""

from collections.abc import Iterable

import pandas as pd

from risksets.claims.verdicts import Verdict, decide_sign, decide_verdict, to_verdict
from risksets.evaluation.significance import Sign, get_sign


def decide_guarantee(table: pd.DataFrame) -> Verdict:
    """The verdict on B65, or on its part of B68. `table` has a row for each class or classifier."""
    return to_verdict(not table["is_undercovered"].any())


def decide_gain(gain: pd.Series) -> Verdict:
    """The verdict on B58, from the most serious class's "gain_over_top_class"."""
    return decide_sign(gain, Sign.ABOVE)


def decide_equal_coverage(gaps: pd.DataFrame) -> Verdict:
    """FAILS if `GapTests` rejects some comparison. Otherwise INCONCLUSIVE, since no test can show equality."""
    return decide_verdict(holds=False, fails=gaps["is_significant"].any())


def decide_stability(singleton_losses: pd.Series, top_class_changes: pd.Series) -> Verdict:
    """HOLDS if another training sample overturns fewer singletons than top classes, by their intervals."""
    return decide_verdict(
        holds=singleton_losses["upper"] < top_class_changes["lower"],
        fails=singleton_losses["lower"] > top_class_changes["upper"],
    )


def decide_hidden_loss(realistic: pd.Series, exact_copy: pd.Series) -> Verdict:
    """Whether a split by case lowers new people's coverage. MIXED if that is clear only for exact copies."""
    if get_sign(realistic) == Sign.BELOW:
        return Verdict.HOLDS
    return Verdict.MIXED if get_sign(exact_copy) == Sign.BELOW else Verdict.INCONCLUSIVE


def decide_mitigations(goals_met: Iterable[bool]) -> Verdict:
    """HOLDS if the additive model meets every goal. Otherwise MIXED, since `cover` and `capacity` hold by proof."""
    return Verdict.HOLDS if all(goals_met) else Verdict.MIXED


def decide_twin_difference(difference: pd.Series) -> Verdict:
    """HOLDS if the interval for cases that differ only in race excludes zero. Otherwise INCONCLUSIVE."""
    return decide_verdict(holds=get_sign(difference) != Sign.UNCLEAR, fails=False)
