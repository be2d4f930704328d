"""Tests the guarantee: coverage over many splits, the appendix's rule, and pooled calibration."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.estimators.conformal.calibration import (
    Alpha,
    apply_thresholds,
    compute_threshold,
    extract_conformity_scores,
    to_fraction,
)
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.coverage_distribution import (
    compute_coverage_pmf,
    compute_expected_coverage,
    compute_mean_undercoverage_p_values,
    is_undercovered,
)
from risksets.evaluation.intervals import compute_defined_mean
from risksets.evaluation.models import fit_estimator, score_holdout
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.trials import Trial, iter_resplits, run_trials
from risksets.reporting import plots
from risksets.reporting.style import INK, assign_colours, create_panels, draw_legend_above

VALID_RULE = "Valid rule"
APPENDIX_RULE = "Appendix's rule"
MONDRIAN = "Mondrian"
POOLED = "Pooled"
MAX_ROWS_IN_ONE_BATCH = 250_000


class RepeatedSplits:
    """Each class's coverage in many random splits of the same subjects, with ties kept and with ties broken."""

    def __init__(self, holdout: ScoredSamples, classes: list[str], alpha: Alpha, repeats: int, seed: int) -> None:
        self.alpha = pd.Series(alpha, classes)
        self.class_counts = pd.Series(holdout.class_counts, classes)
        untied_holdout, noise_holdout = holdout.break_ties(seed), holdout.randomize_scores(seed)

        def measure_trial(trial: Trial) -> dict[str, NDArray]:
            untied, noise = (replace(trial, holdout=cases) for cases in (untied_holdout, noise_holdout))
            return {
                "coverage": measure_sets(trial.predict_test_sets(alpha), trial.test.labels).class_coverage,
                "untied_coverage": measure_sets(untied.predict_test_sets(alpha), trial.test.labels).class_coverage,
                "noise_coverage": measure_sets(noise.predict_test_sets(alpha), trial.test.labels).class_coverage,
                "calibration_count": trial.calibration.class_counts,
            }

        results = run_trials(iter_resplits(holdout, repeats, seed), measure_trial, len(holdout))
        #: Each has a row for each split and a column for each class.
        self.coverage = pd.DataFrame(results["coverage"], columns=classes)
        self.untied_coverage = pd.DataFrame(results["untied_coverage"], columns=classes)
        self.noise_coverage = pd.DataFrame(results["noise_coverage"], columns=classes)
        self.calibration_counts = pd.DataFrame(results["calibration_count"], columns=classes)

    def summarize_coverage(self) -> pd.DataFrame:
        expected = np.vectorize(compute_expected_coverage)(self.calibration_counts, self.alpha)
        p_values = compute_mean_undercoverage_p_values(self.coverage, self.alpha)
        columns = {
            "target": 1 - self.alpha,
            "expected_coverage": expected.mean(axis=0),
            "untied_coverage": self.untied_coverage.mean(),
            "mean_coverage": self.coverage.mean(),
            "standard_error": self.coverage.sem(),
            "is_undercovered": is_undercovered(p_values, len(p_values)),
            "noise_coverage": self.noise_coverage.mean(),
            "split_lower": self.coverage.quantile(0.025),
            "split_upper": self.coverage.quantile(0.975),
        }
        return pd.DataFrame(columns).rename_axis("class")

    def compute_histograms(self) -> pd.DataFrame:
        """For each class, a histogram of coverage over the splits, and its distribution in a split of average size."""
        return pd.concat(self._compute_histogram(label) for label in self.coverage)

    def _compute_histogram(self, label: str) -> pd.DataFrame:
        calibration_count = round(self.calibration_counts[label].mean())
        test_count = max(1, self.class_counts[label] - calibration_count)
        width = max(1, round(np.sqrt(test_count) / 4))  # An integer number of cases, which avoids aliasing.
        edges = (np.arange(0, test_count + width + 1, width) - 0.5) / test_count
        pmf = compute_coverage_pmf(calibration_count, test_count, self.alpha[label])
        expected, _ = np.histogram(np.arange(test_count + 1) / test_count, edges, weights=pmf)
        tied_counts, _ = np.histogram(self.coverage[label], edges)
        untied_counts, _ = np.histogram(self.untied_coverage[label], edges)
        bins = pd.DataFrame({"class": label, "bin_start": edges[:-1], "bin_end": edges[1:]}).assign(
            split_proportion=tied_counts / len(self.coverage),
            untied_coverage=untied_counts / len(self.coverage),
            expected_proportion=expected,
        )
        return bins[(tied_counts + untied_counts > 0) | (expected > 0.0005)]


def plot_coverage_distribution(histograms: pd.DataFrame, targets: pd.Series) -> Figure:
    figure, all_axes = create_panels(len(targets), height=2.9)
    for index, (axes, label) in enumerate(zip(all_axes, targets.index, strict=True)):
        bins = histograms[histograms["class"] == label]
        colour = assign_colours(targets.index)[label]
        axes.bar(
            bins["bin_start"], bins["split_proportion"], bins["bin_end"] - bins["bin_start"], align="edge", color=colour
        )
        centres = bins[["bin_start", "bin_end"]].mean(axis=1)
        axes.plot(centres, bins["expected_proportion"], color=INK, label="Beta-binomial law")
        axes.plot(centres, bins["untied_coverage"], "o", color=INK, markersize=3.5, label="With ties broken")
        plots.draw_reference_line(axes, targets[label], "Target", vertical=True)
        axes.xaxis.set_major_formatter(plots.format_percent_tick)
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        axes.set(title=f"Class: {label}", xlabel="Coverage in one split", ylabel="" if index % 3 else "Share of splits")
    draw_legend_above(figure)
    return figure


def compute_appendix_threshold(scores: NDArray, alpha: float) -> float:
    """For comparison only: the paper's appendix rounds the rank up and excludes ties, so it can under-cover.

    The result is the smallest number above the appendix's quantile, to be used like the result of `compute_threshold`.
    """
    rank = min(math.ceil(to_fraction(alpha) * (len(scores) + 1)), len(scores))
    return float(np.nextafter(np.partition(scores, rank - 1)[rank - 1], math.inf)) if rank else -math.inf


def tabulate_appendix_rule(sizes: Iterable[int], alpha: float) -> pd.DataFrame:
    """Each rule's exact coverage without ties, where a new score is equally likely to fall in any of n + 1 gaps."""
    rows = []
    for size in sizes:
        scores, gaps = np.arange(size), np.arange(size + 1) - 0.5
        valid, appendix = (
            np.mean(gaps >= rule(scores, alpha)) for rule in (compute_threshold, compute_appendix_threshold)
        )
        rows.append((size, 1 - alpha, valid, appendix, 1 / (size + 1)))
    return pd.DataFrame(
        rows,
        columns=["calibration_count", "target", "valid_rule_coverage", "appendix_rule_coverage", "max_coverage_loss"],
    )


def tabulate_coverage_by_size(
    holdout: ScoredSamples, classes: list[str], alpha: Alpha, repeats: int, seed: int
) -> pd.DataFrame:
    """Each rule's mean coverage when only a few of a class's cases are used to calibrate, and the rest to test."""
    rules = {VALID_RULE: compute_threshold, APPENDIX_RULE: compute_appendix_threshold}
    rows = []
    for (label, rate), conformity_scores in zip(
        pd.Series(alpha, classes).items(), extract_conformity_scores(holdout.scores, holdout.labels), strict=True
    ):
        sizes = [size for size in (5, 10, 20, 50, 100, 200, 500) if size < len(conformity_scores)]
        coverages: dict[tuple[int, str], list] = {(size, name): [] for size in sizes for name in rules}
        rng = np.random.default_rng(seed)
        for _ in range(repeats):
            shuffled = rng.permutation(conformity_scores)
            for (size, name), results in coverages.items():
                results.append(np.mean(shuffled[size:] >= rules[name](shuffled[:size], rate)))
        rows += [(label, size, name, np.mean(results)) for (size, name), results in coverages.items()]
    return pd.DataFrame(rows, columns=["class", "calibration_count", "rule", "mean_coverage"])


def score_unstratified_forest(analysis: Analysis) -> ScoredSamples:
    """Holdout scores from a forest like the paper's, whose bootstrap keeps the training class proportions."""
    cohort = analysis.cohort
    parameters = {"sample_sizes": cohort.y("training").value_counts().to_dict(), "oob_score": False}
    # These trees are three times the paper's size, so a large file has only some of them in memory at a time.
    batch_count = min(math.ceil(len(cohort.y("training")) / MAX_ROWS_IN_ONE_BATCH), analysis.n_trees)
    votes = []
    for index, trees in enumerate(np.array_split(range(analysis.n_trees), batch_count)):
        forest = analysis.make_model_factory("forest")(analysis.seed + index)
        holdout = score_holdout(fit_estimator(forest.set_params(n_estimators=len(trees), **parameters), cohort), cohort)
        votes.append(np.rint(holdout.scores * len(trees)))
    return replace(holdout, scores=np.sum(votes, axis=0) / analysis.n_trees)


def predict_pooled_sets(test: ScoredSamples, calibration: ScoredSamples, alpha: Alpha) -> NDArray[np.bool_]:
    """Ordinary conformal sets, whose thresholds come from all classes' conformity scores together."""
    pooled_scores = np.concatenate(extract_conformity_scores(calibration.scores, calibration.labels))
    return apply_thresholds(
        test.scores, np.array([compute_threshold(pooled_scores, rate) for rate in np.atleast_1d(alpha)])
    )


def compare_pooled_with_mondrian(
    holdout_by_model: dict[str, ScoredSamples], classes: list[str], alpha: Alpha, repeats: int, seed: int
) -> pd.DataFrame:
    """For each classifier's scores, each class's mean coverage with Mondrian and with pooled thresholds.

    The unnamed index is MONDRIAN or POOLED.
    """

    def measure_trial(trial: Trial) -> dict[tuple[str, str], NDArray]:
        pooled_sets = predict_pooled_sets(trial.test, trial.calibration, alpha)
        results = {}
        for method, sets in {MONDRIAN: trial.predict_test_sets(alpha), POOLED: pooled_sets}.items():
            metrics = measure_sets(sets, trial.test.labels)
            results[method, "mean_coverage"] = metrics.class_coverage
            results[method, "mean_set_size"] = metrics.mean_set_size
        return results

    tables = {}
    for name, holdout in holdout_by_model.items():
        results = run_trials(iter_resplits(holdout, repeats, seed), measure_trial, len(holdout))
        for method in (MONDRIAN, POOLED):
            means = {key: compute_defined_mean(results[method, key]) for key in ("mean_coverage", "mean_set_size")}
            tables[method, name] = pd.DataFrame({"set_method": f"{method}, {name}", "class": classes} | means)
    return pd.concat(tables).droplevel([1, 2])


def find_lowest_coverage(table: pd.DataFrame) -> pd.Series:
    """The row with the lowest mean coverage."""
    return table.iloc[table["mean_coverage"].argmin()]
