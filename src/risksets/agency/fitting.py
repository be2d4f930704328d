"""Builds a saved model: fits and calibrates a cohort's classifier, and records what forecasts and notices need."""

import numpy as np
import pandas as pd

from risksets.agency import identity
from risksets.agency.calibration import calibrate_model, check_cover
from risksets.agency.manifest import AdditiveParameters, CategoricalPredictor, Manifest, NumericPredictor
from risksets.agency.model import Model
from risksets.agency.outcomes import score_split
from risksets.data.cohort import Cohort
from risksets.data.splits import HOLDOUT_SPLITS, SPLITS
from risksets.errors import InputError
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.drift import compute_bin_edges
from risksets.evaluation.models import fit_model
from risksets.evaluation.plausibility import describe_implausibility, find_implausibility, format_remedy
from risksets.evaluation.trials import Trial
lazy from risksets.estimators.additive.estimator import AdditiveClassifier

#: A predictor stores at most this many unique values, evenly spaced by rank.
MAX_OBSERVED_VALUES = 1_000
#: The range of a capped count may be extended to this, which is below missing-value codes such as 777 and 999.
MAX_EXTENDED_COUNT = 500


def build_model(cohort: Cohort, n_trees: int, seed: int) -> tuple[Model, Assessment]:
    """Return the calibrated model, and its assessment on the holdout."""
    check_cover(cohort, {})
    classifier = fit_model(cohort, n_trees, seed)
    levels = classifier.levels_
    is_forest = cohort.study.model == "forest"
    manifest = Manifest(
        name=cohort.name,
        study=cohort.study.model_copy(update={"resolve": cohort.study.decision_rule}),
        seed=seed,
        cases={split: int((cohort.split == split).sum()) for split in SPLITS},
        sample_sizes=list(classifier.sample_sizes_.values()) if is_forest else [],
        additive=None if is_forest else _export_additive(classifier, cohort),
        predictors={name: _build_predictor(cohort, name, levels[name]) for name in cohort.study.predictors},
        thresholds=[None] * len(cohort.classes),
        calibration_sets={},
        holdout_sets={},
        calibration_classes=[0] * len(cohort.classes),
        capacity_threshold=1 if cohort.study.capacity else None,
    )
    model = identity.record_split(Model(manifest, classifier.trees_ if is_forest else None), "training", cohort)
    model = identity.record_held_out(model, cohort)
    holdout = score_split(model, cohort, *HOLDOUT_SPLITS)
    if finding := find_implausibility(holdout, cohort):
        raise InputError(f"{describe_implausibility(finding, cohort)} {format_remedy(cohort)}")
    trial = Trial.from_holdout(holdout, cohort)
    return calibrate_model(model, cohort, trial.calibration, trial.test)


def _export_additive(classifier: AdditiveClassifier, cohort: Cohort) -> AdditiveParameters:
    class_order = pd.Index(classifier.classes_).get_indexer(cohort.classes)
    return AdditiveParameters(
        penalty=classifier.penalty_,
        intercept=classifier.intercept_[class_order].tolist(),
        points=[term.points.tolist() for term in classifier.terms_],
        effects=[term.effects[:, class_order].tolist() for term in classifier.terms_],
    )


def _build_predictor(cohort: Cohort, name: str, levels: list | None) -> CategoricalPredictor | NumericPredictor:
    predictor = (
        _build_numeric_predictor(cohort, name) if levels is None else _build_categorical_predictor(cohort, name, levels)
    )
    predictor = predictor.model_copy(update={"blank_scored": name in cohort.nullable_predictors})
    return predictor.model_copy(update={"calibration_counts": [0] * len(predictor.bin_labels)})


def _build_categorical_predictor(cohort: Cohort, name: str, levels: list) -> CategoricalPredictor:
    non_missing_levels = [level for level in levels if level is not None]
    return CategoricalPredictor(
        levels=non_missing_levels, ordered=name in cohort.study.order, blank_level=None in levels, calibration_counts=[]
    )


def _build_numeric_predictor(cohort: Cohort, name: str) -> NumericPredictor:
    notation = cohort.notations[name]
    values = cohort.cases[name].dropna()
    lowest, highest = cohort.value_ranges[name]
    cap = cohort.study.caps.get(name, notation.top)
    if cap is not None and name not in cohort.study.ranges:
        # The data file may already be capped, so its range may understate the largest valid value.
        highest = max(highest, 2 * cap, min(10 * cap, MAX_EXTENDED_COUNT) if lowest == 0 else 0)
    observed = np.unique(cohort.X("training")[name].dropna())
    stored_indices = np.linspace(0, len(observed) - 1, min(len(observed), MAX_OBSERVED_VALUES)).round().astype(int)
    calibration_values = cohort.X("calibration")[name].dropna().to_numpy(float)
    return NumericPredictor(
        lowest=lowest,
        highest=highest,
        whole=bool((values[values != cap] % 1 == 0).all()),  # The cap may be fractional although the values are not.
        notation=notation,
        observed=observed[stored_indices].tolist(),
        edges=compute_bin_edges(calibration_values).tolist() if len(calibration_values) else [],
        calibration_counts=[],
    )
