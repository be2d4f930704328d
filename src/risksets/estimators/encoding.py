"""Encode a frame of predictors as float columns. A categorical predictor remains one column."""

import datetime
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.errors import InputError
from risksets.estimators.frames import is_numeric_column

#: For each predictor, its levels in code order, or None if it is numeric. A last level of None encodes missing values.
type Levels = dict[Hashable, list | None]

_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)


def infer_levels(predictors: pd.DataFrame) -> Levels:
    """Infer the levels of text and categorical columns. Numeric and boolean columns have none."""
    return {name: _infer_column_levels(column) for name, column in predictors.infer_objects().items()}


def _infer_column_levels(column: pd.Series) -> list | None:
    if is_numeric_column(column):
        return None
    if _is_ordered(column):
        return column.cat.categories.tolist()
    levels = column.dropna().unique().tolist()
    if any(isinstance(level, _TEMPORAL_TYPES) for level in levels):
        raise InputError(
            f"Predictor {column.name!r} must not contain dates or times; got dtype {column.dtype}. Convert it to a "
            "number, such as the days since an event."
        )
    return sorted(levels, key=str) + ([None] if column.isna().any() else [])


def _is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def is_categorical(levels: Levels, ordered: Collection[Hashable] = ()) -> NDArray[np.bool_]:
    """Return a mask of the predictors split by level subsets. Binary and `ordered` ones are split by threshold."""
    return np.array(
        [
            column_levels is not None and len(column_levels) > 2 and name not in ordered
            for name, column_levels in levels.items()
        ]
    )


def find_categorical_columns(predictors: pd.DataFrame, levels: Levels) -> NDArray[np.bool_]:
    return is_categorical(levels, [name for name, column in predictors.items() if _is_ordered(column)])


def encode_column(values: pd.Series, column_levels: list | None) -> NDArray[np.float64]:
    """Return numeric `values` as floats and levels as their codes. A missing value that is not a level is NaN."""
    if column_levels is None:
        try:
            numeric_values = values.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"Predictor {values.name!r} must be numeric: {error}.") from None
        if np.isinf(numeric_values).any():
            raise InputError(
                f"Predictor {values.name!r} must not contain infinity; got {np.isinf(numeric_values).sum():,} infinite "
                "value(s)."
            )
        return numeric_values
    has_missing_level = bool(column_levels) and column_levels[-1] is None
    codes = pd.Index(column_levels[:-1] if has_missing_level else column_levels).get_indexer(values).astype(float)
    codes[values.isna()] = len(column_levels) - 1 if has_missing_level else np.nan
    if (codes < 0).any():
        raise InputError(
            f"Predictor {values.name!r} must contain only levels present in training; got "
            f"{values[codes < 0].iloc[0]!r}."
        )
    return codes


def encode_frame(predictors: pd.DataFrame, levels: Levels) -> NDArray[np.float64]:
    """Encode `predictors` as an array of shape (rows, predictors). Columns are matched by name."""
    cases = np.empty((len(predictors), len(levels)), order="F")  # Access is column by column.
    for column, (name, column_levels) in zip(cases.T, levels.items(), strict=True):
        column[:] = encode_column(predictors[name], column_levels)
    return cases
