"""Finds every difference between two sets of outputs, as data. `diff_command` renders it."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from nbformat import NotebookNode

from risksets.runner.csv_tables import ColumnId, CsvTable, read_csv_table
from risksets.runner.images import has_same_pixels, list_images
from risksets.runner.notebook_text import format_notebook, format_outputs
from risksets.runner.notebooks import load_notebook, read_notebook
from risksets.runner.plan import COMMITTED_RUNS, SUMMARY_RUN
from risksets.runner.provenance import read_provenance

_ANSWER_PREFIX = "**Answer.**"
_LEDGER_FILE = "tables/claims.csv"


class Change(NamedTuple):
    """A named text in both versions; "" where one lacks it."""

    name: str
    old: str
    new: str


class RowChange(NamedTuple):
    #: From 1, in the new table; for a removed row, in the old one.
    number: int
    old: tuple[str, ...] | None
    new: tuple[str, ...] | None


class TableChange(NamedTuple):
    file: str
    #: Those that both versions have. `rows` holds their cells.
    headings: list[str]
    added_headings: list[str]
    removed_headings: list[str]
    rows: list[RowChange]


class FigureChange(NamedTuple):
    file: str
    old: bytes
    new: bytes


@dataclass(frozen=True)
class OutputDiff:
    parameters: list[Change]
    verdicts: list[Change]
    headlines: list[Change]
    added_files: list[str]
    removed_files: list[str]
    tables: list[TableChange]
    figures: list[FigureChange]
    #: By job key, each changed line of the notebook's text.
    notebooks: dict[str, list[Change]]

    def __bool__(self) -> bool:
        return any(vars(self).values())


class Outputs:
    """The tables, figures and executed notebooks of a checkout or an output directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        paths = [*directory.glob("tables/**/*.csv"), *directory.glob("figures/**/*.png")]
        self.files = {path.relative_to(directory).as_posix() for path in paths}
        committed = list(map(load_notebook, directory.glob("notebooks/*.ipynb")))
        self.is_committed = bool(committed)
        in_site = {f"{path.parent.name}/{path.stem}": path for path in directory.glob("site/*/*.ipynb")}
        in_place = {f"{COMMITTED_RUNS[notebook.kind]}/{notebook.stem}": notebook.path for notebook in committed}
        self.notebook_paths = in_site | in_place
        #: The notebooks whose absence from the other side is a difference.
        self.notebook_files = {f"{key}.ipynb" for key in in_place or in_site}
        provenance = read_provenance(directory)
        self.parameters = {name: str(value) for name, value in provenance.get("parameters", {}).items()}
        #: Whether its run selected only some jobs, so that a file which it lacks was not removed.
        self.is_partial = bool(provenance) and not committed and SUMMARY_RUN not in provenance.get("runs", {})

    def read_records(self, file: str) -> list[dict[str, str]]:
        table = read_csv_table(self.directory / file)
        return [dict(zip(table.headings, row, strict=False)) for row in table.rows]


def diff_outputs(old: Outputs, new: Outputs) -> OutputDiff:
    """The comparison is exact, but for figures, which are compared by their pixels."""
    shared_files = sorted(old.files & new.files)
    shared_keys = sorted(old.notebook_paths.keys() & new.notebook_paths.keys())
    old_names, new_names = set(old.files), set(new.files)
    if old.is_committed == new.is_committed:  # A checkout has only one cohort's notebooks.
        old_names |= old.notebook_files
        new_names |= new.notebook_files
    if old.is_partial and not new.is_partial:
        new_names &= old_names
    if new.is_partial and not old.is_partial:
        old_names &= new_names
    old_notebooks, new_notebooks = (
        {key: read_notebook(outputs.notebook_paths[key]) for key in shared_keys} for outputs in (old, new)
    )
    tables, figures = [], []
    for file in shared_files:
        old_path, new_path = old.directory / file, new.directory / file
        if file.endswith(".png") and not has_same_pixels(old_path.read_bytes(), new_path.read_bytes()):
            figures.append(FigureChange(file, old_path.read_bytes(), new_path.read_bytes()))
        elif file.endswith(".csv"):
            old_table, new_table = read_csv_table(old_path), read_csv_table(new_path)
            if old_table != new_table:
                tables.append(diff_table(file, old_table, new_table))
    changed_files = [table.file for table in tables]
    line_changes = {key: diff_notebook(old_notebooks[key], new_notebooks[key]) for key in shared_keys}
    return OutputDiff(
        parameters=_diff_texts(old.parameters, new.parameters),
        verdicts=_diff_verdicts(old, new, changed_files),
        headlines=_diff_texts(
            dict(_iter_headlines(old, changed_files, old_notebooks)),
            dict(_iter_headlines(new, changed_files, new_notebooks)),
        ),
        added_files=sorted(new_names - old_names),
        removed_files=sorted(old_names - new_names),
        tables=tables,
        figures=figures,
        notebooks={key: changes for key, changes in line_changes.items() if changes},
    )


def diff_table(file: str, old: CsvTable, new: CsvTable) -> TableChange:
    """Columns are matched by heading, so that a new column or row does not mark every cell after it."""
    shared = [column for column in new.columns if column in old.columns]

    def list_headings(table: CsvTable, excluded: list[ColumnId]) -> list[str]:
        return [heading for heading, count in table.columns if (heading, count) not in excluded]

    old_rows, new_rows = old.select_columns(shared), new.select_columns(shared)
    rows = [
        RowChange(
            1 + (old_index if new_index is None else new_index),
            None if old_index is None else old_rows[old_index],
            None if new_index is None else new_rows[new_index],
        )
        for old_index, new_index in _iter_changed_indices(old_rows, new_rows)
    ]
    return TableChange(
        file, [heading for heading, _ in shared], list_headings(new, shared), list_headings(old, shared), rows
    )


def diff_notebook(old: NotebookNode, new: NotebookNode) -> list[Change]:
    old_lines, new_lines = format_notebook(old), format_notebook(new)
    changes = [
        Change("", "" if old_index is None else old_lines[old_index], "" if new_index is None else new_lines[new_index])
        for old_index, new_index in _iter_changed_indices(old_lines, new_lines)
    ]
    for number, images in enumerate(zip(list_images(old), list_images(new), strict=False), start=1):
        if not has_same_pixels(*images):
            changes.append(Change("", "", f"[image {number} changed]"))
    return [change for change in changes if change.old != change.new]


def _iter_changed_indices(old: list, new: list) -> Iterator[tuple]:
    """The index in each list of every item that differs; None on the side that lacks it."""
    for tag, old_start, old_stop, new_start, new_stop in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            yield from zip_longest(range(old_start, old_stop), range(new_start, new_stop))


def _diff_texts(old: dict[str, str], new: dict[str, str]) -> list[Change]:
    return [Change(name, old.get(name, ""), new.get(name, "")) for name in new | old if old.get(name) != new.get(name)]


def _diff_verdicts(old: Outputs, new: Outputs, files: list[str]) -> list[Change]:
    """A claim is matched by its id, so that new wording is no new verdict."""
    rows = [*old.read_records(_LEDGER_FILE), *new.read_records(_LEDGER_FILE)] if _LEDGER_FILE in files else []
    names = {row.get("id"): f"{row.get('id')}: {row.get('claim')}" for row in rows}
    changes = _diff_texts(*(dict(_iter_verdicts(outputs, files)) for outputs in (old, new)))
    return [change._replace(name=names.get(change.name, change.name)) for change in changes]


def _iter_verdicts(outputs: Outputs, files: list[str]) -> Iterator[tuple[str, str]]:
    """The ledger's verdicts, overall and by cohort, and the status of each check of a report."""
    for file in sorted(files, key=lambda file: file.count("/")):
        for row in outputs.read_records(file):
            match file, row:
                case "tables/claims.csv", {"id": claim_id, "verdict": verdict}:
                    yield claim_id, verdict
                case "tables/claims_by_cohort.csv", {"id": claim_id, "cohort": cohort, "verdict": verdict}:
                    yield f"{claim_id} on {cohort}", verdict
                case _, {"Name": name, "Status": status} if Path(file).name == "checks.csv":
                    yield f"{Path(file).parent.name}, check “{name}”", status


def _iter_headlines(
    outputs: Outputs, files: list[str], notebooks: dict[str, NotebookNode]
) -> Iterator[tuple[str, str]]:
    """The article's findings, and the answer at the top of each notebook."""
    if (file := "tables/overview/findings.csv") in files:
        yield from ((row.get("Question", ""), row.get("Result", "")) for row in outputs.read_records(file))
    for key, notebook in notebooks.items():
        for cell in notebook.cells:
            for output in cell.get("outputs", []):
                if (text := " ".join(format_outputs({"outputs": [output]}))).startswith(_ANSWER_PREFIX):
                    yield f"The answer of {key}", text.removeprefix(_ANSWER_PREFIX).replace("**", "").strip()
