"""Compares rebuilt tables and notebooks with stored ones, within the tolerance of `--check`."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from nbformat import NotebookNode

from risksets.runner.checksums import hash_value
from risksets.runner.csv_tables import read_csv_table
from risksets.runner.images import PNG
from risksets.runner.notebook_text import format_outputs
from risksets.runner.notebooks import CHECKSUM_FIELD, get_code_cells

_DECIMAL = re.compile(r"-?\d+\.\d+")
_EXCERPT_LENGTH = 90


def is_within_tolerance(old: str, new: str) -> bool:
    """Counts and text must be equal; decimals may differ by one unit of their last digit, also inside a sentence."""
    if _DECIMAL.split(old) != _DECIMAL.split(new):
        return False
    pairs = zip(_DECIMAL.findall(old), _DECIMAL.findall(new), strict=True)
    return all(
        len(first.partition(".")[2]) == len(second.partition(".")[2])
        and abs(int(first.replace(".", "")) - int(second.replace(".", ""))) <= 1
        for first, second in pairs
    )


def iter_table_differences(stored_path: Path, rebuilt_path: Path) -> Iterator[str]:
    stored, rebuilt = read_csv_table(stored_path), read_csv_table(rebuilt_path)
    if stored.columns != rebuilt.columns:
        yield f"columns were {stored.headings}, now {rebuilt.headings}"
        return
    for number, (old_row, new_row) in enumerate(zip_longest(stored.rows, rebuilt.rows, fillvalue=list[str]()), start=1):
        if len(old_row) != len(new_row):
            yield f"row {number} was {old_row or 'absent'}, now {new_row or 'absent'}"
            continue
        for heading, old, new in zip(rebuilt.headings, old_row, new_row, strict=False):
            if not is_within_tolerance(old, new):
                yield f"row {number} ({old_row[0][:40]}), column {heading!r}: {_format_change(old, new)}"


def iter_notebook_differences(stored: NotebookNode, rebuilt: NotebookNode) -> Iterator[str]:
    """A line for each code cell whose outputs differ, or did not come from its present code."""
    stored_cells, rebuilt_cells = get_code_cells(stored), get_code_cells(rebuilt)
    if len(stored_cells) != len(rebuilt_cells):
        yield f"it had {len(stored_cells)} code cells, now {len(rebuilt_cells)}"
        return
    for number, (old, new) in enumerate(zip(stored_cells, rebuilt_cells, strict=True), start=1):
        cell_name = f"code cell {number} ({new.source.strip().partition('\n')[0][:40]!r})"
        if old.metadata.get(CHECKSUM_FIELD) != hash_value(new.source):
            yield f"{cell_name}: its code has changed since `risksets run` wrote its outputs"
        lines = zip_longest(format_outputs(old), format_outputs(new), fillvalue="")
        if changed := [pair for pair in lines if not is_within_tolerance(*pair)]:
            yield from (f"{cell_name}: {_format_change(*pair)}" for pair in changed)
        elif not is_within_tolerance(_join_markup(old), _join_markup(new)):
            yield f"{cell_name}: {_format_change(_join_markup(old), _join_markup(new))}"


def _join_markup(cell: NotebookNode) -> str:
    """All the outputs but their images, which are compared through their tables."""
    contents = (content for output in cell.outputs for key, content in output.get("data", {}).items() if key != PNG)
    return "\n".join(map(str, contents))


def _format_change(old: str, new: str) -> str:
    """Both texts, or of long ones the part where they first differ."""
    mismatch = next((index for index, (first, second) in enumerate(zip_longest(old, new)) if first != second), 0)
    start = max(mismatch - _EXCERPT_LENGTH // 3, 0) if max(len(old), len(new)) > _EXCERPT_LENGTH else 0
    old, new = ("..." * bool(start) + text[start : start + _EXCERPT_LENGTH] for text in (old, new))
    return f"was {old!r}, now {new!r}"
