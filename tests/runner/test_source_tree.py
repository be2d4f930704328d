"""The import graph, against the modules that Python loads."""

import subprocess
import sys

import pytest

from risksets.runner.notebooks import get_code_cells, load_notebooks
from risksets.runner.source_tree import RESOURCE_PATTERNS, SourceTree


@pytest.fixture(scope="module")
def tree():
    return SourceTree()


@pytest.mark.parametrize("module", ["risksets.replication.setup", "risksets.claims.findings"])
def test_dependencies_include_every_loaded_module(tree, module):
    code = f"import sys, {module}; print(*(name for name in sys.modules if name.startswith('risksets')))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    loaded = {f"risksets/{tree.module_files[name]}" for name in result.stdout.decode().split()}
    assert len(loaded) > 20
    assert loaded <= tree.collect_dependencies([module]).keys()


def test_exported_name_resolves_to_its_module(tree):
    assert "risksets.estimators.forest.estimator" in tree.find_imports("from risksets import StratifiedForest")
    assert tree.find_imports("%time import risksets.cli") == tree.module_files.keys()


def test_data_files_belong_to_their_readers(tree):
    assert RESOURCE_PATTERNS.keys() <= tree.module_files.keys()
    files = tree.collect_dependencies(["risksets.reporting.columns"])
    assert "risksets/reporting/columns.toml" in files
    assert "risksets/claims/paper.toml" not in files


def test_experiment_module_is_a_dependency_only_of_its_notebooks(tree):
    importers = set()
    for notebook in load_notebooks():
        modules = set().union(*(tree.find_imports(cell.source) for cell in get_code_cells(notebook.node)))
        if "risksets/experiments/refits.py" in tree.collect_dependencies(modules):
            importers.add(notebook.stem)
    assert importers == {"05_reliability"}
