"""The Python interface to a saved model."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from risksets.agency import forecasts, model, new_cases
from risksets.data.study import DecimalMark, DecisionRule
from risksets.errors import InputError
from risksets.estimators.frames import as_pandas


class Forecaster:
    """A model that `risksets fit` or `risksets calibrate` saved."""

    def __init__(self, saved_model: model.Model) -> None:
        self._model = saved_model
        #: The classes, most serious first, and the minimum score at which each is in a set.
        self.classes = list(saved_model.manifest.study.classes)
        self.thresholds = pd.Series(saved_model.thresholds, self.classes)
        #: The decision rule that `forecast` applies by default.
        self.resolve = saved_model.get_rule()

    def forecast(
        self, cases: Any, resolve: DecisionRule | None = None, decimal: DecimalMark | None = None
    ) -> pd.DataFrame:
        """Return the table that `risksets forecast` writes, for a frame of cases or the path of a file.

        A frame's index is preserved. `resolve` overrides the model's stored decision rule.
        """
        rule = self._model.get_rule(resolve)
        if message := self._model.describe_degeneracy(rule):
            warnings.warn(message, stacklevel=2)
        source = Path(cases) if isinstance(cases, str | PathLike) else as_pandas(cases)
        if not isinstance(source, Path | pd.DataFrame) or (isinstance(source, pd.DataFrame) and source.empty):
            received = f"a frame of shape {source.shape}" if isinstance(source, pd.DataFrame) else type(cases).__name__
            raise InputError(f"cases must be a frame with at least one row, or the path of a file; got {received}.")
        batch = new_cases.read_batch(source, self._model.manifest, decimal)
        table = forecasts.forecast_batch(self._model, batch, rule).table
        return table if isinstance(source, Path) else table.set_axis(source.index)


def load_model(path: str | PathLike) -> Forecaster:
    """Open a saved model. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that `risksets fit` or `risksets calibrate` wrote.

    Returns
    -------
    Forecaster

    Examples
    --------
    With the model and the new cases of `risksets example`:

    >>> forecaster = load_model("intakes.model")
    >>> forecaster.classes
    ['High', 'Moderate', 'Low']
    >>> len(forecaster.forecast("new_cases.csv"))
    40
    """
    return Forecaster(model.load_model(Path(path)))
