"""Formats the summary that `fit` and `calibrate` print: the thresholds, and their coverage and accuracy."""

import numpy as np
import pandas as pd

from risksets.data.disclosure import MIN_GROUP_SIZE, SUPPRESSION_NOTE
from risksets.evaluation.assessment import Assessment
from risksets.reporting.checks import format_confidence, format_recall


def format_calibration_summary(assessment: Assessment, sample_name: str) -> str:
    """`sample_name` is "holdout" or "calibration"."""
    cohort = assessment.cohort
    test = assessment.test
    rule = assessment.rule
    is_suppressed = bool(cohort.find_suppressed(np.zeros(len(test)), test.row_indices))
    lines = [f"Each class's target coverage and threshold, and its coverage of the {sample_name} cases:"]
    for index, (label, alpha) in enumerate(zip(cohort.classes, cohort.study.alphas, strict=True)):
        threshold = rule.thresholds[index]
        fraction = _format_fraction(assessment.metrics.covered_counts[index], assessment.metrics.class_counts[index])
        condition = f"score at least {threshold:.3g}" if np.isfinite(threshold) else "no threshold, so in every set"
        coverage_text = "" if is_suppressed else f"; covered {fraction}"
        lines.append(f"  {label} ({100 * (1 - alpha):g}%): {condition}{coverage_text}")
    if cohort.study.confidence:
        lines.append(format_confidence(cohort.study.confidence))
    if is_suppressed:
        lines.append(f"No outcomes are shown, since there are fewer than {MIN_GROUP_SIZE} {sample_name} people.")
    else:
        by_set = assessment.tabulate_by_set().set_index("set")
        lines.append(f"How often each set held the true class of a {sample_name} case:")
        lines += [
            f"  {name}: {_format_fraction(*counts)}"
            for name, *counts in by_set[["correct_count", "sample_count"]].itertuples()
        ]
        lines += [SUPPRESSION_NOTE] if by_set["correct_count"].isna().any() else []
    is_most_serious = assessment.assigned == 0
    lines.append(
        f"The decision rule is {rule.name}. It assigns {cohort.classes[0]} to "
        f"{_format_fraction(is_most_serious.sum(), len(test))} of the {sample_name} cases."
    )
    return "\n".join([*lines, "" if is_suppressed else format_recall(assessment)]).strip()


def _format_fraction(numerator: int, denominator: int) -> str:
    if pd.isna(numerator):
        return f"(blank) of {denominator:,}"
    return f"{numerator:,} of {denominator:,}" + (f" ({numerator / denominator:.0%})" if denominator else "")
