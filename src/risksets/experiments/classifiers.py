"""Tests the paper's remarks on other classifiers, withheld predictors, caps and stronger signals."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from risksets.data.builtin import cohorts
from risksets.data.cohort import Cohort
from risksets.data.preparation import apply_caps
from risksets.data.splits import HOLDOUT_SPLITS
from risksets.estimators.conformal.calibration import Alpha
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.coverage_distribution import compute_mean_undercoverage_p_values, is_undercovered
from risksets.evaluation.intervals import bootstrap_scalar, bootstrap_statistic, compute_defined_mean
from risksets.evaluation.models import fit_estimator, fit_model, score_holdout
from risksets.evaluation.ranking import build_mean_auc
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.trials import Trial, iter_resplits, run_trials
from risksets.experiments import reliability
from risksets.reporting import plots

FOREST = "Stratified forest"
LOGISTIC = "Logistic regression"
BOOSTING = "Gradient boosting"
NETWORK = "Neural network"
ADD_WITHHELD = "Add withheld columns"
CAP_TAILS = "Cap long tails"
SIGNALS = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0]


def build_classifier(name: str, seed: int) -> Pipeline:
    """LOGISTIC, BOOSTING or NETWORK, with settings that are the same for every cohort and not tuned to any."""
    model = {
        LOGISTIC: LogisticRegression(solver="newton-cholesky", tol=1e-10),
        BOOSTING: HistGradientBoostingClassifier(max_depth=3, early_stopping=False, random_state=seed),
        NETWORK: MLPClassifier((16,), alpha=0.1, learning_rate_init=0.003, tol=1e-3, random_state=seed),
    }[name]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numeric = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    categorical_columns = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((one_hot, categorical_columns), remainder=numeric), model)


def load_scores(analysis: Analysis, name: str, model: Any, change: str = "") -> ScoredSamples:
    """The holdout as scored by a copy of `model`. `change` is "" or a key of `build_changed_cohorts`."""
    cohort = build_changed_cohorts(analysis.cohort)[change] if change else analysis.cohort
    return load_or_compute(
        "classifier-scores",
        analysis.cache_parameters | {"classifier": name, "change": change},
        lambda: score_holdout(fit_estimator(clone(model), cohort), cohort),
    )


def collect_scores(analysis: Analysis) -> dict[str, ScoredSamples]:
    """The holdout as scored by the forest, by each other classifier, and by the cohort's external scores."""
    cohort = analysis.cohort
    holdout_by_model = {FOREST: analysis.holdout}
    for name in (LOGISTIC, BOOSTING, NETWORK):
        holdout_by_model[name] = load_scores(analysis, name, build_classifier(name, analysis.seed))
    for name, columns in cohort.external_scores.items():
        scores = cohort.select_rows(*HOLDOUT_SPLITS)[columns].to_numpy()
        holdout_by_model[name] = replace(analysis.holdout, scores=scores)
    return holdout_by_model


def compare_classifiers(
    holdout_by_model: dict[str, ScoredSamples], alpha: Alpha, repeats: int, seed: int
) -> pd.DataFrame:
    """The coverage and size of each classifier's sets, as means over repeated splits."""

    def measure_trial(trial: Trial) -> dict[str, NDArray]:
        metrics = measure_sets(trial.predict_test_sets(alpha), trial.test.labels)
        return {
            "coverage": metrics.class_coverage,
            "size": metrics.mean_set_size,
            "singletons": metrics.singleton_proportion,
        }

    rows = {}
    for name, holdout in holdout_by_model.items():
        results = run_trials(iter_resplits(holdout, repeats, seed), measure_trial)
        p_values = compute_mean_undercoverage_p_values(pd.DataFrame(results["coverage"]), alpha)
        rows[name] = {
            "min_class_coverage": np.nanmin(compute_defined_mean(results["coverage"])),
            "mean_set_size": results["size"].mean(),
            "mean_singleton_proportion": results["singletons"].mean(),
            "is_undercovered": is_undercovered(p_values, len(p_values) * len(holdout_by_model)).any(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("classifier")


def estimate_extra_set_size(
    holdout_by_model: dict[str, ScoredSamples], alpha: Alpha, resamples: int, seed: int
) -> pd.DataFrame:
    """Each classifier's mean set size minus the forest's, with thresholds set on each bootstrap sample."""

    def compute_mean_size(sample: ScoredSamples) -> float:
        return float(measure_sets(sample.predict_sets(sample, alpha), sample.labels).mean_set_size)

    def compute_differences(indices: NDArray) -> pd.Series:
        sizes = {name: compute_mean_size(holdout[indices]) for name, holdout in holdout_by_model.items()}
        forest_size = sizes.pop(FOREST)
        return pd.Series({name: size - forest_size for name, size in sizes.items()})

    subject_ids = holdout_by_model[FOREST].subject_ids
    table = bootstrap_statistic(compute_differences, subject_ids, resamples, seed, "extra_set_size")
    return table.rename_axis("classifier").reset_index()


def plot_set_sizes(differences: pd.DataFrame) -> Figure:
    return plots.plot_dots(
        differences,
        "extra_set_size",
        "classifier",
        intervals=True,
        reference=(0, "The stratified forest"),
        xlabel="Mean set size minus the forest's (classes; less is better)",
        as_percent=False,
    )


def estimate_auc_change(before: ScoredSamples, after: ScoredSamples, resamples: int, seed: int) -> dict[str, float]:
    """The mean AUC of `before`, and the paired difference of `after` from it."""
    compute_before, compute_after = build_mean_auc(before), build_mean_auc(after)

    def compute_change(indices: NDArray) -> float:
        return compute_after(indices) - compute_before(indices)

    change = bootstrap_scalar(compute_change, before.subject_ids, resamples, seed, "auc_change")
    return {"auc_before": compute_before(np.arange(len(before))), **change}


def build_changed_cohorts(cohort: Cohort) -> dict[str, Cohort]:
    """The cohort with its withheld columns as predictors, and with each long tail capped at its 95th percentile."""
    changed = {}
    if cohort.withheld_columns:
        study = cohort.study.model_copy(update={"predictors": cohort.study.predictors + cohort.withheld_columns})
        changed[ADD_WITHHELD] = replace(cohort, study=study)
    numeric = cohort.X("training").select_dtypes("number")
    caps = {name: column.quantile(0.95, "higher") for name, column in numeric.items() if column.nunique() > 5}
    if caps:
        changed[CAP_TAILS] = replace(cohort, cases=apply_caps(cohort.cases, caps))
    return changed


def tabulate_predictor_changes(
    analysis: Analysis, holdout_by_model: dict[str, ScoredSamples], resamples: int
) -> pd.DataFrame:
    """The effect of each change to the predictors on the AUC of the forest and of boosting."""
    forest = analysis.forest
    fixed_settings = {"sample_sizes": forest.sample_sizes_, "max_features": int(forest.n_features_in_**0.5)}
    models = {FOREST: clone(forest).set_params(**fixed_settings), BOOSTING: build_classifier(BOOSTING, analysis.seed)}
    return pd.DataFrame(
        {"change": change, "classifier": name}
        | estimate_auc_change(
            holdout_by_model[name], load_scores(analysis, name, model, change), resamples, analysis.seed
        )
        for change in build_changed_cohorts(analysis.cohort)
        for name, model in models.items()
    )


def plot_predictor_changes(changes: pd.DataFrame) -> Figure:
    return plots.plot_dots(
        changes,
        "auc_change",
        "change",
        hue="classifier",
        intervals=True,
        reference=(0, "No change"),
        xlabel="Change in mean AUC",
        as_percent=False,
    )


def tabulate_gain_by_signal(analysis: Analysis) -> pd.DataFrame:
    """The precision of singletons and of the top class, averaged over classes, in simulations of growing signal."""
    rows = []
    for signal in SIGNALS:
        cohort = cohorts.build_simulated(analysis.seed, min(len(analysis.cohort.cases), 30_000), signal)
        trial = Trial.from_model(fit_model(cohort, analysis.n_trees, analysis.seed), cohort)
        means = reliability.tabulate_precision_by_class(
            trial.holdout, trial.predict_holdout_sets(analysis.alpha)
        ).mean()
        rows.append((signal, *means[["singleton_precision", "top_class_precision", "gain_over_top_class"]]))
    return pd.DataFrame(rows, columns=["signal", "mean_singleton_precision", "mean_top_class_precision", "mean_gain"])


def plot_gain_by_signal(table: pd.DataFrame) -> Figure:
    lines = table.melt("signal", ["mean_top_class_precision", "mean_singleton_precision"], "measure", "accuracy")
    xlabel = "Signal (times the simulated cohort's)"
    return plots.plot_lines(lines, "signal", "accuracy", hue="measure", log_x=True, xlabel=xlabel)
