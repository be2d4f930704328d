"""Converts typed values to the text that their program displays, so that one parser serves all file formats."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

#: The decimal digits that a double preserves, and that spreadsheets display. Further digits are rounding error.
SIGNIFICANT_DIGITS = 15
#: Powers of ten up to this exponent are exact doubles.
_MAX_EXACT_EXPONENT = 22
#: What a spreadsheet displays for a failed formula. #N/A is not listed: it is a missing value.
ERROR_PATTERN = r"#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!|UNCALCULATED!)|Err:\d{3}"
#: The sentinel for a formula whose result the file does not store.
UNCALCULATED = "#UNCALCULATED!"
#: The sentinel for a code that the file declares missing, such as an SPSS user-missing value or Stata's .a.
DECLARED_MISSING = "\ue000"


def round_significant(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to SIGNIFICANT_DIGITS, so that 7.000000000000001 is 7. Magnitudes outside 1e-8 to 1e15 are unchanged."""
    with np.errstate(divide="ignore"):
        exponents = np.floor(np.log10(np.abs(numbers)))
    exponents -= np.abs(numbers) < 10.0**exponents  # log10 rounds up just below a power of ten.
    decimals = SIGNIFICANT_DIGITS - 1 - exponents
    is_in_range = (decimals >= 0) & (decimals <= _MAX_EXACT_EXPONENT)
    scale = 10.0 ** np.where(is_in_range, decimals, 0)
    return np.where(is_in_range, np.rint(numbers * scale) / scale, numbers)


def format_cell(cell: Any) -> str:
    """Convert one Python value to text. None becomes the empty string."""
    if cell is None:
        return ""
    if isinstance(cell, Decimal):
        text = f"{cell:f}"
        return text.rstrip("0").removesuffix(".") if "." in text else text
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.{SIGNIFICANT_DIGITS}g}"
    return str(cell)


def format_array(cells: pa.Array) -> pa.Array:
    """Convert each cell to text, without leading or trailing whitespace. A null becomes the empty string."""
    if pa.types.is_dictionary(cells.type):
        return format_array(cells.dictionary).take(cells.indices).fill_null("")
    if pa.types.is_decimal(cells.type):
        encoded = cells.cast(pa.string()).dictionary_encode()
        unique_strings = [format_cell(Decimal(text)) for text in encoded.dictionary.to_pylist()]
        cells = pa.array(unique_strings, pa.string()).take(encoded.indices)
    if pa.types.is_float64(cells.type):
        cells = pa.array(round_significant(cells.to_numpy(zero_copy_only=False)), from_pandas=True)
    if pa.types.is_floating(cells.type):  # An id that pandas cast to float must not be formatted as 1e+10.
        is_integer = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 1e18))
        cells = pc.if_else(is_integer, cells.cast(pa.int64(), safe=False).cast(pa.string()), cells.cast(pa.string()))
    text = cells.cast(pa.large_string())
    text.validate(full=True)  # Parquet readers do not check that strings are UTF-8.
    return pc.utf8_trim_whitespace(text.fill_null(""))


def format_periods(periods: pd.PeriodIndex) -> pa.Array:
    """Format a year as 2024, a month or quarter as its last month, and any other period as its last day."""
    unit = {"Y": "Y", "Q": "M", "M": "M"}.get(periods.freqstr.partition("-")[0], "D")
    return format_datetimes(periods.asfreq("D").asi8.view("datetime64[D]").astype(f"datetime64[{unit}]"))


def format_datetimes(datetimes: NDArray[np.datetime64]) -> pa.Array:
    """Format as ISO 8601 at the array's resolution. NaT becomes null."""
    return pa.array(np.datetime_as_string(datetimes), pa.string(), mask=np.isnat(datetimes))
