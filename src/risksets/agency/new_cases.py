"""Parses new cases with a model's manifest, and records the faults of each row that cannot be scored."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.agency.manifest import CategoricalPredictor, Manifest, NumericPredictor
from risksets.data.messages import format_quoted
from risksets.data.readers import values
from risksets.data.readers.derived import read_columns
from risksets.data.readers.text_table import TextTable
from risksets.data.readers.value_labels import remove_numeric_value_labels
from risksets.data.scoring_rules import Fault
from risksets.data.study import DecimalMark

STATUS_OK = "ok"
BLOCK_ROW_COUNT = 65_536


class FaultyRows(NamedTuple):
    """The rows in which one predictor has one kind of fault."""

    kind: Fault
    predictor: str
    #: Detail for the summary, such as the valid range.
    hint: str
    row_indices: NDArray[np.intp]
    #: The cell of each of those rows.
    texts: pd.Series


@dataclass(frozen=True)
class Batch:
    ids: pd.Series
    #: As recorded, before any cap. Only the rows whose status is OK can be scored.
    predictors: pd.DataFrame
    status: pd.Series
    #: Only the faults that occur.
    faults: list[FaultyRows]

    def get_row_faults(self, row_index: int) -> list[FaultyRows]:
        return [fault for fault in self.faults if row_index in fault.row_indices]


def read_batch(source: Path | pd.DataFrame, manifest: Manifest, decimal: DecimalMark | None = None) -> Batch:
    study = manifest.study
    # An id is preserved verbatim, even if it is listed under `missing`.
    missing_codes = {name: codes for name, codes in study.missing.items() if name != study.id}
    column_names = [*filter(None, [study.id]), *manifest.predictors]
    table, _ = read_columns(
        source,
        study.model_copy(update={"missing": missing_codes, "decimal": decimal}),
        column_names,
        manifest.two_valued_predictors,
    )
    return parse_batch(table, manifest, decimal)


def parse_batch(table: TextTable, manifest: Manifest, decimal: DecimalMark | None) -> Batch:
    id_column = manifest.study.id
    numeric_columns = [
        name for name, predictor in manifest.predictors.items() if isinstance(predictor, NumericPredictor)
    ]
    columns = {}
    faults = []
    status = pd.Series("", table.rows)
    for name, predictor in manifest.predictors.items():
        if isinstance(predictor, CategoricalPredictor):
            column = values.read_labels(table[name], predictor.levels)
        else:
            column = _read_numeric_column(table, name, predictor, numeric_columns, decimal)
        is_missing = values.is_missing_token(table[name][column.isna()]).reindex(column.index, fill_value=False)
        for fault, mask in predictor.domain.find_faults(column, is_missing).items():
            if mask.any():
                hint = _format_hint(fault, table[name][mask], predictor)
                if fault == Fault.NOT_A_NUMBER and (interval := manifest.study.compute.get(name)):
                    hint = f" (check the dates in {format_quoted(list(interval.date_columns))})"
                faults.append(FaultyRows(fault, name, hint, np.flatnonzero(mask), table[name][mask]))
                status[mask] += f"; {fault}: {name}"
        # A low-cardinality column takes 1 or 2 bytes per cell as a categorical, and 8 as a float.
        columns[name] = column.astype("category") if column.head(BLOCK_ROW_COUNT).nunique() < 2**13 else column
    ids = table[id_column] if id_column else pd.Series(range(1, len(status) + 1), status.index, "str", "row")
    status = status.str.removeprefix("; ").replace("", STATUS_OK)
    return Batch(ids, pd.DataFrame(columns, copy=False), status, faults)


def _read_numeric_column(
    table: TextTable, name: str, predictor: NumericPredictor, numeric_columns: list[str], decimal: DecimalMark | None
) -> pd.Series:
    # The choice of code over label uses the model and the label set, so it does not depend on the batch's other cases.
    codes = pd.to_numeric(pd.Series(list(table.value_labels.get(name, {}))), errors="coerce")
    is_partly_labelled = len(codes) and not set(predictor.observed) <= set(codes)
    unlabelled_table = remove_numeric_value_labels(table, name, predictor.observed) if is_partly_labelled else table
    numbers = values.read_numbers(unlabelled_table, name, numeric_columns, decimal)
    numbers = numbers.where(predictor.notation.find_compatible(unlabelled_table[name], numbers))
    return values.parse_booleans(table[name]).fillna(numbers) if predictor.observed == [0, 1] else numbers


def _format_hint(fault: Fault, text: pd.Series, predictor: CategoricalPredictor | NumericPredictor) -> str:
    """Format `FaultyRows.hint` from `text`, the cells that have the fault."""
    if fault == Fault.UNSEEN_CATEGORY:
        return f" ({format_quoted(text.unique().tolist(), 3)})"
    if fault == Fault.MISSING_VALUE or isinstance(predictor, CategoricalPredictor):
        return ""
    if fault == Fault.NOT_A_NUMBER:
        return f" (written like {''.join(map(predictor.notation.format_number, predictor.observed[-1:]))})"
    return f" (possible: {predictor.describe_range()})"
