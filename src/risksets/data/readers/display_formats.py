"""Applies the display formats of Stata, SPSS and SAS that change what a stored number means."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksets.data.readers.cell_text import format_array, format_datetimes

type Program = Literal["Stata", "SPSS", "SAS"]

_EPOCHS = {"Stata": "1960-01-01", "SPSS": "1582-10-14", "SAS": "1960-01-01"}
#: For each program: a format's pattern, the NumPy unit of its stored numbers, and the unit that it displays.
#: The first match applies. pyreadstat's own conversion knows few formats, and none that counts months or quarters.
_DATE_FORMATS = {
    "Stata": [
        ("%-?t[cC]", "ms", "s"),
        ("%-?t?d", "D", "D"),
        ("%-?tm", "M", "M"),
        ("%-?tq", "3M", "3M"),
        ("%-?th", "6M", "6M"),
    ],
    "SPSS": [
        ("DATETIME|YMDHMS", "s", "s"),
        ("[AEJS]?DATE|WKYR", "s", "D"),
        ("MOYR", "s", "M"),
        ("QYR", "s", "3M"),
    ],
    "SAS": [
        ("DATETIME|DATEAMPM|MDYAMPM|NLDATM|EURDFDT|(E|B|IS)8601(D[TXZ]|LX)", "s", "s"),
        ("DTDATE|DTWKDATX|(E|B|IS)8601DN", "s", "D"),
        ("DTMONYY", "s", "M"),
        ("DTYYQC", "s", "3M"),
        ("DTYEAR", "s", "Y"),
        ("(DDMM|MMDD)YY|YYMMDD|(WORD|WEEK|NL)?DAT[EX]|(E|B|IS)8601DA|JULIAN|EURDF(D[DE]|W[DK]X)", "D", "D"),
        ("MONYY|YYMON|MMYY|YYMM|EURDFMY", "D", "M"),
        ("YYQ", "D", "3M"),
        ("YEAR", "D", "Y"),
    ],
}
_ZERO_PADDED_FORMATS = {"Stata": r"%0(\d+)\.0[fg]", "SPSS": r"N(\d+)(\.0)?$", "SAS": r"Z(\d+)\.?0?$"}
#: The pattern of a percentage format, and the factor from its stored number to the displayed one.
_PERCENT_FORMATS = {"SPSS": ("PCT", 1), "SAS": ("PERCENT|NLPCT", 100)}
#: A quarter or half-year is read as its last month.
_LAST_MONTH_OFFSETS = {"3M": np.timedelta64(2, "M"), "6M": np.timedelta64(5, "M")}
_STATA_WEEKS = 52
#: Larger offsets would overflow datetime64. Clipped, they still fail validation as dates.
_MAX_OFFSET = 1e15


def apply_display_format(numbers: NDArray, display_format: str, program: Program) -> pa.Array:
    """Format dates, percentages and zero-padded integers as text. Other numbers stay numeric. NaN becomes null."""
    if program == "Stata" and re.match("%-?tw", display_format):
        return format_datetimes(_convert_stata_weeks(numbers))
    for pattern, stored_unit, displayed_unit in _DATE_FORMATS[program]:
        if re.match(pattern, display_format):
            datetimes = _add_offsets(_EPOCHS[program], numbers, stored_unit).astype(f"datetime64[{displayed_unit}]")
            if displayed_unit in _LAST_MONTH_OFFSETS:
                datetimes = datetimes.astype("datetime64[M]") + _LAST_MONTH_OFFSETS[displayed_unit]
            return format_datetimes(datetimes)
    cells = pa.array(numbers, from_pandas=True)
    if match := re.match(_ZERO_PADDED_FORMATS[program], display_format):
        text = format_array(cells)
        return pc.if_else(pc.ascii_is_decimal(text), pc.ascii_lpad(text, int(match[1]), "0"), text)
    if program in _PERCENT_FORMATS and re.match(_PERCENT_FORMATS[program][0], display_format):
        text = format_array(pc.multiply(cells, _PERCENT_FORMATS[program][1]))
        return pc.replace_substring_regex(text, "^(.+)$", r"\1%")
    return cells


def _add_offsets(epoch: str, offsets: NDArray, unit: str) -> NDArray[np.datetime64]:
    steps = np.floor(offsets.astype(float).clip(-_MAX_OFFSET, _MAX_OFFSET)).astype(f"timedelta64[{unit}]")
    return np.datetime64(epoch).astype(f"datetime64[{unit}]") + steps


def _convert_stata_weeks(weeks: NDArray) -> NDArray[np.datetime64]:
    """Return the last day of each week. Stata's weeks start on 1 January, and the 52nd ends on 31 December."""
    years, week_index = np.divmod(weeks + 1, _STATA_WEEKS)
    return _add_offsets(_EPOCHS["Stata"], years, "Y") + (7 * week_index - 1).astype("timedelta64[D]")
