"""Verdicts, and the functions that decide and combine them."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np

from risksets.evaluation.significance import Sign, get_sign


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    HOLDS = "holds"
    NOT_ROBUST = "reproduced, but not robust"
    MIXED = "mixed"
    FAILS = "does not hold"
    INCONCLUSIVE = "inconclusive"
    NOT_CHECKABLE = "not checkable"


_ANSWERS = {Verdict.HOLDS: "Yes", Verdict.REPRODUCED: "Yes", Verdict.FAILS: "No", Verdict.MIXED: "In part"}


def to_verdict(condition: bool | np.bool_) -> Verdict:
    return Verdict.HOLDS if condition else Verdict.FAILS


def to_reproduction_verdict(condition: bool | np.bool_) -> Verdict:
    return Verdict.REPRODUCED if condition else Verdict.FAILS


def decide_verdict(*, holds: bool | np.bool_, fails: bool | np.bool_) -> Verdict:
    """HOLDS, else FAILS, else INCONCLUSIVE."""
    if holds:
        return Verdict.HOLDS
    return Verdict.FAILS if fails else Verdict.INCONCLUSIVE


def decide_sign(row: Mapping[str, Any], expected: Sign) -> Verdict:
    """The verdict on "this interval lies on the `expected` side of zero"."""
    sign = get_sign(row)
    return decide_verdict(holds=sign == expected, fails=sign != Sign.UNCLEAR)


def decide_above(row: Mapping[str, Any], bound: float) -> Verdict:
    """The verdict on "this interval lies above `bound`". An end that rounds to `bound` decides nothing."""
    return decide_verdict(holds=row["lower"] > bound, fails=row["upper"] < bound)


def decide_below(row: Mapping[str, Any], bound: float) -> Verdict:
    return decide_verdict(holds=row["upper"] < bound, fails=row["lower"] > bound)


def require_all(*verdicts: Verdict) -> Verdict:
    """The verdict on a conjunction."""
    return decide_verdict(holds=set(verdicts) == {Verdict.HOLDS}, fails=Verdict.FAILS in verdicts)


def combine_verdicts(*verdicts: Verdict) -> Verdict:
    """One verdict from several cohorts, or from several readings of a claim.

    It is MIXED if they contradict each other. Otherwise at least half of them must be decisive.
    """
    if len(set(verdicts)) == 1:
        return verdicts[0]
    decisive = [
        Verdict.HOLDS if verdict == Verdict.REPRODUCED else verdict
        for verdict in verdicts
        if verdict != Verdict.INCONCLUSIVE
    ]
    if len(set(decisive)) > 1 or Verdict.MIXED in decisive:
        return Verdict.MIXED
    return decisive[0] if 2 * len(decisive) >= len(verdicts) else Verdict.INCONCLUSIVE


def format_answer(verdict: Verdict) -> str:
    """The answer to the yes/no question whose "yes" the claim asserts."""
    return _ANSWERS.get(verdict, "We cannot tell")
