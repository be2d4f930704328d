"""Coverage in one split, which the paper does not report: by true class, and by group and class."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.estimators.conformal.calibration import Alpha, apply_thresholds
from risksets.evaluation.coverage_distribution import (
    compute_acceptance_interval,
    compute_undercoverage_p_value,
    is_undercovered,
)
from risksets.evaluation.intervals import estimate_proportion
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts, SetMetrics, measure_sets
from risksets.evaluation.suppression import find_suppressed_coverage
from risksets.evaluation.thresholds import compute_study_thresholds

BELOW = "below"
WITHIN = "within"
ABOVE = "above"


def tabulate_class_coverage(
    calibration: ScoredSamples, test: ScoredSamples, alpha: Alpha, cohort: Cohort, period_count: int = 1
) -> pd.DataFrame:
    """`compare_with_acceptance_interval` for the `test` cases, with thresholds from the `calibration` cases."""
    thresholds = compute_study_thresholds(calibration, alpha, cohort)
    metrics = measure_sets(apply_thresholds(test.scores, thresholds), test.labels)
    return compare_with_acceptance_interval(metrics, thresholds, calibration.class_counts, alpha, cohort, period_count)


def compare_with_acceptance_interval(
    test: SetMetrics,
    thresholds: NDArray,
    calibration_counts: NDArray,
    alpha: Alpha,
    cohort: Cohort,
    period_count: int = 1,
) -> pd.DataFrame:
    """Each class's coverage and acceptance interval. They hold jointly for the classes of `period_count` tables."""
    coverage = test.class_coverage
    counts = calibration_counts, test.class_counts
    comparison_count = len(cohort.classes) * period_count
    lower, upper = np.vectorize(compute_acceptance_interval)(*counts, alpha, cohort.design_effect, comparison_count)
    p_values = np.vectorize(compute_undercoverage_p_value)(
        *counts, np.nan_to_num(coverage), alpha, cohort.design_effect
    )
    conditions = [np.isnan(coverage), is_undercovered(p_values, comparison_count), coverage > upper]
    columns = {
        "calibration_count": calibration_counts,
        "threshold": np.where(np.isfinite(thresholds), thresholds, np.nan),
        "test_count": test.class_counts,
        "coverage": coverage,
        "acceptance_lower": lower,
        "acceptance_upper": upper,
        "acceptance_result": np.select(conditions, ["", BELOW, ABOVE], WITHIN),
        "undercoverage_p_value": p_values,
    }
    return pd.DataFrame(columns, pd.Index(cohort.classes, name="class"))


def find_undercovered_classes(table: pd.DataFrame) -> list[str]:
    return list(table.index[table["acceptance_result"] == BELOW].unique())


def tabulate_group_coverage(
    sets: NDArray[np.bool_], test: ScoredSamples, thresholds: pd.Series, cohort: Cohort
) -> pd.DataFrame:
    """Coverage within each group and true class."""
    suppressed_cells = find_suppressed_coverage(sets, test.row_indices, cohort)
    tables = []
    for grouping, all_groups in cohort.groupings.items():
        groups = all_groups[test.row_indices]
        metrics = SetCounts.from_sets(sets, test.labels, groups).by_group
        index = pd.MultiIndex.from_product([[grouping], groups.categories, cohort.classes])
        sample_counts = metrics.class_counts.ravel()
        columns = {"threshold": thresholds[index.get_level_values(-1)].to_numpy(), "sample_count": sample_counts}
        covered_counts = np.where([cell in suppressed_cells for cell in index], np.nan, metrics.covered_counts.ravel())
        coverage = estimate_proportion(covered_counts, sample_counts, "coverage", cohort.design_effect)
        tables.append(pd.DataFrame(columns | coverage, index))
    return pd.concat(tables).rename_axis(["grouping", "group", "class"]).reset_index()
