"""Compares the model with the tool in use, on the cases that have both scores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.intervals import Z95, compute_defined_mean
from risksets.evaluation.ranking import estimate_auc_difference
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.validation_tables import find_hidden_assignments, find_hidden_cells, iter_group_masks

COLUMNS = [
    "grouping",
    "group",
    "measure",
    "sample_count",
    "model_value",
    "baseline_value",
    "difference",
    "lower",
    "upper",
]


def get_baseline_scores(cases: ScoredSamples, cohort: Cohort) -> NDArray[np.float64]:
    return cohort.cases[cohort.study.baseline].to_numpy(float)[cases.row_indices]


def select_highest(scores: NDArray, count: int) -> NDArray[np.float64]:
    """Each case's probability of being among the `count` highest scores, if ties are broken at random."""
    _, ranks, tie_counts = np.unique(-scores, return_inverse=True, return_counts=True)
    return np.clip((count - (tie_counts.cumsum() - tie_counts)) / tie_counts, 0, 1)[ranks]


def compare_auc(cases: ScoredSamples, cohort: Cohort, class_count: int = 1) -> dict[str, float]:
    """`estimate_auc_difference` for being in one of the first `class_count` classes."""
    baseline = get_baseline_scores(cases, cohort)
    paired = cases[np.isfinite(baseline)]
    scores, is_positive = paired.scores[:, :class_count].sum(axis=1), paired.labels < class_count
    difference = estimate_auc_difference(scores, baseline[np.isfinite(baseline)], is_positive, cohort.design_effect)
    return {"sample_count": len(paired)} | difference


def compare_with_baseline(assessment: Assessment, ranked: ScoredSamples) -> pd.DataFrame:
    """By group: the AUCs on `ranked`, and the errors and moves if the baseline fills the rule's own caseload."""
    cohort = assessment.cohort
    class_counts = {f"auc_of:{cohort.classes[0]}": 1}
    if len(cohort.classes) > 2:
        class_counts[f"auc_of:anything but {cohort.classes[-1]}"] = len(cohort.classes) - 1
    rows = [
        {"grouping": grouping, "group": group, "measure": measure} | compare_auc(ranked[mask], cohort, class_count)
        for measure, class_count in class_counts.items()
        for grouping, group, mask in iter_group_masks(ranked, cohort)
    ]
    return pd.DataFrame([*rows, *_compare_assignments(assessment)], columns=COLUMNS)


def _compare_assignments(assessment: Assessment) -> Iterator[dict]:
    cohort = assessment.cohort
    baseline = get_baseline_scores(assessment.test, cohort)
    has_both = np.isfinite(baseline)
    cases, is_positive = assessment.test[has_both], assessment.test.labels[has_both] == 0
    by_model = (assessment.assigned[has_both] == 0).astype(float)
    by_baseline = select_highest(baseline[has_both], int(by_model.sum()))
    hidden_groups = {cell[:2] for cell in find_hidden_assignments(assessment) if cell[2] == 0}
    hidden_groups |= {cell[:2] for cell in find_hidden_cells(by_baseline >= 0.5, cases, cohort)}
    for grouping, group, mask in iter_group_masks(cases, cohort):
        eligible = {
            "recall": mask & is_positive,
            "false_positive_rate": mask & ~is_positive,
            "assigned_most_serious": mask,
        }
        for measure, is_eligible in eligible.items():
            row = {"grouping": grouping, "group": group, "measure": measure, "sample_count": is_eligible.sum()}
            if measure == "assigned_most_serious" or (grouping, group) not in hidden_groups:
                row |= _estimate_paired_means(by_model[is_eligible], by_baseline[is_eligible], cohort.design_effect)
            yield row
        moves = {"model_value": by_model * (1 - by_baseline), "baseline_value": by_baseline * (1 - by_model)}
        row = {"grouping": grouping, "group": group, "measure": "exclusively_assigned", "sample_count": mask.sum()}
        yield row | {key: float(compute_defined_mean(values[mask])) for key, values in moves.items()}


def _estimate_paired_means(by_model: NDArray, by_baseline: NDArray, design_effect: float) -> dict[str, float]:
    if len(by_model) < 2:
        return {}
    differences = by_model - by_baseline
    difference, margin = differences.mean(), Z95 * np.sqrt(design_effect * differences.var(ddof=1) / len(differences))
    interval = {"difference": difference, "lower": difference - margin, "upper": difference + margin}
    return {"model_value": by_model.mean(), "baseline_value": by_baseline.mean()} | interval
