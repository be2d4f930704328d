"""Two other ways to calibrate: on every case by cross-calibration, and with confidence in the one calibration."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.splits import get_subject_ids
from risksets.estimators.conformal.calibration import Confidence, apply_thresholds
from risksets.estimators.conformal.estimator import MondrianClassifier
from risksets.estimators.conformal.sets import encode_sets, is_in_caseload, resolve_sets
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.intervals import divide_or_nan
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.stability import compute_disagreement
from risksets.evaluation.trials import run_trials, split_disjoint_samples, summarize_trials
from risksets.experiments.mitigations import (
    ADDITIVE,
    FOREST,
    MAX_DISJOINT_TRIALS,
    MAX_SET_CHANGES_RATIO,
    load_disjoint_trials,
)
from risksets.reporting.formatting import format_estimate

CROSS_CALIBRATED = "Additive, cross-calibrated"
FOLD_COUNT = 5
CONFIDENCES = {"On average": None, "90% confidence": Confidence(0.9), "99% confidence": Confidence(0.99)}


def compare_cross_calibration(analysis: Analysis, trial_count: int) -> pd.DataFrame:
    """For each procedure, run whole on two disjoint samples: how much its sets differ, their size and its coverage."""
    rarest = int(analysis.holdout.class_counts.argmin())
    rows = []
    for index in range(min(trial_count, MAX_DISJOINT_TRIALS)):
        trials = {name: load_disjoint_trials(name, analysis, index) for name in (FOREST, ADDITIVE)}
        test = trials[FOREST][0].test
        runs = {name: [trial.predict_test_sets(analysis.alpha) for trial in pair] for name, pair in trials.items()}
        runs[CROSS_CALIBRATED] = _load_cross_calibrated_sets(analysis, index, test.row_indices)
        row = {}
        for name, pair in runs.items():
            metrics = [measure_sets(sets, test.labels) for sets in pair]
            coverage = [run.class_coverage[rarest] for run in metrics]
            row[name, "set_changes_by_data"] = compute_disagreement(map(encode_sets, pair))
            row[name, "mean_set_size"] = np.mean([run.mean_set_size for run in metrics])
            row[name, f"coverage_of:{analysis.classes[rarest]}"] = np.mean(coverage)
            row[name, f"coverage_change_of:{analysis.classes[rarest]}"] = np.ptp(coverage)
        rows.append(row)
    metrics = pd.DataFrame(rows).to_dict("series")
    for name in (ADDITIVE, CROSS_CALIBRATED):
        changes = (metrics[model, "set_changes_by_data"] for model in (name, FOREST))
        metrics[name, "set_changes_ratio"] = linearize_ratio(*changes)
    table = summarize_trials(metrics, ["model", "measure"]).drop(columns="split_count").clip(lower=0)
    return table.loc[[FOREST, ADDITIVE, CROSS_CALIBRATED]]


def linearize_ratio(numerators: pd.Series, denominators: pd.Series) -> pd.Series:
    """Values whose mean is the ratio of the two means, and whose variance is the delta method's for paired samples."""
    ratio = divide_or_nan(numerators.mean(), denominators.mean())
    return ratio + (numerators - ratio * denominators) / denominators.mean()


def _load_cross_calibrated_sets(analysis: Analysis, index: int, row_indices: NDArray) -> list[NDArray[np.bool_]]:
    seed = analysis.seed + index

    def predict_sets() -> list[NDArray[np.bool_]]:
        samples = split_disjoint_samples(analysis.cohort, seed)
        return [predict_cross_calibrated_sets(analysis, "additive", sample, row_indices, seed) for sample in samples]

    parameters = analysis.cache_parameters | {"index": index, "alpha": analysis.alpha.tolist()}
    return load_or_compute("cross-calibrated-sets", parameters, predict_sets)


def predict_cross_calibrated_sets(
    analysis: Analysis, kind: str, sample: Cohort, row_indices: NDArray, seed: int
) -> NDArray[np.bool_]:
    """The sets of the cases at `row_indices`, from all of `sample`'s training and calibration cases."""
    cases, predictors = sample.select_rows("training", "calibration"), sample.study.predictors
    alphas = dict(zip(sample.classes, analysis.alpha, strict=True))
    model = MondrianClassifier(analysis.make_model_factory(kind)(seed), alphas, cv=FOLD_COUNT, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A rare class's note shows in the set size.
        model.fit(cases[predictors], cases[sample.study.outcome], subject_ids=get_subject_ids(cases, sample.study))
    return model.predict_set(sample.cases.loc[row_indices, predictors])[sample.classes].to_numpy()


def tabulate_confidence_price(analysis: Analysis, repeats: int) -> pd.DataFrame:
    """What each confidence gives the most serious class, and costs, over simulated calibrations.

    The holdout is the population. Each calibration draws the study's own number of cases from it with replacement, so
    its coverage of that population is exact and has no test noise.
    """
    population, rng = analysis.holdout, np.random.default_rng(analysis.seed)

    def measure_calibration(calibration: ScoredSamples) -> dict[tuple[str, str], float]:
        results = {}
        for name, confidence in CONFIDENCES.items():
            sets = apply_thresholds(population.scores, calibration.compute_thresholds(analysis.alpha, confidence))
            metrics = measure_sets(sets, population.labels)
            results[name, "coverage"] = metrics.class_coverage[0]
            results[name, "size"] = float(metrics.mean_set_size)
            results[name, "caseload"] = float(
                metrics.compute_mean(is_in_caseload(resolve_sets(metrics.membership, "most-serious")))
            )
        return results

    size = len(analysis.trial.calibration)
    results = run_trials(
        (population[rng.integers(len(population), size=size)] for _ in range(repeats)), measure_calibration
    )
    rows = {
        name: {
            "on_target_proportion": np.mean(results[name, "coverage"] >= analysis.targets[analysis.most_serious]),
            "mean_coverage": results[name, "coverage"].mean(),
            "split_lower": np.quantile(results[name, "coverage"], 0.025),
            "split_upper": np.quantile(results[name, "coverage"], 0.975),
            "mean_set_size": results[name, "size"].mean(),
            "caseload": results[name, "caseload"].mean(),
        }
        for name in CONFIDENCES
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("calibration")


def format_cross_calibration(table: pd.DataFrame) -> str:
    changes = table.loc[(CROSS_CALIBRATED, "set_changes_by_data"), "estimate"]
    ratios = table.xs("set_changes_ratio", level="measure")
    ratio = ratios.loc[CROSS_CALIBRATED]
    outcome = "meets" if ratio["estimate"] <= MAX_SET_CHANGES_RATIO else "misses"
    is_clear = ratio["upper"] < MAX_SET_CHANGES_RATIO or ratio["lower"] > MAX_SET_CHANGES_RATIO
    return (
        f"Cross-calibrated, the additive model changes {changes:.0%} of sets. That is {format_estimate(ratio)} times "
        f"the paper's procedure, against {ratios.loc[ADDITIVE, 'estimate']:.2f} with one split. It {outcome} our goal "
        f"of half{'' if is_clear else ', though within chance'}."
    )


def format_confidence_price(table: pd.DataFrame, most_serious: str) -> str:
    before, after = table.loc["On average"], table.loc["90% confidence"]
    return (
        f"One calibration reaches its target for {most_serious} {before['on_target_proportion']:.0%} of the time. With "
        f"a confidence of 90% it does so {after['on_target_proportion']:.0%} of the time, and the load goes from "
        f"{before['caseload']:.0%} to {after['caseload']:.0%}."
    )
