"""A calibrated model's results on labelled cases, for the agency's report, `fit`, `evaluate` and `calibrate`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.study import REVIEW_LABEL
from risksets.estimators.conformal.calibration import Alpha, apply_thresholds
from risksets.estimators.conformal.sets import REVIEW, map_set_names
from risksets.evaluation import coverage
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.intervals import estimate_proportion
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts, SetMetrics, measure_sets
from risksets.evaluation.suppression import find_suppressed_classes, find_suppressed_coverage, find_suppressed_sets

OVERALL = "All"


@dataclass(frozen=True)
class Assessment:
    cohort: Cohort
    test: ScoredSamples
    rule: CalibratedRule
    #: The number of cases of each class that set the thresholds.
    calibration_counts: NDArray[np.intp]
    alpha: Alpha

    @cached_property
    def sets(self) -> NDArray[np.bool_]:
        return apply_thresholds(self.test.scores, self.rule.thresholds)

    @cached_property
    def metrics(self) -> SetMetrics:
        return measure_sets(self.sets, self.test.labels)

    @cached_property
    def assigned(self) -> NDArray[np.intp]:
        return self.rule.assign_classes(self.test.scores)

    @cached_property
    def by_class(self) -> pd.DataFrame:
        return self._tabulate_coverage(self.metrics)

    def tabulate_by_group(self) -> pd.DataFrame:
        """Coverage of each class, overall and then in each group. A group's interval assumes no difference."""
        tables = {(OVERALL, OVERALL): self.by_class}
        for grouping, all_groups in self.cohort.groupings.items():
            groups = all_groups[self.test.row_indices]
            counts = SetCounts.from_sets(self.sets, self.test.labels, groups).by_group.counts
            for group, group_counts in zip(groups.categories, counts, strict=True):
                tables[grouping, group] = self._tabulate_coverage(SetMetrics(group_counts))
        table = pd.concat(tables, names=["grouping", "group"]).astype({"covered_count": "Int64"})
        suppressed_cells = find_suppressed_coverage(self.sets, self.test.row_indices, self.cohort)
        table.loc[[cell in suppressed_cells for cell in table.index], ["covered_count", "coverage"]] = np.nan
        return table

    def tabulate_by_set(self) -> pd.DataFrame:
        """For each issued set: its count, and how often it contains the true class."""
        issued_counts = self.metrics.issued_counts
        names = {code: name for code, name in map_set_names(self.cohort.classes).items() if issued_counts[code]}
        sample_counts = issued_counts[list(names)]
        is_suppressed = [code in self.suppressed_sets for code in names]
        correct_counts = np.where(is_suppressed, np.nan, self.metrics.correct_counts[list(names)])
        set_names = [name.replace("|", " or ") for name in names.values()]
        columns = {"set": set_names, "sample_count": sample_counts, "correct_count": pd.array(correct_counts, "Int64")}
        accuracy = estimate_proportion(correct_counts, sample_counts, "accuracy", self.cohort.design_effect)
        return pd.DataFrame(columns | accuracy)

    def tabulate_by_assigned(self) -> pd.DataFrame:
        """For each assigned class: its count, and how many of those cases belong to it."""
        rows = []
        for index, label in [*enumerate(self.cohort.classes), (REVIEW, REVIEW_LABEL)]:
            if len(labels := self.test.labels[self.assigned == index]):
                is_shown = index != REVIEW and index not in self.suppressed_classes
                confirmed_count = (labels == index).sum() if is_shown else None
                rows.append((label, len(labels), len(labels) / len(self.test), confirmed_count))
        return pd.DataFrame(rows, columns=["assigned_class", "sample_count", "proportion", "confirmed_count"]).astype(
            {"confirmed_count": "Int64"}
        )

    def count_recall(self) -> tuple[int, int] | None:
        """How many cases of the most serious class are assigned it, out of how many; None if that may not be shown."""
        is_assigned = self.assigned[self.test.labels == 0] == 0
        if not len(is_assigned) or 0 in self.suppressed_classes:
            return None
        return int(is_assigned.sum()), len(is_assigned)

    @cached_property
    def suppressed_sets(self) -> set[int]:
        assignments = self.rule.list_published_assignments(self.test.scores)
        return find_suppressed_sets(self.sets, self.test.row_indices, self.cohort, assignments=assignments)

    @cached_property
    def suppressed_classes(self) -> set[int]:
        return find_suppressed_classes(
            self.assigned, self.sets, self.suppressed_sets, self.test.row_indices, self.cohort
        )

    def tabulate_assigned_by_group(self) -> pd.DataFrame:
        """How many of each group were assigned the most serious class."""
        rows = []
        for grouping, group, group_mask in self.cohort.groupings.iter_masks(self.test.row_indices):
            assigned_count = (self.assigned[group_mask] == 0).sum()
            row = {"grouping": grouping, "group": group, "sample_count": group_mask.sum()}
            row[f"assigned:{self.cohort.classes[0]}"] = assigned_count
            rows.append(
                row | estimate_proportion(assigned_count, group_mask.sum(), "proportion", self.cohort.design_effect)
            )
        return pd.DataFrame(rows)

    def _tabulate_coverage(self, metrics: SetMetrics) -> pd.DataFrame:
        table = coverage.compare_with_acceptance_interval(
            metrics, self.rule.thresholds, self.calibration_counts, self.alpha, self.cohort
        )
        counts = {"sample_count": metrics.class_counts, "covered_count": metrics.covered_counts}
        results = table[["coverage", "acceptance_lower", "acceptance_upper", "acceptance_result"]]
        return pd.DataFrame(counts | {"target": 1 - np.asarray(self.alpha)}, table.index).join(results)
