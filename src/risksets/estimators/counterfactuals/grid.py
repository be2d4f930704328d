"""Tabulate a forest's prediction for every feasible input on one grid, and search that grid exactly.

A forest is constant between its thresholds, so each input's values fall into a few cells. The leaf values are
accumulated on the grid of cells once, for all cases. Each case is then solved by branch and bound: fix one axis at a
time, nearest cell first, and prune a branch as soon as its lowest prediction cannot improve the objective.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_kernel
from risksets.estimators.counterfactuals.flat_forest import FlatForest

#: Objectives within this relative tolerance are tied: they differ only by summation order.
TIE_TOLERANCE = 1e-12
#: Cells filled per block: few enough to stay in the CPU cache from one tree to the next.
BLOCK_CELLS = 2**17


class Axis(NamedTuple):
    """One dimension of the grid. Its values are integers, or the level indices of a categorical feature."""

    columns: NDArray[np.intp]  # the forest's columns that this axis determines
    encoded: NDArray[np.float32]  # (cells, columns) their values in each cell
    spans: NDArray[np.float64]  # (cells, 2) the first and last value in each cell
    scale: float  # a change costs (change / scale)², or 1 if this is NaN
    current_value: NDArray  # (cases,) each case's value
    current_cell: NDArray[np.intp]  # (cases,) its cell, or -1 if the current value is infeasible
    min_value: NDArray  # (cases,) the minimum new value
    max_value: float  # the maximum new value


def search_grid(
    forest: FlatForest, axes: list[Axis], targets: NDArray[np.float64], penalty: float | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the optimal values, of shape (cases, axes), and their predictions, which are NaN for infeasible cases.

    The first axis stays outermost. Ties go to the lower prediction, then to lower values in the order of `axes`.
    """
    # The longest axis goes innermost, where memory is contiguous.
    order = [0, *sorted(range(1, len(axes)), key=lambda axis_index: len(axes[axis_index].spans))]
    sorted_axes = [axes[axis_index] for axis_index in order]
    inverse_order = np.argsort(order)
    sizes = np.array([len(axis.spans) for axis in sorted_axes])
    spans = np.zeros((len(axes), sizes.max(), 2))
    encoded = np.zeros((sum(len(axis.columns) for axis in axes), sizes.max()), dtype=np.float32)
    axis_by_column = np.zeros(len(encoded), dtype=np.intp)
    for depth, axis in enumerate(sorted_axes):
        spans[depth, : sizes[depth]] = axis.spans
        encoded[axis.columns, : sizes[depth]] = axis.encoded.T
        axis_by_column[axis.columns] = depth

    # Level d of `lower_bounds` is the lowest prediction for each combination of cells on the axes up to d.
    level_offsets = np.cumsum([0, *np.cumprod(sizes)])
    lower_bounds = np.zeros(level_offsets[-1])
    levels = np.split(lower_bounds, level_offsets[1:-1])
    cells = np.tile(np.arange(sizes.max()), (len(sizes), 1))
    block_length = max(1, BLOCK_CELLS // sizes[1:].prod())
    for block_start in range(0, sizes[0], block_length):
        begin, end = np.r_[block_start, 0 * sizes[1:]], np.r_[min(block_start + block_length, sizes[0]), sizes[1:]]
        _add_leaves(levels[-1], forest, sizes, encoded, axis_by_column, cells, (begin, end))
    levels[-1] /= len(forest.roots)
    for depth in range(len(axes) - 1, 0, -1):
        levels[depth].reshape(-1, sizes[depth]).min(axis=1, out=levels[depth - 1])

    def stack_field(field: str, dtype: type = float) -> NDArray:
        return np.ascontiguousarray(np.transpose([getattr(axis, field) for axis in sorted_axes]), dtype=dtype)

    axis_arrays = (
        spans,
        stack_field("scale"),
        stack_field("current_value"),
        stack_field("current_cell", np.intp),
        stack_field("min_value"),
        stack_field("max_value"),
    )
    values, predictions = _run_branch_and_bound(
        lower_bounds, level_offsets, sizes, axis_arrays, inverse_order, targets, float(penalty or 0)
    )
    return values[:, inverse_order], predictions


@compile_kernel
def _add_leaves(
    grid: NDArray,
    forest: FlatForest,
    sizes: NDArray,
    encoded: NDArray,
    axis_by_column: NDArray,
    cells: NDArray,
    block: tuple,
) -> None:
    """Add each leaf's value to the cells of `block` that reach it, in tree order so the sums equal scikit-learn's.

    A node is reached by `cells[axis, begin[axis]:end[axis]]`. Its split partitions that range, left cells first.
    """
    roots, left, right, column, threshold, value = forest
    row_buffer = np.empty(len(grid) // sizes[-1], dtype=np.intp)
    for root in roots:
        node_stack = [(root, block[0], block[1])]
        while node_stack:
            node, begin, end = node_stack.pop()
            if column[node] < 0:
                _add_to_box(grid, value[node], sizes, cells, begin, end, row_buffer)
                continue
            axis = axis_by_column[column[node]]
            middle = begin[axis]
            for cell_index in range(begin[axis], end[axis]):
                if encoded[column[node], cells[axis, cell_index]] <= threshold[node]:
                    cells[axis, middle], cells[axis, cell_index] = cells[axis, cell_index], cells[axis, middle]
                    middle += 1
            left_end, right_begin = end.copy(), begin.copy()
            left_end[axis] = right_begin[axis] = middle
            if middle < end[axis]:
                node_stack.append((right[node], right_begin, end))
            if middle > begin[axis]:
                node_stack.append((left[node], begin, left_end))


@njit
def _add_to_box(
    grid: NDArray, value: float, sizes: NDArray, cells: NDArray, begin: NDArray, end: NDArray, row_buffer: NDArray
) -> None:
    """Add `value` to every combination of the cells between `begin` and `end`. `row_buffer` is scratch space."""
    row_buffer[0] = 0
    row_count = 1
    for axis in range(len(sizes) - 1):
        width = end[axis] - begin[axis]
        for row in range(row_count - 1, -1, -1):
            offset = row_buffer[row] * sizes[axis]
            for cell_index in range(width):
                row_buffer[row * width + cell_index] = offset + cells[axis, begin[axis] + cell_index]
        row_count *= width
    # The innermost cells are processed in contiguous runs, with unsigned indices, so that the last loop vectorises.
    cell_index = begin[-1]
    while cell_index < end[-1]:
        run_length = 1
        while (
            cell_index + run_length < end[-1]
            and cells[-1, cell_index + run_length] == cells[-1, cell_index] + run_length
        ):
            run_length += 1
        for row in range(row_count):
            offset = row_buffer[row] * sizes[-1] + cells[-1, cell_index]
            for cell in range(np.uintp(offset), np.uintp(offset + run_length)):
                grid[cell] += value
        cell_index += run_length


@njit
def _list_axis_options(axis_arrays: tuple, case: int, axis: int, size: int) -> list[tuple[float, int, float]]:
    """Return the cost, index and nearest value of each feasible cell of `case` on `axis`, in ascending cost order."""
    spans, scale, current_value, current_cell, min_value, max_value = axis_arrays
    start_value = current_value[case, axis]
    unchanged_cell = current_cell[case, axis]
    options = [(0.0, unchanged_cell, start_value) for _ in range(1 if unchanged_cell >= 0 else 0)]
    for cell in range(size if min_value[case, axis] <= max_value[axis] else 0):
        first, last = max(spans[axis, cell, 0], min_value[case, axis]), min(spans[axis, cell, 1], max_value[axis])
        if cell != unchanged_cell and first <= last:
            nearest = min(max(start_value, first), last)
            cost = 1.0 if np.isnan(scale[axis]) else ((nearest - start_value) / scale[axis]) ** 2
            heappush(options, (cost, cell, nearest))
    return [heappop(options) for _ in range(len(options))]  # Compiles seconds faster than a sort.


@compile_kernel
def _run_branch_and_bound(
    lower_bounds: NDArray,
    level_offsets: NDArray,
    sizes: NDArray,
    axis_arrays: tuple,
    tie_order: NDArray,
    targets: NDArray,
    penalty: float,
) -> tuple[NDArray, NDArray]:
    """Minimise distance with prediction ≤ target, or (prediction − target)² + penalty × distance if `penalty` > 0.

    This is an iterative depth-first search with one level per axis. At each level, `next_option` indexes the options in
    ascending cost order, `path_cost` is the cost of the choices at earlier levels, and `block_index` is the grid block
    that they select. An option is pruned if its lower bound cannot improve the objective, and the rest of a level is
    pruned once its cost alone exceeds `best_objective`.
    """
    n_axes = len(sizes)
    weight = penalty if penalty else 1.0
    values = np.zeros((len(targets), n_axes))
    predictions = np.full(len(targets), np.nan)
    next_option = np.zeros(n_axes, np.intp)
    block_index = np.zeros(n_axes, np.intp)
    path_cost = np.zeros(n_axes)
    candidate = np.zeros(n_axes)
    for case, target in enumerate(targets):
        options = [_list_axis_options(axis_arrays, case, axis, sizes[axis]) for axis in range(n_axes)]
        best_objective = np.inf
        depth = 0
        next_option[0] = 0
        while depth >= 0:
            if next_option[depth] == len(options[depth]):
                depth -= 1
                continue
            cost, cell, candidate[depth] = options[depth][next_option[depth]]
            next_option[depth] += 1
            cost = path_cost[depth] + weight * cost
            if cost > best_objective * (1 + TIE_TOLERANCE):  # The remaining options cost even more.
                depth -= 1
                continue
            grid_index = block_index[depth] * sizes[depth] + cell
            lower_bound = lower_bounds[level_offsets[depth] + grid_index]
            if lower_bound > target and (
                not penalty or cost + (lower_bound - target) ** 2 > best_objective * (1 + TIE_TOLERANCE)
            ):
                continue
            if depth < n_axes - 1:
                depth += 1
                next_option[depth] = 0
                block_index[depth] = grid_index
                path_cost[depth] = cost
                continue
            objective = cost + (lower_bound - target) ** 2 if penalty else cost
            if objective < best_objective * (1 - TIE_TOLERANCE) or (
                objective <= best_objective * (1 + TIE_TOLERANCE)
                and _is_tie_winner(lower_bound, candidate, predictions[case], values[case], tie_order)
            ):
                best_objective = objective
                predictions[case] = lower_bound
                for axis in range(n_axes):
                    values[case, axis] = candidate[axis]
    return values, predictions


@njit
def _is_tie_winner(
    prediction: float, values: NDArray, best_prediction: float, best_values: NDArray, axis_order: NDArray
) -> bool:
    if prediction != best_prediction:
        return prediction < best_prediction
    for axis in axis_order:
        if values[axis] != best_values[axis]:
            return values[axis] < best_values[axis]
    return False
