"""The thresholds that a study asks for, and the groups that have too few cases to set one."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.normalization import normalize_label
from risksets.estimators.conformal.calibration import Alpha, compute_covering_thresholds, get_min_calibration_size
from risksets.evaluation.scored_samples import ScoredSamples


class CoverShortfall(NamedTuple):
    """A group of a `cover` column that has too few calibration cases of a class for a threshold."""

    column: str
    group: str
    label: str
    required_count: int


def compute_study_thresholds(calibration: ScoredSamples, alpha: Alpha, cohort: Cohort) -> NDArray[np.float64]:
    """A threshold for each class, lowered for the study's `confidence` and the groups of its `cover`.

    A threshold that excludes no calibration case, such as a score of 0, counts as none: it is -∞.
    """
    all_groups = [cohort.groupings.get_recorded(name) for name in cohort.study.cover]
    groupings = [(groups.codes[calibration.row_indices], len(groups.categories)) for groups in all_groups]
    thresholds = compute_covering_thresholds(
        calibration.scores, calibration.labels, alpha, groupings, cohort.confidence
    )
    return np.where((calibration.scores < thresholds).any(axis=0), thresholds, -np.inf)


def find_cover_shortfalls(
    cohort: Cohort, alphas: Alpha, expected_groups: Mapping[str, list[str]] = frozendict()
) -> Iterator[CoverShortfall]:
    """Each group's first class with too few calibration cases. `expected_groups` may have no cases at all."""
    row_indices = cohort.select_rows("calibration").index
    labels = cohort.get_labels("calibration")
    required_counts = [
        get_min_calibration_size(alpha, cohort.confidence) for alpha in np.broadcast_to(alphas, len(cohort.classes))
    ]
    for column in cohort.study.cover:
        groups = cohort.groupings.get_recorded(column)[row_indices]
        present = set(map(normalize_label, groups.categories))
        absent = [name for name in expected_groups.get(column, []) if normalize_label(name) not in present]
        for group in [*groups.categories, *absent]:
            counts = np.bincount(labels[groups == group], minlength=len(required_counts))
            for index in np.flatnonzero(counts < required_counts)[:1]:
                yield CoverShortfall(column, group, cohort.classes[index], required_counts[index])
