"""Reads and writes a saved table as text, with no conversion of its cells."""

import csv
from collections import Counter
from pathlib import Path
from typing import NamedTuple

#: A heading, and the number of earlier columns with that heading. A study's class can equal one of our headings.
type ColumnId = tuple[str, int]


class CsvTable(NamedTuple):
    columns: list[ColumnId]
    rows: list[list[str]]

    @property
    def headings(self) -> list[str]:
        return [heading for heading, _ in self.columns]

    def select_columns(self, columns: list[ColumnId]) -> list[tuple[str, ...]]:
        """The rows with these columns. A cell that the table lacks is ""."""
        records = (dict(zip(self.columns, row, strict=False)) for row in self.rows)
        return [tuple(record.get(column, "") for column in columns) for record in records]


def read_csv_table(path: Path) -> CsvTable:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        headings, *rows = list(csv.reader(file)) or [[]]
    counts: Counter[str] = Counter()
    columns = []
    for heading in headings:
        columns.append((heading, counts[heading]))
        counts[heading] += 1
    return CsvTable(columns, rows)


def write_csv_rows(path: Path, rows: list[list[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
