"""Detects a fitted model that is too accurate to be true, as when several predictors together reveal the outcome."""

from typing import NamedTuple

import numpy as np

from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.messages import format_setting
from risksets.data.validation.leakage import MIN_AGREEMENT
from risksets.evaluation.ranking import estimate_auc
from risksets.evaluation.scored_samples import ScoredSamples

#: Published tools for re-arrest reach about 0.65 to 0.80. An AUC is implausible if its whole interval exceeds this.
MAX_PLAUSIBLE_AUC = 0.9
#: Precision is tested among this proportion of the cases, with the highest scores.
TOP_PROPORTION = 0.1
#: Near-perfect precision is unremarkable for an outcome that is commoner than this.
MAX_BASE_RATE = 0.7


class Implausibility(NamedTuple):
    #: The outcome is being in one of this many most serious classes.
    class_count: int
    auc: float
    top_precision: float


def find_implausibility(holdout: ScoredSamples, cohort: Cohort) -> Implausibility | None:
    """Test the most serious class, and any class but the least serious. `confirmed` can list the outcome to skip it."""
    if cohort.study.outcome in cohort.study.confirmed:
        return None
    top_count = max(int(TOP_PROPORTION * len(holdout)), MIN_GROUP_SIZE)
    for class_count in sorted({1, len(cohort.classes) - 1}):
        scores, is_positive = holdout.scores[:, :class_count].sum(axis=1), holdout.labels < class_count
        auc = estimate_auc(scores, is_positive, cohort.design_effect)
        if np.isnan(auc["auc"]) or len(holdout) < 2 * top_count:
            continue
        precision = is_positive[scores >= np.sort(scores)[-top_count]].mean()
        is_too_precise = precision >= MIN_AGREEMENT and is_positive.mean() < MAX_BASE_RATE
        if is_too_precise or auc["lower"] >= MAX_PLAUSIBLE_AUC:
            return Implausibility(class_count, auc["auc"], precision)
    return None


def describe_implausibility(finding: Implausibility, cohort: Cohort) -> str:
    outcome = cohort.classes[0] if finding.class_count == 1 else f"anything but {cohort.classes[-1]}"
    return (
        f"The model is too accurate to be plausible: for {outcome} its AUC is {finding.auc:.2f}, and "
        f"{finding.top_precision:.0%} of its highest scores are right. Some predictors may together give the outcome "
        "away, as when one counts events after the day of the forecast."
    )


def format_remedy(cohort: Cohort) -> str:
    return (
        "Check when each predictor was recorded, and remove any that was not known on the day. If all were, add "
        f"{format_setting('confirmed', [cohort.study.outcome])}."
    )
