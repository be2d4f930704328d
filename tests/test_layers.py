"""The import rule for notebooks. import-linter enforces the rules for packages, which pyproject.toml defines."""

import ast

import nbformat
import pytest

import risksets
from risksets.paths import NOTEBOOKS

ALLOWED_LAYERS = {"estimators", "data", "evaluation", "reporting", "replication"}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("0[1-3]_*.ipynb")), ids=lambda path: path.stem)
def test_exhibit_notebooks_import_only_allowed_layers(path):
    source = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    import_nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    import_paths = [f"{node.module}.{alias.name}".split(".") for node in import_nodes for alias in node.names]
    layers = {parts[1] for parts in import_paths if parts[0] == "risksets"} - set(risksets.__all__)
    assert "replication" in layers
    assert layers <= ALLOWED_LAYERS
