"""Tests each group's coverage against a reference group's, with a familywise error rate of 5% in a whole study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.stats import hypergeom

from risksets.estimators.conformal.calibration import apply_thresholds
from risksets.estimators.conformal.sets import encode_sets
from risksets.evaluation.intervals import adjust_holm, estimate_proportion
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts

ANY_CLASS = "Any class"
SIGNIFICANCE_LEVEL = 0.05
INJECTED_GAPS = [0.05, 0.1, 0.2]

#: (4, comparisons): a group's covered count and sample count, then the same two for its reference group.
type Counts = NDArray[np.intp]


def append_total(counts: NDArray) -> NDArray:
    """`counts` of shape (groups, classes), with a last column for ANY_CLASS."""
    return np.column_stack([counts, counts.sum(axis=1)])


def list_comparisons(groups: pd.Categorical) -> dict[str, tuple[str, str]]:
    """By the name of each comparison, its group and the reference group, which is the first category."""
    reference, *others = groups.categories
    return {f"{group} against {reference}": (group, reference) for group in others}


def compute_fisher_p_values(counts: Counts) -> NDArray[np.float64]:
    """Fisher's exact test, made two-sided by doubling the smaller tail."""
    covered_count, sample_count, reference_covered_count, reference_count = counts
    distribution = hypergeom(sample_count + reference_count, covered_count + reference_covered_count, sample_count)
    return np.fmin(2 * np.minimum(distribution.cdf(covered_count), distribution.sf(covered_count - 1)), 1)


class GapTests:
    """Every group against its reference, in each class and overall. One case of each subject is tested."""

    def __init__(
        self, holdout: ScoredSamples, thresholds: NDArray, groupings: Mapping[str, pd.Categorical], classes: list[str]
    ) -> None:
        self.cases = holdout.select_first_cases()
        # The thresholds ignore the groups, so under the null hypothesis every permutation of them is equally likely.
        self.set_codes = encode_sets(apply_thresholds(self.cases.scores, thresholds))
        self.groupings = dict(groupings)
        self.classes = classes
        keys = [
            (name, comparison, label)
            for name, groups in self.groupings.items()
            for comparison in list_comparisons(groups)
            for label in [*classes, ANY_CLASS]
        ]
        self.index = pd.MultiIndex.from_tuples(keys, names=["grouping", "comparison", "class"])

    def tabulate_results(self) -> pd.DataFrame:
        p_values = adjust_holm(compute_fisher_p_values(self._count_comparisons(self.cases.row_indices)))
        columns = {"adjusted_p_value": p_values, "is_significant": p_values <= SIGNIFICANCE_LEVEL}
        return pd.DataFrame(columns, self.index)

    def simulate_power(self, repeats: int, seed: int) -> pd.DataFrame:
        """With the groups permuted: the familywise error rate, and the power against each injected gap.

        A gap is injected into the first comparison, one class at a time, by uncovering some of that group's cases.
        """
        rng = np.random.default_rng(seed)
        permutations = (rng.permutation(self.cases.row_indices) for _ in range(repeats))
        counts = np.stack([self._count_comparisons(row_indices) for row_indices in permutations], axis=1)
        p_values = compute_fisher_p_values(counts)
        rejections = {(0.0, ANY_CLASS): (adjust_holm(p_values) <= SIGNIFICANCE_LEVEL).any(axis=1).sum()}
        for gap in INJECTED_GAPS:
            for class_index, label in enumerate(self.classes):
                injected_counts = counts[:, :, class_index].copy()
                covered_count, sample_count, *_ = injected_counts
                removal_rate = min(gap * sample_count.sum() / max(covered_count.sum(), 1), 1)
                covered_count -= rng.binomial(covered_count, removal_rate)
                injected_p_values = p_values.copy()
                injected_p_values[:, class_index] = compute_fisher_p_values(injected_counts)
                rejections[gap, label] = (adjust_holm(injected_p_values)[:, class_index] <= SIGNIFICANCE_LEVEL).sum()
        index = pd.MultiIndex.from_tuples(rejections, names=["injected_effect", "class"])
        return pd.DataFrame(estimate_proportion(list(rejections.values()), repeats, "study_rejection_rate"), index)

    def _count_comparisons(self, row_indices: NDArray) -> Counts:
        """The counts if each case had the groups of the cohort's case at its entry of `row_indices`."""
        columns = []
        for groups in self.groupings.values():
            counts = SetCounts.from_codes(self.set_codes, self.cases.labels, len(self.classes), groups[row_indices])
            covered = append_total(counts.by_group.covered_counts)
            totals = append_total(counts.by_group.class_counts)
            columns.append(np.reshape(np.broadcast_arrays(covered[1:], totals[1:], covered[:1], totals[:1]), (4, -1)))
        return np.hstack(columns).astype(np.intp)
