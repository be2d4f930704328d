"""Inspect a fitted pipeline: its forest, its categorical inputs, and whether an exact search is possible.

The search requires each of the forest's columns to depend on exactly one input. Probing cannot prove that for an
arbitrary transformer, so only steps known to be column-wise are accepted.
"""

from collections.abc import Hashable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from risksets.errors import InputError
from risksets.estimators.counterfactuals.flat_forest import RegressionForest

_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
_BINNERS = (preprocessing.KBinsDiscretizer, preprocessing.Binarizer, preprocessing.SplineTransformer, MissingIndicator)
_NAME_PRESERVING_STEPS = (
    preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler, preprocessing.RobustScaler,
    preprocessing.PowerTransformer, preprocessing.QuantileTransformer, SimpleImputer, SelectorMixin,
)  # fmt: skip


class ForestPipeline:
    """A pipeline's `forest` and the names of its `inputs`, `used_inputs` and `categorical_inputs`."""

    def __init__(self, pipeline: Any, columns: pd.Index) -> None:
        """`columns` names the inputs of a pipeline that was fitted on an array."""
        *self._steps, forest = _flatten_steps(pipeline)
        if not isinstance(forest, RegressionForest.__value__):
            raise InputError(
                f"`pipeline` must end in a RandomForestRegressor or ExtraTreesRegressor, not {type(forest).__name__}."
            )
        if getattr(forest, "n_outputs_", None) != 1:
            raise InputError(
                "The forest in `pipeline` must already be fitted, with n_outputs_=1; got "
                f"n_outputs_={getattr(forest, 'n_outputs_', None)}."
            )
        # With several threads the summation order of the trees varies, which changes the last bit.
        self.forest = copy(forest).set_params(n_jobs=1, verbose=0)
        first_step = [*self._steps, forest][0]
        self.has_feature_names = hasattr(first_step, "feature_names_in_")
        self.inputs = list(first_step.feature_names_in_ if self.has_feature_names else columns)
        if len(self.inputs) != getattr(first_step, "n_features_in_", len(self.inputs)):
            raise InputError(
                f"`cases` must have the pipeline's {first_step.n_features_in_} columns; got {len(columns)}."
            )
        self.used_inputs: set[Hashable] = set()
        self.categorical_inputs: set[Hashable] = set()
        forest_inputs = self._trace_columns(Pipeline(list(enumerate(self._steps))), self.inputs)
        self.used_inputs.update(forest_inputs)

    def encode(self, cases: pd.DataFrame) -> NDArray[np.float32]:
        """Return the forest's input columns for `cases`, in the single precision that the forest uses."""
        columns = self._transform_inputs(cases)
        encoded = np.asarray(columns.toarray() if issparse(columns) else columns, dtype=np.float32)
        if not np.isfinite(encoded).all():
            raise InputError(
                f"The forest's inputs must be finite after preprocessing; got {(~np.isfinite(encoded)).sum():,} "
                "missing or infinite value(s). Impute them, or drop those cases."
            )
        return encoded

    def predict(self, cases: pd.DataFrame) -> NDArray[np.float64]:
        return self.forest.predict(self._transform_inputs(cases))

    def _transform_inputs(self, cases: pd.DataFrame) -> Any:
        columns = cases[self.inputs] if self.has_feature_names else cases[self.inputs].to_numpy()
        try:
            for step in self._steps:
                columns = step.transform(columns)
        except ValueError as error:
            raise InputError(f"`pipeline` rejects a value of `cases` or `reference`: {error}") from error
        return columns

    def _trace_columns(self, step: Any, inputs: list) -> list:
        """Return, for each output column of `step`, the input that it represents, or None for a derived column."""
        if isinstance(step, str):
            return inputs if step == "passthrough" else []
        if isinstance(step, Pipeline):
            for substep in _flatten_steps(step):
                inputs = self._trace_columns(substep, inputs)
            return inputs
        if isinstance(step, FeatureUnion):
            return [output for _, substep in step.transformer_list for output in self._trace_columns(substep, inputs)]
        names = getattr(step, "feature_names_in_", [f"x{index}" for index in range(len(inputs))])
        if isinstance(step, ColumnTransformer):
            by_name = pd.Series(inputs, names, dtype=object)
            branches = [(substep, _select_inputs(by_name, key)) for _, substep, key in step.transformers_]
            return [
                output
                for substep, selected in branches
                if len(selected)
                for output in self._trace_columns(substep, list(selected))
            ]
        if isinstance(step, preprocessing.FunctionTransformer) and _is_elementwise(step.func):
            return inputs
        if isinstance(step, _NAME_PRESERVING_STEPS):
            input_by_name = dict(zip(names, inputs, strict=True))
            return [input_by_name.get(name) for name in step.get_feature_names_out()]
        if isinstance(step, _ENCODERS + _BINNERS):
            self.used_inputs.update(inputs)
            self.categorical_inputs.update(inputs if isinstance(step, _ENCODERS) else [])
            return [None] * len(step.get_feature_names_out())
        raise InputError(
            f"{type(step).__name__} may mix columns, so the search could not be exact. Use scalers, encoders, bins, "
            "simple imputers, selectors and NumPy's elementwise functions, or transform the cases beforehand."
        )


def _select_inputs(inputs: pd.Series, key: Any) -> NDArray:
    """Apply a ColumnTransformer column `key`: names or indices as a scalar, list or slice, or a boolean mask."""
    key = key if isinstance(key, slice) else np.ravel(key)
    key_parts = [key.start, key.stop] if isinstance(key, slice) else key
    indexer = inputs.loc if any(isinstance(key_part, str) for key_part in key_parts) else inputs.iloc
    return indexer[key].to_numpy()


def _flatten_steps(pipeline: Any) -> list:
    if not isinstance(pipeline, Pipeline):
        return [pipeline]
    return [
        step
        for _, substep in pipeline.steps
        if substep not in (None, "passthrough")
        for step in _flatten_steps(substep)
    ]


def _is_elementwise(function: Any) -> bool:
    return function is None or (isinstance(function, np.ufunc) and function.nin == 1)
