"""A study's decision rule with its calibrated thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.study import DecisionRule
from risksets.estimators.conformal.calibration import Alpha, compute_capacity_threshold
from risksets.estimators.conformal.sets import assign_classes
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.thresholds import compute_study_thresholds


@dataclass(frozen=True)
class CalibratedRule:
    name: DecisionRule
    thresholds: NDArray[np.float64]
    #: A case is within capacity if its most serious score is above this. None if the study has no capacity.
    capacity_threshold: float | None

    @classmethod
    def calibrate(cls, calibration: ScoredSamples, alpha: Alpha, cohort: Cohort) -> Self:
        capacity = cohort.study.capacity
        capacity_threshold = (
            min(compute_capacity_threshold(calibration.scores[:, 0], capacity), 1.0) if capacity else None
        )
        return cls(cohort.study.decision_rule, compute_study_thresholds(calibration, alpha, cohort), capacity_threshold)

    def assign_classes(self, scores: NDArray[np.float64]) -> NDArray[np.intp]:
        return assign_classes(scores, self.thresholds, self.name, self.capacity_threshold)

    def list_published_assignments(self, scores: NDArray[np.float64]) -> list[NDArray[np.intp]]:
        """The classes under this rule, and under the capacity rule if there is one: a model keeps outcomes for both."""
        names = [self.name]
        if self.capacity_threshold is not None and self.name != "capacity":
            names.append("capacity")
        return [assign_classes(scores, self.thresholds, name, self.capacity_threshold) for name in names]
