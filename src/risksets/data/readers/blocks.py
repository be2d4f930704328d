"""Types and checks that all file readers share: row blocks, header detection and the row limit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from risksets.data.limits import MAX_ROWS
from risksets.data.normalization import normalize_column_name
from risksets.data.readers.cell_text import format_cell
from risksets.errors import InputError

#: The number of leading rows that are searched for the header.
HEADER_SEARCH_ROWS = 50


class Block(NamedTuple):
    """Consecutive rows of a file."""

    #: 1-based, as a spreadsheet displays them.
    row_numbers: np.ndarray
    #: Keyed by column index. A reader may omit the columns that were not requested.
    columns: dict[int, pa.Array]
    #: Loads the omitted columns, which decide only whether a row with no other content is a case.
    load_omitted: Callable[[], list[pa.Array]] = list


class Sheet(NamedTuple):
    header: list[str]
    #: Takes the indices of the requested columns.
    read_blocks: Callable[[list[int]], Iterator[Block]]
    #: None unless the file is delimited text.
    separator: str | None = None
    #: By column index, the label of each code. Stata, SPSS and SAS files have them.
    value_labels: Mapping[int, dict[str, str]] = frozendict()


def score_header_row(row: Sequence[Any], names: Sequence[str]) -> tuple[int, int]:
    """Score `row` by its matches with `names`, then by its unique text cells, of which titles and cases have fewer."""
    cells = {normalize_column_name(format_cell(cell)) for cell in row}
    return len(cells & set(map(normalize_column_name, names))), sum(any(map(str.isalpha, cell)) for cell in cells)


def check_row_count(row_count: int, filename: str) -> None:
    if row_count > MAX_ROWS:
        raise InputError(f"{filename} has more than {MAX_ROWS:,} rows, which is the limit.")
