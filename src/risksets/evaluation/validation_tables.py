"""The tables of a validation study: ranking, observed outcomes and errors, overall and by group."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.study import REVIEW_LABEL, DecisionRule
from risksets.estimators.conformal.sets import is_in_caseload
from risksets.evaluation.assessment import OVERALL, Assessment
from risksets.evaluation.intervals import estimate_proportion
from risksets.evaluation.ranking import estimate_auc
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.suppression import find_suppressed_cells

BY_ASSIGNED, BY_SCORE = "Assigned class", "Score"
SCORE_BANDS = ["Highest fifth", "Second fifth", "Middle fifth", "Fourth fifth", "Lowest fifth"]


def iter_group_masks(cases: ScoredSamples, cohort: Cohort) -> Iterator[tuple[str, str, NDArray[np.bool_]]]:
    """Everyone, and then each group of each grouping."""
    yield OVERALL, OVERALL, np.ones(len(cases), bool)
    yield from cohort.groupings.iter_masks(cases.row_indices)


def tabulate_auc(cases: ScoredSamples, cohort: Cohort) -> pd.DataFrame:
    """In each group, the AUC of each class against the rest."""
    return pd.DataFrame(
        {"grouping": grouping, "group": group, "class": label, "sample_count": (cases.labels[mask] == index).sum()}
        | estimate_auc(cases.scores[mask, index], cases.labels[mask] == index, cohort.design_effect)
        for grouping, group, mask in iter_group_masks(cases, cohort)
        for index, label in enumerate(cohort.classes)
    )


def assign_score_bands(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """An index into SCORE_BANDS. Equal scores share a band, so the bands can differ in size."""
    edges = np.quantile(scores, np.arange(1, len(SCORE_BANDS)) / len(SCORE_BANDS), method="lower")
    return len(edges) - np.searchsorted(edges, scores)


def find_hidden_cells(levels: NDArray, cases: ScoredSamples, cohort: Cohort, hidden_levels: Collection = ()) -> set:
    """`find_suppressed_cells`, and in every group the levels that are small overall or are in `hidden_levels`."""
    small_levels = cohort.find_suppressed(levels, cases.row_indices, [np.ones(len(cases), bool)])
    everywhere = {
        (*names, level) for *names, _ in iter_group_masks(cases, cohort) for level in {*hidden_levels, *small_levels}
    }
    return everywhere | find_suppressed_cells(levels, cases.row_indices, cohort)


def find_hidden_assignments(assessment: Assessment) -> set:
    return find_hidden_cells(assessment.assigned, assessment.test, assessment.cohort, assessment.suppressed_classes)


def tabulate_outcome_rates(assessment: Assessment, ranked: ScoredSamples) -> pd.DataFrame:
    """Each class's observed rate by assigned class, and by band of the most serious class's score among `ranked`."""
    cohort = assessment.cohort
    bands = assign_score_bands(ranked.scores[:, 0])
    assigned_names = [*cohort.classes, REVIEW_LABEL]
    bases = {
        BY_ASSIGNED: (assessment.test, assessment.assigned, assigned_names, find_hidden_assignments(assessment)),
        BY_SCORE: (ranked, bands, SCORE_BANDS, find_hidden_cells(bands, ranked, cohort)),
    }
    tables = []
    for basis, (cases, levels, names, hidden_cells) in bases.items():
        for grouping, group, mask in iter_group_masks(cases, cohort):
            for level in sorted(np.unique(levels), key=lambda level: level % len(names)):
                counts = np.bincount(cases.labels[mask & (levels == level)], minlength=len(cohort.classes))
                shown_counts = np.where((grouping, group, level) in hidden_cells, np.nan, counts)
                row = {"basis": basis, "grouping": grouping, "group": group, "level": names[level]}
                rates = estimate_proportion(shown_counts, counts.sum(), "rate", cohort.design_effect)
                tables.append(pd.DataFrame(row | {"class": cohort.classes, "sample_count": counts.sum()} | rates))
    return pd.concat(tables, ignore_index=True)


def tabulate_errors(assessment: Assessment) -> pd.DataFrame:
    """In each group, the precision, recall and false positive rate of assigning the most serious class."""
    cohort, hidden_cells = assessment.cohort, find_hidden_assignments(assessment)
    is_assigned, is_positive = assessment.assigned == 0, assessment.test.labels == 0
    fractions = {
        "precision": (is_positive, is_assigned),
        "recall": (is_assigned, is_positive),
        "false_positive_rate": (is_assigned, ~is_positive),
    }
    rows = []
    for grouping, group, mask in iter_group_masks(assessment.test, cohort):
        for measure, (is_counted, is_eligible) in fractions.items():
            flags = is_counted[mask & is_eligible]
            count = np.nan if (grouping, group, 0) in hidden_cells else flags.sum()
            row = {"grouping": grouping, "group": group, "measure": measure, "sample_count": len(flags)}
            rows.append(row | _to_floats(estimate_proportion(count, len(flags), design_effect=cohort.design_effect)))
    return pd.DataFrame(rows)


def tabulate_caseloads(assessment: Assessment) -> pd.DataFrame:
    """Under each rule that the study allows: the load, and the recall of the most serious class."""
    cohort, test = assessment.cohort, assessment.test
    shown_masks: list[NDArray[np.bool_]] = [np.zeros(len(test), bool)]
    rows = {}
    for name in sorted(get_args(DecisionRule.__value__), key=lambda name: name != assessment.rule.name):
        if name == "capacity" and assessment.rule.capacity_threshold is None:
            continue
        other = replace(assessment, rule=replace(assessment.rule, name=name))
        is_assigned, counts = other.assigned == 0, other.count_recall()
        # Two rules' recalls would subtract to the outcomes of the cases on which they differ.
        differences = (test.row_indices[is_assigned != mask] for mask in shown_masks)
        is_shown = counts and not any(
            cohort.find_suppressed(np.zeros(len(indices)), indices) for indices in differences
        )
        shown_masks += [is_assigned] if is_shown else []
        caseload = estimate_proportion(
            is_in_caseload(other.assigned).sum(), len(test), "caseload", cohort.design_effect
        )
        rows[name] = _to_floats(caseload) | {"recall": counts[0] / counts[1] if counts and is_shown else np.nan}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("rule")


def _to_floats(estimate: dict[str, NDArray]) -> dict[str, float]:
    return {key: float(value) for key, value in estimate.items()}
