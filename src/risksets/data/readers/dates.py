"""Parses text as dates. A year or a month is parsed as its last day, so that follow-up is never overstated."""

import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksets.data.readers.values import describe_first_cell, drop_missing, factorize_text, is_missing_token
from risksets.data.study import DateOrder
from risksets.errors import InputError

_TIME_OF_DAY = r"(?i)([T ]\d{1,2}|:\d\d):\d\d(:\d\d([.,]\d+)?)? ?([AP]M)? ?(Z|UTC|[+-]\d\d:?(\d\d)?)?$"
_YEAR = r"(?:19|2[0-2])\d\d"
_DELIMITER = "[-/., ]+"
_ISO_DATE = rf"^{_YEAR}-(0[1-9]|1[0-2])-[0-3]\d($|[T ])"
#: Every date matches one of these: a leading year, a month and a year, 31JAN24, or three fields.
_DATE_PATTERN = "|".join(
    [
        rf"^{_YEAR}(?:\d{{4}})?(?:\.0)?(?:$|[-/ T])",
        rf"^(?:\d\d?|[A-Za-z]+){_DELIMITER}{_YEAR}$",
        r"\d[A-Za-z]{3}\d",
        rf"\w{_DELIMITER}\w+{_DELIMITER}\d",
    ]
)
_FORMATS_BY_ORDER = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"], "ymd": ["%y %m %d"]}
_DAY_FORMATS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y", "%d%b%y", "%Y %b %d"]
_MONTH_FORMATS = ["%Y %m", "%m %Y", "%b %Y", "%B %Y"]


def is_date_column(text: pd.Series) -> bool:
    """Return whether most of the first 100 non-missing cells are dates."""
    sample = drop_missing(text)[:100]

    def has_majority_match(pattern: str) -> bool:
        return 2 * (pc.sum(pc.match_substring_regex(sample, pattern)).as_py() or 0) > len(sample)

    # Trying every format takes 25 ms per column, so regular expressions decide the two clear cases.
    if has_majority_match(_ISO_DATE) or not has_majority_match(_DATE_PATTERN):
        return has_majority_match(_ISO_DATE)
    return parse_best_format(pd.Series(sample, dtype="str")).notna().mean() > 0.5


def parse_best_format(text: pd.Series, date_order: DateOrder | None = None) -> pd.Series:
    """Parse `text` with the format that matches the most cells. The other cells become NaT."""
    codes, _, candidates = _parse_all_formats(text, date_order)
    return pd.Series(max(candidates, key=pd.Series.count).to_numpy()[codes], text.index, name=text.name)


def read_dates(text: pd.Series, date_order: DateOrder | None, *, quote_values: bool = True) -> pd.Series:
    """Parse `text` as dates without a time of day. Raise unless the formats that match every cell exist and agree."""
    codes, is_missing, candidates = _parse_all_formats(text, date_order)
    complete_candidates = {
        dates.to_numpy().tobytes(): dates for dates in candidates if (dates.notna() | is_missing).all()
    }
    if not complete_candidates:
        is_unparsed = (max(candidates, key=pd.Series.count).isna() & ~is_missing).to_numpy()[codes]
        raise InputError(
            f"{describe_first_cell(text, is_unparsed)}, which is not a date written like the others. Write all dates "
            "in one way, such as 2024-01-31, or list the value under missing. If they are a spreadsheet's day numbers, "
            "format the column as dates."
        )
    dates, *alternatives = (
        pd.Series(candidate.to_numpy()[codes], text.index) for candidate in complete_candidates.values()
    )
    for alternative in alternatives:
        is_ambiguous = dates.notna() & (dates != alternative)
        cause = (
            f"{describe_first_cell(text, is_ambiguous)}, which could be {dates[is_ambiguous].iloc[0]:%d %B %Y} or "
            f"{alternative[is_ambiguous].iloc[0]:%d %B %Y}"
            if quote_values
            else f"The date in row {is_ambiguous.idxmax()} of column {text.name!r} can be read in two ways"
        )
        raise InputError(f'{cause}. Set date_order = "dmy", "mdy" or "ymd" in the study file.')
    return dates


def _parse_all_formats(text: pd.Series, date_order: DateOrder | None) -> tuple[NDArray, pd.Series, list[pd.Series]]:
    """Return each cell's index into the unique day strings, their missing mask, and their dates in each format."""
    codes, unique_strings = factorize_text(text)
    day_codes, day_strings = factorize_text(
        unique_strings.str.replace(_TIME_OF_DAY, "", regex=True).str.removesuffix(".0")
    )
    is_missing = is_missing_token(day_strings)
    is_fraction = day_strings.str.fullmatch(r"\d{4}[.,]\d+")  # 2018.5 is not May.
    normalized = day_strings.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    normalized = normalized.str.replace(r"[-/., ]+", " ", regex=True).str.strip().mask(is_missing | is_fraction)

    def parse_format(date_format: str) -> pd.Series:
        dates = pd.to_datetime(normalized, format=date_format, errors="coerce")
        return dates.where(dates.dt.year.between(1900, 2200)).astype("datetime64[us]")

    numeric_formats = [
        date_format
        for field_order, formats in _FORMATS_BY_ORDER.items()
        if date_order in (None, field_order)
        for date_format in formats
    ]
    candidates = [parse_format(date_format) for date_format in numeric_formats + _DAY_FORMATS]
    candidates += [parse_format(date_format) + pd.offsets.MonthEnd(0) for date_format in _MONTH_FORMATS]
    candidates.append(parse_format("%Y") + pd.offsets.YearEnd(0))
    return day_codes[codes], is_missing, candidates
