"""Convert input containers, so that equal values give equal results in any container type."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy import narwhals
lazy from sklearn.utils import indexable


def as_pandas(data: Any) -> Any:
    """Convert a data frame of any library to pandas. Return any other `data` unchanged."""
    if isinstance(data, pd.DataFrame):
        return data
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    return frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else data


def as_vector(values: ArrayLike) -> NDArray:
    """Convert `values` to an array, preserving missing values. NumPy converts NaN in a list of strings to "nan"."""
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        object_array = np.asarray(values, dtype=object)
        return object_array if pd.isna(object_array).any() else array
    return array


def is_numeric_column(column: pd.Series) -> bool:
    """Return whether `column` contains numbers or booleans, including objects such as Decimal."""
    if column.dtype != object:
        return pd.api.types.is_numeric_dtype(column)
    non_missing = column.dropna()
    return len(non_missing) > 0 and all(isinstance(value, Number | np.bool_) for value in non_missing.unique())


def take_rows(data: Any, indices: NDArray) -> Any:
    """Return the rows of a frame, array, sparse matrix or list at `indices`."""
    (data,) = indexable(as_pandas(data))
    if isinstance(data, list | tuple):
        return [data[index] for index in indices]
    return data.iloc[indices] if isinstance(data, pd.DataFrame | pd.Series) else data[indices]
