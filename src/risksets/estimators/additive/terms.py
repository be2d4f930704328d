"""A fitted additive model as lookup tables, used for scoring by both the estimator and a saved model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Term(NamedTuple):
    """One predictor's contribution to each class's log-odds. Its mean over the training cases is zero."""

    #: Ascending values of a numeric predictor, or the level codes of a categorical one.
    points: NDArray[np.float64]
    #: (points + 1, classes). The last row is for a missing value.
    effects: NDArray[np.float64]

    def compute_effects(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return effects of shape (cases, classes): linear between `points`, and constant outside their range."""
        point_effects = self.effects[:-1]
        missing_effect = self.effects[-1]
        effects = np.column_stack([np.interp(values, self.points, column) for column in point_effects.T])
        return np.where(np.isnan(values)[:, None], missing_effect, effects)


def compute_probabilities(intercept: NDArray, terms: Sequence[Term], cases: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return probabilities of shape (cases, classes) for the encoded `cases`."""
    log_odds = intercept + sum(term.compute_effects(values) for term, values in zip(terms, cases.T, strict=True))
    odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    # The last digits of exp vary by platform, and must not determine whether a score reaches its threshold.
    return (odds / odds.sum(axis=1, keepdims=True)).round(12)
