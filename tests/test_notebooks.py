"""The committed notebooks and tables."""

import ast
import re
import subprocess
import sys
from itertools import pairwise

import nbformat
import numpy as np
import pandas as pd
import pytest

from risksets.data.catalogue import COHORTS
from risksets.data.published import PAPER
from risksets.paths import CHECKOUT, NOTEBOOKS
from risksets.reporting.parameters import PARAMETER_TYPES

NOTEBOOK_PATHS = sorted(NOTEBOOKS.glob("*.ipynb"))


def run_papermill(directory, *arguments, notebook_path=NOTEBOOKS / "01_cohort.ipynb"):
    command = [
        sys.executable,
        "-m",
        "papermill",
        notebook_path,
        "executed.ipynb",
        "-p",
        "cohort",
        "simulated",
    ]
    return subprocess.run([*command, "-p", "out", "results", *arguments], cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_validates_literal_parameters_and_has_clean_committed_outputs(path):
    cells = nbformat.read(path, 4).cells
    code_cells = [cell for cell in cells if cell.cell_type == "code"]
    parameters_cell, setup_cell, *_ = code_cells
    assert re.match(r"# .+\n\n\*\*Question\.\*\*", cells[0].source)
    assert parameters_cell.metadata.tags == ["parameters"]
    defaults = {node.targets[0].id: ast.literal_eval(node.value) for node in ast.parse(parameters_cell.source).body}
    assert set(defaults) <= set(PARAMETER_TYPES)
    assert re.search(r"start_(notebook|report)\(globals\(\)", setup_cell.source)
    # Notebooks share one forest, so the parameters that determine it must have equal defaults.
    expected_defaults = {
        "cohort": "broward",
        "seed": 0,
        "n_trees": 500,
        "alpha": None,
        "simulated_rows": PAPER["data"]["rows"],
    }
    assert all(defaults.get(name, value) == value for name, value in expected_defaults.items())

    assert setup_cell.outputs[0].data["text/markdown"].startswith("**Answer.**")
    for output in (output for cell in code_cells for output in cell.outputs):
        assert output.output_type == "display_data"
        assert {"text/markdown", "text/html"} & set(output.data) or output.metadata["image/png"]["alt"]
        assert not re.search(r"\bnan\b", output.data.get("text/markdown", "") + output.data.get("text/html", ""))


@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_cells_are_short_and_each_exhibit_follows_its_prose(path):
    for previous_cell, cell in pairwise(nbformat.read(path, 4).cells):
        if cell.cell_type == "code":
            assert len(cell.source.splitlines()) <= 25, cell.source
            assert ".iloc" not in cell.source, cell.source
            assert previous_cell.cell_type == "markdown" or not re.search(
                r"report\.(publish_|show_table|show_figure)", cell.source
            )


def test_notebook_runs_under_standalone_papermill_with_parameter_overrides(tmp_path):
    assert run_papermill(tmp_path, "-p", "simulated_rows", "2000").returncode == 0
    assert pd.read_csv(tmp_path / "results/tables/simulated/rows.csv")["Rows"].sum() == 2000


@pytest.mark.parametrize(
    ("name", "value", "message"), [("sead", "1", "Did you mean seed?"), ("seed", "false", "seed cannot be 'false'")]
)
def test_standalone_papermill_rejects_an_invalid_parameter_name_or_type(tmp_path, name, value, message):
    result = run_papermill(tmp_path, "-p", name, value)
    assert result.returncode != 0
    assert message in result.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("cohort", COHORTS)
def test_every_cohort_has_every_exhibit_and_class_errors_within_five_points(cohort):
    table_prefixes = {path.name.split("_")[0] for path in (CHECKOUT / "tables" / cohort).iterdir()}
    figure_prefixes = {path.name.split("_")[0] for path in (CHECKOUT / "figures" / cohort).iterdir()}
    assert {f"table{n}" for n in range(1, 8)} <= table_prefixes
    assert {f"figure{n}" for n in range(1, 4)} <= figure_prefixes
    class_errors = pd.read_csv(CHECKOUT / "tables" / cohort / "table1_confusion.csv")["Class error"]
    class_errors = pd.to_numeric(class_errors, errors="coerce").dropna()
    assert np.ptp(class_errors) <= 0.05
    if cohort == "simulated":
        assert list(class_errors) == pytest.approx(PAPER["table1"]["class_error"], abs=0.04)


def test_every_figure_has_a_table_and_no_table_has_subject_level_rows():
    for figure in CHECKOUT.glob("figures/*/*.png"):
        assert (CHECKOUT / "tables" / figure.parent.name / f"{figure.stem}.csv").is_file()
    for path in CHECKOUT.glob("tables/*/*.csv"):
        table = pd.read_csv(path)
        # The limit is below the sample count of the smallest split of real data.
        row_count = len(table) / (table["Alpha"].nunique() if "Alpha" in table else 1)
        assert row_count < (375 if path.parent.name == "broward_history" else 1000), path
        assert ("data" in table) == (path.parent.name == "simulated"), path


def test_standalone_papermill_fails_without_the_parameters_tag(tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "01_cohort.ipynb", 4)
    notebook.cells[1].metadata.tags = []
    nbformat.write(notebook, tmp_path / "untagged.ipynb")
    result = run_papermill(tmp_path, notebook_path=tmp_path / "untagged.ipynb")
    assert result.returncode != 0
    assert "defaults would overrule" in result.stderr
