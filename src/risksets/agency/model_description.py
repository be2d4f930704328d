"""The model itself, for the report: an additive model's effects, or a forest's importances."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from risksets import __version__
from risksets.data.cohort import Cohort
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.reporting.cohort import format_span
from risksets.reporting.model_identity import ModelIdentity, compute_fingerprint

#: The quantiles of a numeric predictor at which its effect is listed.
QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]


def build_identity(analysis: Analysis, rule: CalibratedRule) -> ModelIdentity:
    """That of the model which `fit` saves from the same study, trees and seed."""
    cohort = analysis.cohort
    model = analysis.load_model(cohort.study.model)
    if cohort.study.model == "forest":
        parameters = model.trees_.cut
    else:
        parameters = np.vstack([term.effects for term in model.terms_])[:, _get_class_order(model, cohort)]
    fingerprint = compute_fingerprint(parameters, rule.thresholds, rule.capacity_threshold)
    return ModelIdentity(cohort.study.agency, fingerprint, __version__, format_span(cohort))


def tabulate_effects(model: Any, cohort: Cohort) -> pd.DataFrame:
    """For some values of each predictor, the factor on the odds of each class against the least serious."""
    training, rows = cohort.X("training"), []
    for index, name in enumerate(training):
        values = list(_iter_listed_values(cohort, name))
        if not values:
            continue
        cases = training.take([0] * len(values)).assign(**{name: pd.array(values, training[name].dtype)})
        effects = model.contributions(cases)[:, index, _get_class_order(model, cohort)]
        for value, factors in zip(values, np.exp(effects[:, :-1] - effects[:, -1:]), strict=True):
            by_class = {f"odds_factor:{label}": factor for label, factor in zip(cohort.classes, factors, strict=False)}
            rows.append(
                {"predictor": name, "value": f"{value:g}" if isinstance(value, float) else str(value)} | by_class
            )
    return pd.DataFrame(rows)


def _iter_listed_values(cohort: Cohort, name: str) -> Iterator:
    disclosable, column = cohort.find_disclosable_values(name), cohort.X("training")[name]
    if not pd.api.types.is_numeric_dtype(column):
        yield from disclosable
    elif len(disclosable):
        yield from column.quantile(QUANTILES, "lower").clip(disclosable.min(), disclosable.max()).unique().tolist()


def _get_class_order(model: Any, cohort: Cohort) -> np.ndarray:
    return pd.Index(model.classes_).get_indexer(cohort.classes)
