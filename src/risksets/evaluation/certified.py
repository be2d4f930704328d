"""Thresholds above which a forecast of one class has a guaranteed precision: "learn then test"."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from risksets.evaluation.intervals import adjust_holm

#: The candidates are fixed before any case is seen, as the guarantee requires.
CANDIDATES = np.arange(100) / 100


def find_certified_threshold(
    scores: NDArray, class_mask: NDArray[np.bool_], precision: float, risk: float = 0.05
) -> float:
    """The lowest candidate threshold whose precision is shown to exceed `precision`, or +∞ if there is none.

    If the cases are independent samples from a population, the probability of returning a threshold with a lower
    precision in that population is at most `risk`. Each candidate gets an exact binomial test, Holm-adjusted.
    """
    selected_counts = len(scores) - np.sort(scores).searchsorted(CANDIDATES)
    correct_counts = class_mask.sum() - np.sort(scores[class_mask]).searchsorted(CANDIDATES)
    p_values = bdtrc(correct_counts - 1, selected_counts, precision)
    return float(CANDIDATES[adjust_holm(p_values) <= risk].min(initial=np.inf))
