"""Two mitigations beyond the paper: a more stable classifier, and common thresholds that cover every group."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.data.builtin.cohorts import RACE, RECORDED_RACE
from risksets.data.builtin.sources import GEORGIA
from risksets.data.cohort import Cohort
from risksets.estimators.additive.estimator import AdditiveClassifier
from risksets.estimators.conformal.calibration import apply_thresholds, compute_covering_thresholds
from risksets.estimators.conformal.sets import is_in_caseload, resolve_sets
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.estimates import estimate_mean
from risksets.evaluation.ranking import build_mean_auc
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts
from risksets.evaluation.significance import add_signs
from risksets.evaluation.stability import measure_stability
from risksets.evaluation.trials import SEED, TRAINING_SAMPLE, Trial, fit_disjoint_trials, run_trials, summarize_trials
from risksets.experiments import fairness
from risksets.experiments.headline_metrics import MetricKey, compute_trial_metrics
from risksets.reporting import plots

FOREST = "Forest"
ADDITIVE = "Additive"
COVER = "Cover"
PAPER_GROUP_COVER = "Cover, White and Nonwhite only"
#: The number of trials in which the whole procedure is repeated on disjoint samples.
MAX_DISJOINT_TRIALS = 5
#: Our goal for the additive model's set changes, as a multiple of the forest's.
MAX_SET_CHANGES_RATIO = 0.5
#: The best first-year Brier scores in the Recidivism Forecasting Challenge, from more columns than the public file has.
WINNING_BRIER_SCORES = {"Male": 0.1900, "Female": 0.1538}


def fit_paired_trials(analysis: Analysis, split_count: int) -> dict[str, list[Trial]]:
    """Trials of the forest, and of the additive model on the same splits."""
    return {name: analysis.load_trials(name.lower(), split_count) for name in (FOREST, ADDITIVE)}


def compare_with_forest(trials_by_model: dict[str, list[Trial]], analysis: Analysis) -> pd.DataFrame:
    """Each model's means, and their paired difference with its interval."""
    forest, additive = (_measure_model(name, trials_by_model[name], analysis) for name in (FOREST, ADDITIVE))
    differences = summarize_trials(dict(additive - forest), ["measure"])
    means = pd.DataFrame({"forest": forest.mean(), "additive": additive.mean()}, differences.index)
    return add_signs(means.assign(additive_less_forest=differences["estimate"], **differences[["lower", "upper"]]))


def _measure_model(name: str, trials: list[Trial], analysis: Analysis) -> pd.DataFrame:
    """A row for each trial and a column for each compared measure."""
    keys = {
        "set_changes_by_sample": MetricKey("set_changes", group=TRAINING_SAMPLE),
        "set_changes_by_seed": MetricKey("set_changes", group=SEED),
    }
    for measure in ("lowered_by_prior", "mean_set_size", "singleton_proportion", "most_serious_caseload"):
        keys[measure] = MetricKey(measure)
    if grouping := analysis.cohort.groupings.primary:
        comparison = " against ".join(analysis.cohort.groupings.get_contrast(grouping))
        keys[f"least_serious_gap:{comparison}"] = MetricKey("coverage_gap", analysis.classes[-1], grouping, comparison)

    def measure_auc(trial: Trial) -> dict[str, float]:
        return {"mean_auc": build_mean_auc(trial.holdout)(np.arange(len(trial.holdout)))}

    metrics = compute_trial_metrics(trials, analysis.cohort, analysis.alpha)
    columns = {measure: metrics[key] for measure, key in keys.items() if key in metrics}
    table = pd.DataFrame(columns | run_trials(trials, measure_auc))
    disjoint_count = min(len(trials), 2 if analysis.cohort.is_simulated else MAX_DISJOINT_TRIALS)
    disjoint = [_measure_disjoint_changes(name, analysis, index) for index in range(disjoint_count)]
    table.insert(0, "set_changes_by_data", pd.Series(disjoint))
    return table


def _measure_disjoint_changes(name: str, analysis: Analysis, index: int) -> float:
    """The proportion of sets that differ when training, tuning and calibration are all redone on other subjects."""
    trials = load_disjoint_trials(name, analysis, index)
    return measure_stability([(trial.test, trial.predict_test_sets(analysis.alpha)) for trial in trials])["set_changes"]


def load_disjoint_trials(name: str, analysis: Analysis, index: int) -> list[Trial]:
    return load_or_compute(
        "disjoint-trials",
        analysis.cache_parameters | {"model": name, "index": index},
        lambda: fit_disjoint_trials(analysis.cohort, analysis.make_model_factory(name.lower()), analysis.seed + index),
    )


def check_goals(comparison: pd.DataFrame) -> dict[str, bool]:
    """Each goal for the additive model, and whether it is met. Without a count of priors there are two."""
    forest, additive = comparison["forest"], comparison["additive"]
    is_more_stable = additive["set_changes_by_data"] <= MAX_SET_CHANGES_RATIO * forest["set_changes_by_data"]
    goals = {
        "half as many sets change with other data": is_more_stable,
        "sets are no larger": additive["mean_set_size"] <= forest["mean_set_size"],
    }
    if "lowered_by_prior" in additive:
        goals["one more prior lowers the class of under 0.1% of people"] = additive["lowered_by_prior"] < 0.001
    return goals


def compute_challenge_scores(georgia: Cohort, seed: int) -> pd.DataFrame:
    """Brier scores by sex on the challenge's own test rows, from a model fitted and tuned on its training rows."""
    is_training = pd.read_csv(GEORGIA.fetch(), usecols=["Training_Sample"]).squeeze() == 1
    X = georgia.cases[georgia.study.predictors]
    is_arrested = georgia.cases[georgia.study.outcome] == georgia.classes[0]
    model = AdditiveClassifier(random_state=seed).fit(X[is_training], is_arrested[is_training])
    errors = (model.predict_proba(X[~is_training])[:, 1] - is_arrested[~is_training]) ** 2
    rows = {
        sex: estimate_mean(errors[X["sex"] == sex], "brier_score") | {"winning_score": winning_score}
        for sex, winning_score in WINNING_BRIER_SCORES.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("sex")


def compare_group_calibrations(trials: list[Trial], analysis: Analysis) -> pd.DataFrame:
    """For each calibration: each group's coverage in each class, the mean set size and the caseload.

    The groups are the recorded races if the cohort has them beside the paper's two, and else the first grouping's.
    """
    alpha, groupings = analysis.alpha, analysis.cohort.groupings
    has_both = {RACE, RECORDED_RACE} <= groupings.keys()
    grouping = RECORDED_RACE if has_both else next(iter(groupings))
    groups, pooled_groups = groupings.get_recorded(grouping), groupings[grouping]
    covered_groups = ({PAPER_GROUP_COVER: groupings.get_recorded(RACE)} if has_both else {}) | {COVER: groups}

    def predict_covering_sets(covered: pd.Categorical, test: ScoredSamples, calibration: ScoredSamples) -> NDArray:
        by_group = covered.codes[calibration.row_indices], len(covered.categories)
        thresholds = compute_covering_thresholds(calibration.scores, calibration.labels, alpha, [by_group])
        return apply_thresholds(test.scores, thresholds)

    def predict_group_sets(test: ScoredSamples, calibration: ScoredSamples) -> NDArray[np.bool_]:
        return fairness.predict_sets_by_group(test, calibration, pooled_groups, alpha)

    def measure_trial(trial: Trial) -> dict[tuple, float]:
        sets_by_method = {
            fairness.BY_CLASS: trial.predict_holdout_sets(alpha),
            **{
                method: trial.cross_calibrate(partial(predict_covering_sets, covered))
                for method, covered in covered_groups.items()
            },
            fairness.BY_GROUP: trial.cross_calibrate(predict_group_sets),
        }
        metrics: dict[tuple, float] = {}
        for method, sets in sets_by_method.items():
            counts = SetCounts.from_sets(sets, trial.holdout.labels, groups[trial.holdout.row_indices])
            coverage = pd.DataFrame(counts.by_group.class_coverage, groups.categories, analysis.classes)
            metrics |= {(method, "coverage", *cell): value for cell, value in coverage.stack().items()}
            metrics[method, "mean_set_size", "", ""] = float(counts.overall.mean_set_size)
            metrics[method, "caseload", "", ""] = is_in_caseload(resolve_sets(sets, "most-serious")).mean()
        return metrics

    names = ["calibration", "measure", "group", "class"]
    table = summarize_trials(run_trials(trials, measure_trial), names).reset_index()
    return table.assign(upper=table["upper"].mask(table["measure"] != "mean_set_size", table["upper"].clip(upper=1)))


def summarize_cover_cost(table: pd.DataFrame) -> pd.DataFrame:
    """For each calibration: the lowest coverage of any group in any class, the mean set size and the caseload."""
    minima = table.groupby(["calibration", "measure"], sort=False)["estimate"].min().unstack(sort=False)
    return minima.rename(columns={"coverage": "min_coverage"})


def plot_group_calibrations(table: pd.DataFrame, targets: pd.Series) -> Figure:
    return plots.plot_dots(
        table[table["measure"] == "coverage"],
        "estimate",
        "group",
        hue="calibration",
        panel="class",
        intervals=True,
        reference=(targets, "Target"),
        xlabel="Coverage",
    )


def format_cover_cost(cost: pd.DataFrame) -> str:
    before, after = cost.loc[fairness.BY_CLASS], cost.loc[COVER]
    return (
        f"One rule for all takes the lowest coverage of any group in any class from {before['min_coverage']:.0%} to "
        f"{after['min_coverage']:.0%}, and the load from {before['caseload']:.0%} to {after['caseload']:.0%}."
    )
