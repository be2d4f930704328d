"""pyproject.toml declares what the package imports, and a command loads only what it uses."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import risksets
from risksets.paths import CHECKOUT, PACKAGE

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = [Requirement(line) for line in PROJECT["dependencies"]]
VERSION_2_DIRECTORY = Path(__file__).parent / "agency" / "version2"


def find_imported_packages(directory):
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_distribution_is_declared():
    packages = set(find_imported_packages(PACKAGE)) - sys.stdlib_module_names - {"risksets"}
    distributions = packages_distributions()
    imported = {canonicalize_name(name) for package in packages for name in distributions[package]}
    assert {requirement.name for requirement in REQUIREMENTS} ^ imported == {"ipykernel", "ipywidgets"}


@pytest.mark.parametrize("requirement", REQUIREMENTS, ids=lambda requirement: requirement.name)
def test_lower_bound_is_in_the_pinned_release_series(requirement):
    pins = dict(re.findall(r"^(\S+)==(\S+)", (CHECKOUT / "requirements.txt").read_text(), re.MULTILINE))
    (bound,) = requirement.specifier
    assert pins[requirement.name] in requirement.specifier
    assert Version(bound.version).release[:2] == Version(pins[requirement.name]).release[:2]


def test_python_version_is_consistent_across_configuration_files():
    version = (CHECKOUT / ".python-version").read_text().strip()
    assert PROJECT["requires-python"] == f">={version}"
    assert f"- python={version}\n" in (CHECKOUT / "environment.yml").read_text()


@pytest.mark.parametrize("name", risksets.__all__)
def test_lazy_export_resolves(name):
    assert getattr(risksets, name).__name__ == name


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--help"], set()),
        (
            ["forecast", VERSION_2_DIRECTORY / "forest.model", VERSION_2_DIRECTORY / "cases.csv", "--out", "out.csv"],
            {"pandas"},
        ),
    ],
)
def test_short_command_loads_no_unused_library(tmp_path, arguments, expected):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from risksets.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    libraries = {"pandas", "sklearn", "numba", "matplotlib", "papermill", "openpyxl", "pyreadstat", "shap"}
    assert libraries & set(result.stdout.splitlines()[-1].split()) == expected
