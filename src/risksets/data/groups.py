"""Assigns cases to reporting groups, and pools groups so that no table discloses a few subjects' outcomes."""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.sparse import csgraph, csr_array

from risksets.data.disclosure import MIN_GROUP_SIZE, find_suppressed
from risksets.data.study import Study

SMALLER_GROUPS = "smaller groups"
#: The group of cases whose value is missing. They are not excluded.
NOT_RECORDED = "Not recorded"
#: A numeric column with more unique values than this is binned.
MAX_UNBINNED_VALUES = 5


def assign_groups(cases: pd.DataFrame, study: Study, included_mask: pd.Series | None = None) -> pd.DataFrame:
    """Return each case's group in each grouping. Bin edges are the quartiles of `included_mask`'s cases, or of all."""
    columns = {}
    for name in study.groupings:
        column = cases[name]
        if pd.api.types.is_numeric_dtype(column):
            column = _bin_values(column, column if included_mask is None else column[included_mask])
        columns[name] = column.astype("str").fillna(NOT_RECORDED)
    return pd.DataFrame(columns, cases.index)


def _bin_values(values: pd.Series, included_values: pd.Series) -> pd.Series:
    """Bin `values` at the quartiles of `included_values`, or only format them if those have few unique values."""
    if included_values.nunique() <= MAX_UNBINNED_VALUES:
        return values.map("{:.12g}".format, na_action="ignore")
    second_largest = included_values[included_values < included_values.max()].max()  # The last bin must not be empty.
    edges = np.unique(included_values.quantile([0.25, 0.5, 0.75], "lower").clip(upper=second_largest))
    is_integer = (included_values.dropna() % 1 == 0).all()
    inner_labels = [
        f"{low + 1:.12g} to {high:.12g}" if is_integer else f"Over {low:.12g} to {high:.12g}"
        for low, high in pairwise(edges)
    ]
    return pd.cut(
        values, [-np.inf, *edges, np.inf], labels=[f"Up to {edges[0]:.12g}", *inner_labels, f"Over {edges[-1]:.12g}"]
    )


def pool_groups(groups: pd.DataFrame, subject_ids: NDArray, sample_masks: Sequence[NDArray[np.bool_]]) -> pd.DataFrame:
    """Return each case's group in each column, after pooling. A column that is left with one group is dropped.

    `sample_masks` are disjoint, such as the splits. Every table is computed from a union of them, so groups are pooled
    until each sample passes disclosure control separately: no group in it is below `MIN_GROUP_SIZE`, and no difference
    between two columns' groups leaves fewer subjects than that.
    """
    is_included = np.any(sample_masks, axis=0)
    included_groups = groups[is_included].reset_index(drop=True)
    subject_ids = subject_ids[is_included]
    masks = [mask[is_included] for mask in sample_masks]
    sizes = {
        name: count_subjects(included_groups[[name]], subject_ids).reindex(groups[name].unique(), fill_value=0)
        for name in groups
    }
    pooled_by_column = {
        name: _add_empty_groups(find_suppressed(included_groups[name], subject_ids, masks), sizes[name])
        for name in groups
    }

    def apply_pooling(rows: pd.DataFrame) -> pd.DataFrame:
        columns = {
            name: rows[name].mask(rows[name].isin(pooled), _format_pool_name(pooled, sizes[name]))
            for name, pooled in pooled_by_column.items()
        }
        return pd.DataFrame({name: column for name, column in columns.items() if column.nunique() > 1}, rows.index)

    while merge := next(
        filter(
            None, (_find_differencing_merge(apply_pooling(included_groups[mask]), subject_ids[mask]) for mask in masks)
        ),
        None,
    ):
        name, merged_groups = merge
        pooled_by_column[name] |= merged_groups & set(sizes[name].index)
    return apply_pooling(groups)


def count_subjects(groups: pd.DataFrame, subject_ids: NDArray) -> pd.Series:
    """Count the unique subjects in each combination of the columns' values."""
    return pd.Series(subject_ids, groups.index).groupby([groups[name] for name in groups]).nunique()


def _add_empty_groups(pooled: set, sizes: pd.Series) -> set[str]:
    """Return `pooled` plus the groups of size 0. If `pooled` is empty, they are pooled with the smallest group."""
    empty_groups = set(sizes.index[sizes == 0])
    nonzero_sizes = sizes[sizes > 0].sort_index()
    return (
        pooled
        | empty_groups
        | ({nonzero_sizes.idxmin()} if empty_groups and not pooled and len(nonzero_sizes) else set())
    )


def _format_pool_name(pooled: set[str], sizes: pd.Series) -> str:
    """Join the groups' names, omitting those below `MIN_GROUP_SIZE`, since such a name may identify a person."""
    names = sorted(group for group in pooled if sizes[group] >= MIN_GROUP_SIZE)
    if not names:
        return SMALLER_GROUPS.capitalize()
    joined_names = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"{joined_names} (with {SMALLER_GROUPS})" if len(names) < len(pooled) else joined_names


def _find_differencing_merge(groups: pd.DataFrame, subject_ids: NDArray) -> tuple[str, set[str]] | None:
    """Return a column and two of its groups to pool, if a difference of groups leaves too few subjects."""
    columns_by_group_count = groups.nunique().sort_values(ascending=False, kind="stable").index
    for finer, coarser in combinations(columns_by_group_count, 2):
        shared_counts = count_subjects(groups[[finer, coarser]], subject_ids).unstack(fill_value=0)
        if side_masks := _find_small_cut(shared_counts.to_numpy()):
            sizes = shared_counts.sum(axis=1)
            return finer, {sizes[mask].idxmin() for mask in side_masks}
    return None


def _find_small_cut(shared_counts: NDArray) -> list[NDArray[np.bool_]]:
    """Return row masks for both sides of a cut below `MIN_GROUP_SIZE` in the table `shared_counts`, or [].

    The groups are nodes, and an edge's capacity is the number of subjects that its two groups share. A difference of
    groups leaves the subjects whose edges cross a cut of this graph, and the minimum cut equals the maximum flow.
    """
    if not ((shared_counts > 0) & (shared_counts < MIN_GROUP_SIZE)).any():
        return []
    row_count, column_count = shared_counts.shape
    capacities = np.block(
        [[np.zeros((row_count, row_count)), shared_counts], [shared_counts.T, np.zeros((column_count, column_count))]]
    )
    graph = csr_array(capacities.astype(np.int32))
    _, component_labels = csgraph.connected_components(graph)
    for target in range(row_count):
        is_connected = component_labels[:row_count] == component_labels[target]
        source = int(is_connected.argmax())
        if source == target:
            continue
        flow = csgraph.maximum_flow(graph, source, target)
        if flow.flow_value < MIN_GROUP_SIZE:
            reachable_nodes = csgraph.breadth_first_order(graph - flow.flow > 0, source, return_predecessors=False)
            is_source_side = np.isin(np.arange(row_count), reachable_nodes)
            return [is_source_side, is_connected & ~is_source_side]
    return []
