from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.data.groups import MIN_GROUP_SIZE, assign_groups, pool_groups
from risksets.data.study import Study


def pool_columns(subject_ids=None, labelled_mask=None, **columns):
    groups = pd.DataFrame(columns)
    if subject_ids is None:
        subject_ids = np.arange(len(groups))
    if labelled_mask is None:
        labelled_mask = np.ones(len(groups), bool)
    return pool_groups(groups, subject_ids, [labelled_mask])


def count_pooled_groups(*counts):
    return pool_columns(race=np.repeat(list("ABCD"[: len(counts)]), counts))["race"].value_counts().to_dict()


def test_small_groups_are_pooled_anonymously_and_with_next_smallest_if_still_too_small():
    assert count_pooled_groups(99, 30, 20, 10) == {"A": 99, "B": 30, "Smaller groups": 30}
    assert count_pooled_groups(99, 40, 1) == {"A": 99, "B (with smaller groups)": 41}
    assert list(pool_columns(race=np.repeat(list("AB"), [99, 29]))) == []


def test_group_size_counts_labelled_subjects_and_not_rows():
    race = np.repeat(list("ABC"), [60, 50, 40])
    row_indices = np.arange(150)
    assert pool_columns(race=race)["race"].nunique() == 3
    assert pool_columns(race=race, subject_ids=row_indices.clip(max=120))["race"].nunique() == 2
    assert pool_columns(race=race, labelled_mask=row_indices < 120)["race"].nunique() == 2


def test_pooling_prevents_differencing_between_nested_columns():
    office = np.repeat(["N1", "N2", "N3", "S1", "S2", "S3"], [100, 90, 2, 100, 80, 29])
    pooled = pool_columns(office=office, region=[name[0] for name in office])
    assert find_min_difference(pooled) >= MIN_GROUP_SIZE
    assert list(pooled) == ["office", "region"]


def find_min_difference(groups):
    """Return the smallest nonzero symmetric difference between unions of two columns' groups, by brute force."""

    def list_union_masks(column):
        names = column.unique()
        return [column.isin(subset) for size in range(len(names) + 1) for subset in combinations(names, size)]

    pairs = [product(list_union_masks(groups[a]), list_union_masks(groups[b])) for a, b in combinations(groups, 2)]
    differences = [(first != second).sum() for pair in pairs for first, second in pair]
    return min(filter(None, differences), default=MIN_GROUP_SIZE)


@given(st.lists(st.sampled_from([0, 0, 0, 1, 12, 40, 80]), min_size=12, max_size=12).filter(any))
def test_no_group_or_difference_of_groups_is_below_min_group_size(counts):
    first, second = np.repeat(list(product("abcd", "xyz")), counts, axis=0).T
    pooled = pool_columns(first=first, second=second)
    assert all(column.value_counts().min() >= MIN_GROUP_SIZE for _, column in pooled.items())
    assert find_min_difference(pooled) >= MIN_GROUP_SIZE


@pytest.mark.parametrize(("value_count", "expected_group_count"), [(5, 5), (28, 4)])
def test_large_close_values_get_distinct_groups(value_count, expected_group_count):
    study = Study(outcome="y", classes=["a", "b"], predictors=["code"], audit_predictors=["code"])
    groups = assign_groups(pd.DataFrame({"code": 20_200_101.0 + np.arange(value_count)}), study)
    assert groups["code"].nunique() == expected_group_count
