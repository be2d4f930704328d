"""Explains one case's result by what raised and lowered its risk, against the average case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.agency.manifest import CategoricalPredictor, Manifest
from risksets.agency.model import Model
from risksets.data.study import DecisionRule

#: An additive model is deterministic, so its margin is low if this change in log-odds would change the class.
LOW_MARGIN_LOG_ODDS = 0.1
#: The number of typical cases against which a forest's contributions are averaged.
BACKGROUND_COUNT = 48
#: A smaller contribution is not shown: in log-odds for the additive model, and in shares of votes for a forest.
MIN_ADDITIVE_EFFECT = 0.05
MIN_FOREST_EFFECT = 0.02
#: From this many times the minimum, a contribution is described as large.
LARGE_EFFECT_FACTOR = 6


class Contribution(NamedTuple):
    """How far one predictor's value raises a case's risk above the average case's."""

    predictor: str
    effect: float
    is_large: bool


def format_record(manifest: Manifest, record: pd.Series, case: NDArray[np.float64]) -> dict[str, str]:
    """Format each predictor's value in `record`, with its capped value in the encoded `case` if that differs."""
    texts = {}
    for (name, predictor), capped_value in zip(manifest.predictors.items(), case, strict=True):
        value = record[name]
        if pd.isna(value) or isinstance(predictor, CategoricalPredictor):
            texts[name] = "blank" if pd.isna(value) else value
        else:
            format_number = predictor.notation.format_number
            suffix = f" (counted as {format_number(capped_value)})" if value != capped_value else ""
            texts[name] = format_number(value) + suffix
    return texts


def is_stable(model: Model, scores: NDArray[np.float64], rule: DecisionRule) -> NDArray[np.bool_]:
    """Whether each case keeps its class when any one score is perturbed: for a forest, by two standard errors."""
    variance = scores * (1 - scores)
    step = 2 * np.sqrt(variance / len(model.forest.roots)) if model.forest else LOW_MARGIN_LOG_ODDS * variance
    assigned = model.assign_classes(scores, rule)
    unit_vectors = np.eye(scores.shape[1])
    perturbed_scores = [scores + step * direction for direction in [*unit_vectors, *-unit_vectors]]
    return np.all([model.assign_classes(perturbed, rule) == assigned for perturbed in perturbed_scores], axis=0)


def list_contributions(model: Model, case: NDArray[np.float64]) -> list[Contribution]:
    """The contributions that are neither negligible nor noise, in descending order of size."""
    if model.forest:
        samples = sample_shapley_values(partial(_compute_risk, model), case, _draw_typical_cases(model.manifest))
        effects, minimum = samples.mean(axis=0), MIN_FOREST_EFFECT
        effects[np.abs(effects) < 2 * samples.std(axis=0, ddof=1) / np.sqrt(len(samples))] = 0
    else:
        effects, minimum = compute_additive_effects(model.manifest, case), MIN_ADDITIVE_EFFECT
    contributions = [
        Contribution(name, float(effect), abs(effect) >= LARGE_EFFECT_FACTOR * minimum)
        for name, effect in zip(model.manifest.predictors, effects, strict=True)
        if abs(effect) >= minimum
    ]
    return sorted(contributions, key=lambda contribution: -abs(contribution.effect))


def compute_additive_effects(manifest: Manifest, case: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each predictor's exact effect on the log-odds, weighted by severity. The average training case has 0."""
    assert manifest.additive
    effects = [term.compute_effects(case[[index]])[0] for index, term in enumerate(manifest.additive.terms)]
    return np.array(effects) @ _get_severities(manifest)


def sample_shapley_values(predict: Callable[[NDArray], NDArray], case: NDArray, background: NDArray) -> NDArray:
    """For each row of `background`, each predictor's change in `predict` as the row becomes `case`.

    The predictors change in a random order. The mean over rows estimates their Shapley values.
    """
    row_count, predictor_count = background.shape
    positions = np.random.default_rng(0).permuted(np.tile(np.arange(predictor_count), (row_count, 1)), axis=1)
    is_changed = positions[:, None, :] < np.arange(predictor_count + 1)[:, None]
    paths = np.where(is_changed, case, background[:, None, :])
    steps = np.diff(predict(paths.reshape(-1, predictor_count)).reshape(row_count, -1), axis=1)
    return np.take_along_axis(steps, positions, axis=1)


def _get_severities(manifest: Manifest) -> NDArray[np.float64]:
    """From 1 for the most serious class to -1 for the least. With two or three classes, risk is first minus last."""
    return np.linspace(1, -1, len(manifest.study.classes))


def _compute_risk(model: Model, cases: NDArray[np.float64]) -> NDArray[np.float64]:
    return model.compute_scores(cases) @ _get_severities(model.manifest)


def _draw_typical_cases(manifest: Manifest) -> NDArray[np.float64]:
    """Encoded cases with each predictor's distribution at calibration. A model stores no whole record."""
    rng = np.random.default_rng(0)
    quantiles = (np.arange(BACKGROUND_COUNT) + 0.5) / BACKGROUND_COUNT
    columns = []
    for predictor in manifest.predictors.values():
        cumulative_counts = np.cumsum(predictor.calibration_counts)
        bins = cumulative_counts.searchsorted(quantiles * cumulative_counts[-1])
        columns.append(rng.permutation(predictor.list_bin_values()[bins]))
    return np.column_stack(columns)
