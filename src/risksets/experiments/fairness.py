"""Coverage by group within each class, with thresholds by class alone and by group and class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.groups import NOT_RECORDED
from risksets.estimators.conformal.calibration import Alpha, Calibration
from risksets.estimators.conformal.sets import REVIEW, resolve_sets
from risksets.evaluation.gap_tests import ANY_CLASS, append_total, list_comparisons
from risksets.evaluation.intervals import bootstrap_statistic, compute_defined_mean, divide_or_nan
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts, SetMetrics
from risksets.evaluation.trials import Trial, iter_resplits, run_trials, summarize_trials
from risksets.reporting import plots
from risksets.reporting.formatting import format_percent

BY_CLASS = "By class"
BY_GROUP = "By group and class"
SETS = "Sets"
TOP_CLASS = "Top class"
#: A bootstrap of fewer cases than this gives far too narrow an interval.
MIN_RESAMPLED_CASES = 20
MAX_PLOTTED_GROUPS = 10


class GroupResults(NamedTuple):
    """Means over repeated splits of the same subjects."""

    #: By grouping, calibration, group and class.
    coverage: pd.Series
    #: Set sizes and assigned classes, by grouping, group and calibration.
    effects: pd.DataFrame


def predict_sets_by_group(
    test: ScoredSamples, calibration: ScoredSamples, groups: pd.Categorical, alpha: Alpha
) -> NDArray[np.bool_]:
    """Sets from a threshold for each group and class."""
    group_codes = groups.codes[calibration.row_indices]
    by_group = Calibration(calibration.scores, calibration.labels, group_codes, len(groups.categories))
    return by_group.predict_sets(test.scores, alpha, groups.codes[test.row_indices])


def compare_calibrations(
    holdout: ScoredSamples,
    groupings: Mapping[str, pd.Categorical],
    classes: list[str],
    alpha: Alpha,
    repeats: int,
    seed: int,
) -> GroupResults:
    groupings = dict(groupings)

    def count_sets(trial: Trial) -> dict[tuple[str, str], NDArray]:
        test, by_class = trial.test, trial.predict_test_sets(alpha)
        counts = {}
        for name, groups in groupings.items():
            by_group = predict_sets_by_group(test, trial.calibration, groups, alpha)
            for method, sets in {BY_CLASS: by_class, BY_GROUP: by_group}.items():
                counts[name, method] = SetCounts.from_sets(sets, test.labels, groups[test.row_indices]).by_group.counts
        return counts

    coverage, effects = {}, {}
    for (name, method), counts in run_trials(iter_resplits(holdout, repeats, seed), count_sets, len(holdout)).items():
        metrics, index = SetMetrics(counts), groupings[name].categories
        coverage[name, method] = pd.DataFrame(compute_defined_mean(metrics.class_coverage), index, classes).stack()
        effects[name, method] = pd.DataFrame(_compute_effects(metrics, classes), index)
    row_order = [
        (name, group, method)
        for name, groups in groupings.items()
        for group in groups.categories
        for method in (BY_CLASS, BY_GROUP)
    ]
    return GroupResults(
        pd.concat(coverage, names=["grouping", "calibration", "group", "class"]).rename("mean_coverage"),
        pd.concat(effects, names=["grouping", "calibration", "group"]).swaplevel().loc[row_order],
    )


def _compute_effects(metrics: SetMetrics, classes: list[str]) -> dict[str, NDArray]:
    assigned = resolve_sets(metrics.membership, "most-serious")
    by_split = {
        "mean_set_size": metrics.mean_set_size,
        **{f"assigned:{label}": metrics.compute_mean(assigned == index) for index, label in enumerate(classes)},
        "review_proportion": metrics.compute_mean(assigned == REVIEW),
    }
    return {key: compute_defined_mean(values) for key, values in by_split.items()}


def compare_with_top_class(trials: list[Trial], cohort: Cohort, grouping: str, alpha: Alpha) -> pd.DataFrame:
    """In each class, each group's coverage minus the reference group's: for the sets, and for the top class."""
    groups = cohort.groupings[grouping]
    groups = groups.set_categories(groups.categories.drop(NOT_RECORDED, errors="ignore"))

    def measure_trial(trial: Trial) -> dict[tuple[str, str, str], float]:
        cases, gaps = trial.holdout, {}
        for rule, sets in {SETS: trial.predict_holdout_sets(alpha), TOP_CLASS: cases.top_class_sets}.items():
            coverage = SetCounts.from_sets(sets, cases.labels, groups[cases.row_indices]).by_group.class_coverage
            gaps[rule] = pd.DataFrame(coverage[1:] - coverage[0], groups.categories[1:], cohort.classes).stack()
        return pd.DataFrame(gaps).stack().to_dict()

    return summarize_trials(run_trials(trials, measure_trial), ["group", "class", "rule"])


def plot_gaps_by_rule(table: pd.DataFrame) -> Figure:
    return plots.plot_dots(
        table, "estimate", "group", hue="rule", panel="class", intervals=True, reference=(0, ""), xlabel="Gap to White"
    )


def plot_coverage(coverage: pd.Series, targets: pd.Series, titles: dict[str, str]) -> Figure:
    table = coverage.reset_index().replace({"grouping": titles})
    table = table[table.groupby(["grouping", "calibration", "class"]).cumcount() < MAX_PLOTTED_GROUPS]
    table["group"] = table["grouping"] + ": " + table["group"]
    return plots.plot_dots(
        table, "mean_coverage", "group", hue="calibration", panel="class", reference=(targets, "Target")
    )


def estimate_coverage_gaps(
    holdout: ScoredSamples, groups: pd.Categorical, classes: list[str], alpha: Alpha, resamples: int, seed: int
) -> pd.DataFrame:
    """Each group's coverage against the reference group's, in each class, as a difference and as a ratio."""
    index = pd.MultiIndex.from_product([["difference", "ratio"], list(list_comparisons(groups)), [*classes, ANY_CLASS]])

    def measure_groups(sample: ScoredSamples) -> SetMetrics:
        sets = sample.predict_sets(sample, alpha)
        return SetCounts.from_sets(sets, sample.labels, groups[sample.row_indices]).by_group

    def compute_gaps(indices: NDArray) -> pd.Series:
        metrics = measure_groups(holdout[indices])
        reference, *others = np.column_stack([metrics.class_coverage, metrics.coverage])
        return pd.Series(np.ravel([others - reference, divide_or_nan(others, reference)]), index)

    estimates = bootstrap_statistic(compute_gaps, holdout.subject_ids, resamples, seed)
    differences = estimates.loc["difference"].rename(columns={"estimate": "difference"})
    ratios = estimates.loc["ratio"].set_axis(["ratio", "ratio_lower", "ratio_upper"], axis=1)
    table = differences.join(ratios).rename_axis(["comparison", "class"])
    reference_counts, *other_counts = append_total(measure_groups(holdout).class_counts)
    table.insert(0, "sample_count", np.minimum(other_counts, reference_counts).ravel())
    table.loc[table["sample_count"] < MIN_RESAMPLED_CASES, ["lower", "upper", "ratio_lower", "ratio_upper"]] = np.nan
    return table


def format_gap(results: GroupResults, gap: pd.Series, groups: pd.Categorical, title: str, most_serious: str) -> str:
    """One row of the gaps in words, with each group's rate of `most_serious` under both calibrations."""
    grouping, comparison, label = gap.name
    pair = list_comparisons(groups)[comparison]
    worse, better = pair if gap["difference"] < 0 else pair[::-1]
    size = f"{100 * abs(gap['difference']):.0f} points"
    if gap[["lower", "upper"]].notna().all():
        lower, upper = sorted(100 * np.sign(gap["difference"]) * gap[["lower", "upper"]])
        size += f" (95% interval {lower:z.0f} to {upper:z.0f})"
    population = "over all classes" if label == ANY_CLASS else f"among people whose true class is {label}"
    assigned = results.effects[f"assigned:{most_serious}"][grouping]

    def format_assigned(method: str) -> str:
        return " and ".join(f"{format_percent(assigned[group, method])} of “{group}”" for group in (worse, better))

    return (
        f"{title}: {population}, the group “{worse}” is covered less often than “{better}”, by {size}. Taking each "
        f"set's most serious class assigns {most_serious} to {format_assigned(BY_CLASS)}. With thresholds for each "
        f"group it would be {format_assigned(BY_GROUP)}."
    )
