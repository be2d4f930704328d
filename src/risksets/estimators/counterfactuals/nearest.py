"""Exact counterfactuals for a regression forest: the nearest feasible input with a lower prediction."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping
from itertools import combinations
from math import ceil, floor, inf, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from risksets.errors import InputError
from risksets.estimators.counterfactuals.flat_forest import flatten_forest
from risksets.estimators.counterfactuals.grid import Axis, search_grid
from risksets.estimators.counterfactuals.pipeline import ForestPipeline
from risksets.estimators.frames import as_pandas

#: The maximum grid size, at 8 bytes per cell.
MAX_CELLS = 50_000_000
#: The maximum number of integers in the range of one unlocked feature.
MAX_VALUES = 1_000_000
_RESULT_COLUMNS = ["prediction", "distance", "status"]


def counterfactuals(
    pipeline: Any,
    cases: pd.DataFrame | ArrayLike,
    target: ArrayLike,
    *,
    reference: pd.DataFrame | ArrayLike,
    locked: Iterable[Hashable] = (),
    increasing: Iterable[Hashable] = (),
    ranges: Mapping[Hashable, tuple[float, float]] | None = None,
    penalty: float | None = None,
) -> pd.DataFrame:
    """Find, for each case, the nearest feasible input whose prediction is at most `target`.

    A feature keeps its value, or moves to an integer within the range of `reference` or to one of its levels. Distance
    is the sum of squared changes in standard deviations of `reference`, plus 1 for each category changed. Ties go to
    the lower prediction, then to the lower value (or first level, sorted) in the pipeline's column order.

    Parameters
    ----------
    pipeline : Pipeline or regression forest
        A fitted model whose last step is a RandomForestRegressor or ExtraTreesRegressor.
    cases : DataFrame or array-like
        The unencoded inputs to start from.
    target : float or array-like of shape (n_cases,)
        The upper bound on the prediction.
    reference : DataFrame or array-like
        Unencoded data that define each feature's range, levels and standard deviation.
    locked, increasing : iterable of hashable
        Features that must not change, and features that must not decrease.
    ranges : mapping of feature to (low, high), optional
        Inclusive bounds on the result.
    penalty : float, optional
        If given, minimise (prediction − target)² + penalty × distance instead. The result may then exceed `target`.

    Returns
    -------
    DataFrame
        The columns of `cases`, plus `prediction`, `distance` and `status`. The status is "optimal", or "infeasible"
        if no input qualifies. An infeasible case is returned unchanged, at infinite distance.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X = pd.DataFrame({"priors": range(10)})
    >>> forest = RandomForestRegressor(1, bootstrap=False).fit(X, X["priors"])
    >>> result = counterfactuals(forest, X.tail(1), 4, reference=X)
    >>> result[["priors", "prediction", "status"]].to_dict("records")
    [{'priors': 4, 'prediction': 4.0, 'status': 'optimal'}]
    """
    cases, reference = as_pandas(cases), as_pandas(reference)
    model = ForestPipeline(pipeline, pd.DataFrame(cases).columns)
    cases, reference = _validate_frame(cases, "cases", model), _validate_frame(reference, "reference", model)
    targets = _validate_targets(target, cases.index)
    locked = _validate_names(locked, "locked", cases)
    increasing = _validate_names(increasing, "increasing", cases)
    ranges = _validate_ranges(ranges or {}, cases)
    if conflicting_columns := cases.columns.intersection(_RESULT_COLUMNS).tolist():
        raise InputError(
            f"`cases` must not have columns that the result adds; got {conflicting_columns}. Rename or drop them."
        )
    if penalty is not None and not (isinstance(penalty, Real) and 0 < penalty < inf):
        raise InputError(f"`penalty` must be a positive number, not {penalty!r}.")
    if reference.empty:
        raise InputError(f"`reference` must not be empty; got shape {reference.shape}.")
    if cases.empty:
        return cases.assign(prediction=np.nan, distance=np.nan, status="")
    categories = {name for name in cases if name in model.categorical_inputs or _is_category(cases[name])}
    if mismatched_features := [
        name for name in model.inputs if name in model.used_inputs and _has_type_mismatch(cases[name], reference[name])
    ]:
        raise InputError(
            f"{mismatched_features[0]!r} must be numeric in both `cases` and `reference`, or in neither; got dtypes "
            f"{cases[mismatched_features[0]].dtype} and {reference[mismatched_features[0]].dtype}."
        )
    if unordered_features := [name for name in (*increasing, *ranges) if name in categories]:
        raise InputError(
            "`increasing` and `ranges` must name numeric features; got the categorical feature "
            f"{unordered_features[0]!r}."
        )
    _reject_one_hot_columns(reference[[name for name in model.inputs if name in model.used_inputs]], locked)

    domains = {
        name: _build_level_domain(cases[name], reference[name])
        if name in categories
        else _build_integer_domain(cases[name], reference[name], ranges.get(name, (-inf, inf)))
        for name in model.inputs
        if name in model.used_inputs and name not in locked
    }
    forest = flatten_forest(model.forest)
    split_thresholds = [
        np.unique(forest.threshold[forest.column == column]) for column in range(model.forest.n_features_in_)
    ]
    free_axes = {
        name: _build_free_axis(model, split_thresholds, cases, domain, name in increasing)
        for name, domain in domains.items()
    }
    in_range = pd.DataFrame({name: cases[name].between(*ranges[name]) for name in ranges if name not in free_axes})
    locked_axis = _build_locked_axis(
        model.encode(cases), split_thresholds, list(free_axes.values()), in_range.to_numpy(bool, na_value=False)
    )
    _check_grid_size(locked_axis, free_axes)
    values, grid_predictions = search_grid(forest, [locked_axis, *free_axes.values()], targets, penalty)

    is_feasible = ~np.isnan(grid_predictions)
    result = cases.copy()
    distance = np.zeros(len(cases))
    for (name, domain), new_values in zip(domains.items(), values.T[1:], strict=True):
        current_values = domain.coordinates[domain.current_index]
        new_values = np.where(is_feasible, new_values, current_values)
        result[name] = domain.values.iloc[np.searchsorted(domain.coordinates, new_values)].set_axis(cases.index)
        distance += (
            new_values != current_values if name in categories else ((new_values - current_values) / domain.scale) ** 2
        )
    prediction = model.predict(result)
    if not np.array_equal(prediction[is_feasible], grid_predictions[is_feasible]):
        raise InputError(
            "The predictions of `pipeline` must equal the mean of its trees for an exact search; they differ for "
            f"{(prediction != grid_predictions)[is_feasible].sum():,} case(s)."
        )
    status = np.where(is_feasible, "optimal", "infeasible")
    return result.assign(prediction=prediction, distance=np.where(is_feasible, distance, inf), status=status)


class _Domain(NamedTuple):
    """The values of one unlocked feature: the allowed new values and the cases' current values."""

    values: pd.Series
    coordinates: NDArray  # (values,) ascending: the numeric values, or 0, 1, 2… for levels
    current_index: NDArray[np.intp]  # (cases,) each case's index in `values`
    is_current_feasible: NDArray[np.bool_]  # (cases,)
    allowed_range: tuple[float, float]  # the inclusive bounds on new coordinates
    scale: float  # the standard deviation, or NaN for a categorical feature


def _build_integer_domain(current_values: pd.Series, reference: pd.Series, bounds: tuple[float, float]) -> _Domain:
    case_values = current_values.to_numpy(float, na_value=np.nan)
    reference_values = reference.dropna().to_numpy(float)
    if not len(reference_values) or not all(
        np.isfinite(part).all() and (part % 1 == 0).all() for part in (case_values, reference_values)
    ):
        raise InputError(
            f"Unlocked feature {current_values.name!r} must be integer-valued in `cases` and `reference`; got "
            "fractions or missing values. Add it to `locked`, or convert it to integer units."
        )
    low, high = ceil(max(reference_values.min(), bounds[0])), floor(min(reference_values.max(), bounds[1]))
    if high - low >= MAX_VALUES:
        raise InputError(
            f"Unlocked feature {current_values.name!r} must span at most {MAX_VALUES:,} integers; got "
            f"{high - low + 1:,}. Add it to `locked`, or narrow it with `ranges`."
        )
    scale = reference_values.std(ddof=1) if np.ptp(reference_values) else 0.0
    if not scale:  # A constant feature has no unit of distance, so its range of new values is empty.
        low, high = 1, 0
        scale = 1.0
    coordinates = np.union1d(np.arange(low, max(low, high + 1)), case_values)
    values = _cast_like(coordinates.astype(np.int64), current_values)
    is_current_feasible = (bounds[0] <= case_values) & (case_values <= bounds[1])
    return _Domain(
        values, coordinates, np.searchsorted(coordinates, case_values), is_current_feasible, (low, high), scale
    )


def _build_level_domain(current_values: pd.Series, reference: pd.Series) -> _Domain:
    if current_values.isna().any():
        raise InputError(
            f"Unlocked feature {current_values.name!r} must have no missing values in `cases`; got "
            f"{current_values.isna().sum():,}. Add it to `locked`, or impute them."
        )
    reference_levels = sorted(reference.dropna().unique().tolist(), key=lambda level: (isinstance(level, str), level))
    levels = pd.Index(list(dict.fromkeys([*reference_levels, *current_values.unique().tolist()])))
    indices = levels.get_indexer(current_values)
    is_current_feasible = np.ones(len(current_values), dtype=bool)
    return _Domain(
        _cast_like(levels, current_values),
        np.arange(len(levels)),
        indices,
        is_current_feasible,
        (0, len(reference_levels) - 1),
        np.nan,
    )


def _cast_like(values: ArrayLike, current_values: pd.Series) -> pd.Series:
    """Cast `values` to the dtype of `current_values`, unless that dtype cannot represent them."""
    uncast = pd.Series(values, name=current_values.name)
    if isinstance(current_values.dtype, pd.CategoricalDtype):
        new_levels = [level for level in uncast if level not in current_values.cat.categories]
        return uncast.astype(
            current_values.cat.add_categories(new_levels).dtype if new_levels else current_values.dtype
        )
    try:
        cast_values = uncast.astype(current_values.dtype)
    except TypeError, ValueError:
        return uncast
    return cast_values if (cast_values == uncast).all() else uncast


def _count_thresholds_below(encoded: NDArray, split_thresholds: list[NDArray], columns: NDArray) -> NDArray:
    """Count the thresholds below each value. Rows with equal counts follow the same path in every tree."""
    counts = [np.searchsorted(split_thresholds[column], encoded[:, column].astype(float)) for column in columns]
    return np.column_stack([np.zeros(len(encoded), dtype=np.intp), *counts])


def _build_free_axis(
    model: ForestPipeline, split_thresholds: list[NDArray], cases: pd.DataFrame, domain: _Domain, is_increasing: bool
) -> Axis:
    probe = cases[model.inputs].iloc[np.zeros(len(domain.values), dtype=int)].reset_index(drop=True)
    probe[domain.values.name] = domain.values
    encoded = model.encode(probe)
    columns = np.flatnonzero((encoded != encoded[0]).any(axis=0))
    # Consecutive values with no threshold between them form one cell. Each level is a separate cell.
    threshold_counts = _count_thresholds_below(encoded, split_thresholds, columns)
    is_cell_start = np.diff(threshold_counts, axis=0, prepend=-1).any(axis=1) | np.isnan(domain.scale)
    is_cell_end = np.roll(is_cell_start, -1)
    spans = np.column_stack([domain.coordinates[is_cell_start], domain.coordinates[is_cell_end]]).astype(float)
    current_values = domain.coordinates[domain.current_index]
    low, high = domain.allowed_range
    current_cell = np.where(domain.is_current_feasible, np.cumsum(is_cell_start)[domain.current_index] - 1, -1)
    min_values = np.maximum(current_values, low) if is_increasing else np.full(len(current_values), low)
    return Axis(
        columns, encoded[is_cell_start][:, columns], spans, domain.scale, current_values, current_cell, min_values, high
    )


def _build_locked_axis(
    encoded: NDArray, split_thresholds: list[NDArray], free_axes: list[Axis], in_range: NDArray[np.bool_]
) -> Axis:
    """Build one axis for all locked columns, with a cell per combination of values that the forest distinguishes."""
    columns = np.setdiff1d(np.arange(len(split_thresholds)), [column for axis in free_axes for column in axis.columns])
    _, first_indices, cell_indices = np.unique(
        _count_thresholds_below(encoded, split_thresholds, columns), axis=0, return_index=True, return_inverse=True
    )
    current_cell = np.where(in_range.all(axis=1), cell_indices, -1) if in_range.size else cell_indices
    min_values = np.full(len(cell_indices), inf)  # An empty range of new values.
    return Axis(
        columns,
        encoded[first_indices][:, columns],
        np.zeros((len(first_indices), 2)),
        np.nan,
        cell_indices,
        current_cell,
        min_values,
        -inf,
    )


def _check_grid_size(locked_axis: Axis, free_axes: dict[Hashable, Axis]) -> None:
    sizes = {name: len(axis.spans) for name, axis in free_axes.items()}

    def count_cells(to_lock: list[Hashable]) -> int:
        n_locked_cells = np.unique(
            [locked_axis.current_value, *(free_axes[name].current_cell for name in to_lock)], axis=1
        ).shape[1]
        return n_locked_cells * prod(size for name, size in sizes.items() if name not in to_lock)

    if count_cells([]) > MAX_CELLS:
        names_by_size = sorted(sizes, key=lambda name: -sizes[name])
        suggested_locks = next(
            (
                names_by_size[:count]
                for count in range(len(names_by_size))
                if count_cells(names_by_size[:count]) <= MAX_CELLS
            ),
            names_by_size,
        )
        fewer_cases_hint = ", pass fewer cases" if prod(sizes.values()) <= MAX_CELLS else ""
        raise InputError(
            f"An exact search would exceed the limit of {MAX_CELLS:,} cells. Lock {suggested_locks} as "
            f"well{fewer_cases_hint}, or narrow features with `ranges`. The largest cell counts are "
            f"{ {name: sizes[name] for name in names_by_size[:5]} }."
        )


def _reject_one_hot_columns(reference: pd.DataFrame, locked: list[Hashable]) -> None:
    """Reject unlocked one-hot columns: they change independently, so a result could have two levels or none."""
    indicators = {
        name: (column == 1).to_numpy(bool)
        for name, column in reference.items()
        if set(column.dropna().unique().tolist()) == {0, 1} and column.notna().all()
    }
    for first, second in combinations(indicators, 2):
        if (first in locked and second in locked) or (indicators[first] & indicators[second]).any():
            continue
        expected_overlap = indicators[first].sum() * indicators[second].mean()
        if expected_overlap >= 5 or (indicators[first] | indicators[second]).all() or _has_common_prefix(first, second):
            raise InputError(
                f"{first!r} and {second!r} are never both 1, like one-hot columns of one category, so changing them "
                "separately could produce an impossible input. Pass the category as one column, with a "
                "OneHotEncoder inside the pipeline, or lock all of its columns."
            )


def _has_common_prefix(first: Hashable, second: Hashable) -> bool:
    """Detect names such as race_Asian and race_Other, whose levels may be too rare to detect from their counts."""
    prefix = str(first).rpartition("_")[0]
    return bool(prefix) and prefix == str(second).rpartition("_")[0]


def _is_category(column: pd.Series) -> bool:
    return is_bool_dtype(dtype := column.infer_objects().dtype) or not is_numeric_dtype(dtype)


def _has_type_mismatch(current_values: pd.Series, reference: pd.Series) -> bool:
    """Return whether exactly one of `current_values` and `reference` has numeric values, regardless of dtype."""
    unique_values = [pd.Series(values.dropna().unique().tolist()) for values in (current_values, reference)]
    return len({is_numeric_dtype(values) for values in unique_values if len(values)}) > 1


def _validate_frame(data: Any, parameter_name: str, model: ForestPipeline) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        if np.ndim(data) != 2 or np.shape(data)[1] != len(model.inputs):
            raise InputError(
                f"`{parameter_name}` must be a frame, or an array of shape (n_cases, {len(model.inputs)}); got shape "
                f"{np.shape(data)}."
            )
        data = pd.DataFrame(data, columns=model.inputs).infer_objects()
    if missing_columns := [name for name in model.inputs if name not in data]:
        raise InputError(f"`{parameter_name}` lacks the columns {missing_columns}, which `pipeline` requires.")
    if data.columns.has_duplicates:
        raise InputError(
            f"`{parameter_name}` must have unique column names; got duplicates "
            f"{data.columns[data.columns.duplicated()].tolist()}."
        )
    return data


def _validate_targets(target: Any, index: pd.Index) -> NDArray[np.float64]:
    try:
        if isinstance(target, pd.Series) and not target.index.equals(index):
            target = target.reindex(index)
        targets = np.broadcast_to(np.asarray(target, dtype=float), len(index)).copy()
    except TypeError, ValueError:
        raise InputError(
            f"`target` must be one number, or one for each of the {len(index)} cases; got {reprlib.repr(target)}."
        ) from None
    if not np.isfinite(targets).all():
        raise InputError(
            f"`target` must be finite; got {(~np.isfinite(targets)).sum():,} non-finite value(s). A Series is aligned "
            "with `cases` by index."
        )
    return targets


def _validate_names(provided: Iterable[Hashable], parameter_name: str, cases: pd.DataFrame) -> list[Hashable]:
    names: list[Hashable] = [provided] if isinstance(provided, str) else list(provided)
    if unknown_names := [name for name in names if name not in cases]:
        raise InputError(
            f"`{parameter_name}` must name columns of `cases`, {cases.columns.tolist()}; got {unknown_names}."
        )
    return names


def _validate_ranges(provided: Mapping[Hashable, Any], cases: pd.DataFrame) -> dict[Hashable, tuple[float, float]]:
    if not isinstance(provided, Mapping):
        raise InputError(f'`ranges` must map features to bounds, as in {{"age": (18, 65)}}; got {provided!r}.')
    for name in _validate_names(provided, "ranges", cases):
        bounds = provided[name]
        is_numeric_pair = np.shape(bounds) == (2,) and all(isinstance(bound, Real) for bound in bounds)
        if not (is_numeric_pair and bounds[0] <= bounds[1] and bounds[0] < inf and bounds[1] > -inf):
            raise InputError(f"`ranges[{name!r}]` must be two numbers, the lower first; got {bounds!r}.")
    return {name: (float(low), float(high)) for name, (low, high) in provided.items()}
