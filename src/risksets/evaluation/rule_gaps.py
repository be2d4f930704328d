"""Tests whether a decision rule's errors on the most serious class differ between groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from risksets.data.cohort import Cohort
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.gap_tests import compute_fisher_p_values, list_comparisons
from risksets.evaluation.intervals import adjust_holm
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.validation_tables import find_hidden_cells

#: Familywise. It is low because these tests add to the false alarms of the tests of coverage.
SIGNIFICANCE_LEVEL = 0.01


class RuleGap(NamedTuple):
    grouping: str
    #: True for a gap in recall, and False for one in the false positive rate.
    is_recall: bool
    #: The proportion assigned the most serious class in the two groups, ascending.
    rates: pd.Series
    is_suppressed: bool


def find_rule_gaps(holdout: ScoredSamples, rule: CalibratedRule, cohort: Cohort) -> list[RuleGap]:
    """The most significant gap of each grouping and measure, by Fisher's test on one case of each subject.

    Under the most-serious rule, recall is coverage, which `GapTests` covers.
    """
    cases = holdout.select_first_cases()
    assigned = rule.assign_classes(cases.scores)
    hidden_cells = find_hidden_cells(assigned, cases, cohort)
    gaps, counts = [], []
    for grouping, all_groups in cohort.groupings.items():
        groups = all_groups[cases.row_indices]
        for is_recall in [False] if rule.name == "most-serious" else [False, True]:
            is_eligible = (cases.labels == 0) == is_recall
            by_group = pd.Series(assigned == 0)[is_eligible].groupby(groups[is_eligible], observed=False)
            table = by_group.agg(["sum", "size", "mean"])
            for pair in list_comparisons(groups).values():
                rows = table.loc[list(pair)]
                is_suppressed = any((grouping, group, 0) in hidden_cells for group in pair)
                gaps.append(RuleGap(grouping, is_recall, rows["mean"].sort_values(kind="stable"), is_suppressed))
                counts.append(rows[["sum", "size"]].to_numpy().ravel())
    p_values = adjust_holm(compute_fisher_p_values(np.array(counts).T))
    strongest: dict[tuple[str, bool], RuleGap] = {}
    for index in np.argsort(p_values, kind="stable")[: (p_values < SIGNIFICANCE_LEVEL).sum()]:
        strongest.setdefault((gaps[index].grouping, gaps[index].is_recall), gaps[index])
    return list(strongest.values())
