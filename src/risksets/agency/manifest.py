"""The schema of `model.json`: a saved model without its arrays. Field names are the keys in docs/model-format.md."""

import datetime
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from risksets.data.readers.notation import NumberFormat
from risksets.data.scoring_rules import Domain
from risksets.data.study import Study
from risksets.estimators.additive.terms import Term
from risksets.estimators.encoding import Levels, is_categorical
from risksets.evaluation.drift import count_by_bin

type _Score = Annotated[float, Field(ge=0, le=1)]
#: The splits that a model is fitted on.
type FittedSplit = Literal["training", "calibration"]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Predictor(_StrictModel):
    #: Whether a missing value is scored. If so, the last bin of `calibration_counts` counts missing values.
    blank_scored: bool = False
    calibration_counts: list[NonNegativeInt]

    @property
    def bin_labels(self) -> list[str]:
        """The labels of the histogram bins that the drift check compares."""
        return self._format_value_bins() + (["blank"] if self.blank_scored else [])

    def count_by_bin(self, column: NDArray) -> NDArray:
        """Count the values of an encoded `column` in each bin."""
        counts = self._count_values(column[~np.isnan(column)])
        return np.append(counts, len(column) - counts.sum()) if self.blank_scored else counts

    def list_bin_values(self) -> NDArray[np.float64]:
        """An encoded value that is typical of each bin, and then that of a missing value."""
        raise NotImplementedError

    def _format_value_bins(self) -> list[str]:
        raise NotImplementedError

    def _count_values(self, values: NDArray) -> NDArray:
        raise NotImplementedError


class CategoricalPredictor(Predictor):
    #: In the order of their codes.
    levels: list[str]
    ordered: bool = False
    #: Whether the trees have an additional, last level for missing values.
    blank_level: bool = False

    @property
    def domain(self) -> Domain:
        return Domain(self.blank_scored, self.levels)

    def list_bin_values(self) -> NDArray[np.float64]:
        return np.append(np.arange(len(self.levels)), len(self.levels) if self.blank_level else np.nan)

    def _format_value_bins(self) -> list[str]:
        return [repr(level) for level in self.levels]

    def _count_values(self, values: NDArray) -> NDArray:
        return np.bincount(values.astype(np.intp), minlength=len(self.levels))[: len(self.levels)]


class NumericPredictor(Predictor):
    #: A valid value is within these limits, and is an integer if `whole` is true.
    lowest: float
    highest: float | None
    whole: bool
    notation: NumberFormat = NumberFormat()
    #: Training values in ascending order, from which a notice takes the values of typical cases.
    observed: list[float]
    edges: list[float]

    @property
    def domain(self) -> Domain:
        highest = np.inf if self.highest is None else self.highest
        return Domain(self.blank_scored, None, self.lowest, highest, self.whole)

    def list_bin_values(self) -> NDArray[np.float64]:
        """Each bin's median value. The last bin is open and often has a long tail, so it has its lower quartile."""
        bins = np.split(self.observed, np.searchsorted(self.observed, self.edges, side="right"))
        quantiles = [0.5] * len(self.edges) + [0.25]
        fallbacks = [*self.edges, max(self.observed, default=np.nan)]
        values = [
            np.quantile(values, quantile, method="higher") if len(values) else fallback
            for values, quantile, fallback in zip(bins, quantiles, fallbacks, strict=True)
        ]
        return np.append(values, np.nan)

    def describe_range(self) -> str:
        upper_text = "up" if self.highest is None else f"to {self.highest:.10g}"
        return f"{'whole numbers' if self.whole else 'numbers'} from {self.lowest:.10g} {upper_text}"

    def _format_value_bins(self) -> list[str]:
        lower_bounds = ["", *(f"over {edge:g}" for edge in self.edges)]
        upper_bounds = [*(f"up to {edge:g}" for edge in self.edges), ""]
        return [" and ".join(filter(None, bounds)) for bounds in zip(lower_bounds, upper_bounds, strict=True)]

    def _count_values(self, values: NDArray) -> NDArray:
        return count_by_bin(values, self.edges)


class AdditiveParameters(_StrictModel):
    """An additive model, as in `estimators.additive.terms`. `points` and `effects` have one entry per predictor."""

    penalty: float
    intercept: list[float]
    points: list[list[float]]
    effects: list[list[list[float]]]

    @property
    def terms(self) -> list[Term]:
        return [
            Term(np.array(points), np.array(effects)) for points, effects in zip(self.points, self.effects, strict=True)
        ]

    def has_shape(self, predictor_count: int, class_count: int) -> bool:
        return (len(self.points), len(self.intercept)) == (predictor_count, class_count) and all(
            len(term.points)
            and (np.diff(term.points) > 0).all()
            and term.effects.shape == (len(term.points) + 1, class_count)
            for term in self.terms
        )


class Manifest(_StrictModel):
    """A model without its trees and hashes. Per-class lists are in the order of `study.classes`."""

    name: str
    study: Study
    seed: int
    cases: dict[str, NonNegativeInt]
    #: The number of cases per independent observation.
    design_effect: float = Field(default=1, ge=1)
    #: A forest's bootstrap sample size for each class. Empty for an additive model.
    sample_sizes: list[NonNegativeInt] = []
    additive: AdditiveParameters | None = None
    predictors: dict[str, CategoricalPredictor | NumericPredictor]
    #: None for a class that is in every set.
    thresholds: list[_Score | None]
    #: A case is within the study's capacity if its most serious score is above this.
    capacity_threshold: _Score | None = None
    #: By set name: the number of calibration cases, and of holdout cases in each true class. Holdout counts that
    #: disclosure control suppresses are not stored.
    calibration_sets: dict[str, NonNegativeInt]
    holdout_sets: dict[str, list[NonNegativeInt]]
    #: By the class that the capacity rule assigns: the number of holdout cases in each true class.
    holdout_at_capacity: dict[str, list[NonNegativeInt]] = {}
    #: The number of calibration cases in each class.
    calibration_classes: list[NonNegativeInt]
    #: The date of each split's latest case.
    last_dates: dict[FittedSplit, datetime.date] = {}
    #: By `cover` column, the groups with guaranteed coverage. Recalibration must preserve it for each.
    cover_groups: dict[str, list[str]] = {}
    #: Derived predictors that were trained with an unknown input counting as a mismatch, as before version 3.
    two_valued_predictors: list[str] = []
    #: Set at each calibration; "" before version 4. The period is that of the cases which `fit` or `calibrate` read.
    fingerprint: str = ""
    release: str = ""
    period: str = ""
    is_recalibrated: bool = False

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        per_class_lists: list[list] = [self.thresholds, *self.holdout_sets.values(), *self.holdout_at_capacity.values()]
        per_class_lists += [
            self.calibration_classes,
            self.additive.intercept if self.additive else self.sample_sizes,
        ]
        predictors = self.predictors.values()
        violations = {
            "predictors differs from study.predictors": list(self.predictors) != self.study.predictors,
            f"a per-class list does not have {len(self.study.classes)} entries": any(
                len(values) != len(self.study.classes) for values in per_class_lists
            ),
            "a predictor's bin_labels and calibration_counts differ in length": any(
                len(predictor.bin_labels) != len(predictor.calibration_counts) for predictor in predictors
            ),
            "a predictor has a duplicate level": any(
                levels and len(set(levels)) < len(levels) for levels in self.levels.values()
            ),
            "additive does not match predictors and thresholds in shape": (
                self.additive and not self.additive.has_shape(len(self.predictors), len(self.thresholds))
            ),
            "the capacity rule has no capacity_threshold": (
                self.study.decision_rule == "capacity" and self.capacity_threshold is None
            ),
            "study.caps names a categorical predictor": any(
                isinstance(self.predictors.get(name), CategoricalPredictor) for name in self.study.caps
            ),
        }
        if messages := [message for message, is_violated in violations.items() if is_violated]:
            raise ValueError("; ".join(messages))
        return self

    @property
    def levels(self) -> Levels:
        levels: Levels = dict.fromkeys(self.predictors)
        for name, predictor in self.predictors.items():
            if isinstance(predictor, CategoricalPredictor):
                levels[name] = [*predictor.levels, None] if predictor.blank_level else predictor.levels
        return levels

    @property
    def categorical_mask(self) -> NDArray[np.bool_]:
        ordered_names = [
            name
            for name, predictor in self.predictors.items()
            if isinstance(predictor, CategoricalPredictor) and predictor.ordered
        ]
        return is_categorical(self.levels, ordered_names)
