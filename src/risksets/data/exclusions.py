"""Counts the rows that a cohort excludes, by group."""

import numpy as np
import pandas as pd

from risksets.data.cohort import Cohort
from risksets.data.disclosure import find_suppressed
from risksets.data.splits import get_subject_ids
from risksets.data.study import Study


def join_groups(membership: pd.DataFrame, cases: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Each case's groups with its person and outcome: the columns that `count_exclusions_by_group` needs."""
    return pd.concat([membership, cases[cases.columns.intersection([study.person, study.outcome])]], axis=1)


def count_exclusions_by_group(cohort: Cohort, excluded: pd.DataFrame) -> pd.DataFrame:
    """Count the `excluded` cases by group, and by class too if disclosure control allows it."""
    study = cohort.study
    categories = {}
    if len(excluded):
        categories = {name: groups.categories for name, groups in cohort.groupings.items()}
        labelled = excluded[excluded[study.outcome].notna()]
        if len(labelled) and not find_suppressed(np.zeros(len(labelled)), get_subject_ids(labelled, study)):
            categories[study.outcome] = cohort.classes
    rows = [(name, group, (excluded[name] == group).sum()) for name, groups in categories.items() for group in groups]
    return pd.DataFrame(rows, columns=["grouping", "group", "excluded_count"])
