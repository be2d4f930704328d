"""Reads the source notebooks, and combines a source with outputs into a normalised notebook."""

import ast
import re
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import nbformat
from nbformat import NotebookNode
from pydantic import TypeAdapter, ValidationError

from risksets import paths
from risksets.errors import InputError
from risksets.runner.checksums import hash_value

JOBS_FILENAME = "jobs.toml"
#: The metadata of a code cell that identifies the source from which its outputs came.
CHECKSUM_FIELD = "source_checksum"
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}

#: The outputs of each code cell.
type CellOutputs = list[list[NotebookNode]]


@dataclass(frozen=True)
class Notebook:
    path: Path
    text: str
    #: The tables that it reads, by the stem of the notebook that writes them.
    input_tables: Mapping[str, list[str]] = frozendict()

    @property
    def stem(self) -> str:
        return self.path.stem

    @cached_property
    def node(self) -> NotebookNode:
        return parse_notebook(self.text, self.path)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The notebook's parameters and their default values."""
        sources = [cell.source for cell in self.node.cells if "parameters" in cell.metadata.get("tags", [])]
        if not sources:
            raise InputError(f"{self.path.name} has no cell tagged `parameters`. Tag the cell that sets the defaults.")
        try:
            assignments: list[Any] = ast.parse("\n".join(sources)).body
            return {node.targets[0].id: ast.literal_eval(node.value) for node in assignments}
        except SyntaxError, ValueError, AttributeError:
            raise InputError(f"The `parameters` cell of {self.path.name} must only assign literals to names.") from None

    @property
    def kind(self) -> Literal["cohort", "post", "summary"]:
        """The notebook's input, inferred from its parameters: a cohort, other notebooks' tables, or the post's data."""
        return "cohort" if "cohort" in self.defaults else "summary" if "tables" in self.defaults else "post"

    @cached_property
    def code_checksum(self) -> str:
        """Covers what execution depends on. Markdown cells are not part of that."""
        return hash_value([(cell.source, cell.metadata.get("tags", [])) for cell in get_code_cells(self.node)])

    @cached_property
    def source_checksum(self) -> str:
        """Covers everything but the outputs."""
        return hash_value(self.attach_outputs([[] for _ in get_code_cells(self.node)]))

    def attach_outputs(self, outputs: CellOutputs) -> NotebookNode:
        """The notebook with these outputs, and without timings, versions or any editor's metadata."""
        notebook = deepcopy(self.node)
        notebook.metadata = _METADATA
        for cell in notebook.cells:
            cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        for count, (cell, cell_outputs) in enumerate(zip(get_code_cells(notebook), outputs, strict=True), start=1):
            cell.update(execution_count=count, outputs=deepcopy(cell_outputs))
            cell.metadata[CHECKSUM_FIELD] = hash_value(cell.source)
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = count
        return notebook


def load_notebooks() -> list[Notebook]:
    jobs_path = paths.NOTEBOOKS / JOBS_FILENAME
    try:
        declared = tomllib.loads(jobs_path.read_text(encoding="utf-8")) if jobs_path.is_file() else {}
        input_tables = TypeAdapter(dict[str, dict[str, list[str]]]).validate_python(declared)
    except ValidationError as error:
        location = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{jobs_path} must give lists of table names; {location} does not.") from None
    except ValueError as error:
        raise InputError(f"{jobs_path} is not valid TOML: {error}.") from None
    return [
        load_notebook(path, input_tables.get(path.stem, {})) for path in sorted(paths.NOTEBOOKS.glob("[0-9]*.ipynb"))
    ]


def load_notebook(path: Path, input_tables: Mapping[str, list[str]] = frozendict()) -> Notebook:
    try:
        return Notebook(path, path.read_text(encoding="utf-8"), input_tables)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a valid notebook: it is not UTF-8.") from None


def parse_notebook(text: str, path: Path) -> NotebookNode:
    try:
        return nbformat.reads(text, 4)
    except ValueError, TypeError, AttributeError, nbformat.ValidationError:
        raise InputError(f"{path} is not a valid notebook. Check it for the markers of a merge conflict.") from None


def read_notebook(path: Path) -> NotebookNode:
    return load_notebook(path).node


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def get_code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_outputs(notebook: NotebookNode) -> CellOutputs:
    return [cell.outputs for cell in get_code_cells(notebook)]


def parse_heading(notebook: NotebookNode) -> tuple[str, str]:
    """The title and the question of a notebook's first cell."""
    title, _, introduction = notebook.cells[0].source.partition("\n")
    question = introduction.strip().split("\n\n")[0].removeprefix("**Question.**")
    question = re.sub(r"\[([^]]+)]\([^)]+\)", r"\1", question)  # Replace each Markdown link with its text.
    return title.lstrip("# "), " ".join(question.split())
