"""`risksets diff` on directories and revisions, and the text form of a notebook."""

import shutil
import subprocess
import sys

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from risksets.cli import app
from risksets.paths import CHECKOUT
from risksets.runner.csv_tables import CsvTable
from risksets.runner.diff import diff_table
from risksets.runner.diff_command import diff_words

MARKUP = "<img src=x onerror=alert(1)> ``` *a*"
NOTEBOOK = "notebooks/03_prediction_sets.ipynb"
FIGURE = "figures/overview/coverage_by_race.png"


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def run_diff(*arguments):
    return CliRunner().invoke(app, ["diff", *map(str, arguments)])


@pytest.fixture
def versions(tmp_path):
    """Copies of some committed outputs. The new one has a change of every kind."""
    old, new = tmp_path / "old", tmp_path / "new"
    for file in ("tables/claims.csv", "tables/overview/findings.csv", FIGURE, NOTEBOOK):
        (old / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CHECKOUT / file, old / file)
    (old / "tables/t.csv").write_text("Class,Share\nHigh,0.120\nLow,0.400\n")
    shutil.copytree(old, new)
    (new / "tables/t.csv").write_text(f"Class,Share\n{MARKUP},0.9\nHigh,0.120\nLow,0.401\n")
    (new / "tables/added.csv").write_text("x\n")
    replace_text(new / "tables/claims.csv", ",reproduced,", ",does not hold,")
    replace_text(new / "tables/overview/findings.csv", "Yes.", "No.")
    replace_text(new / NOTEBOOK, "**Question.** ", "**Question.** Edited. ")
    Image.open(old / FIGURE).rotate(180).save(new / FIGURE)
    return old, new


def test_page_is_self_contained_ordered_and_marks_only_changed_cells(versions, tmp_path):
    assert run_diff(*versions, "--out", tmp_path / "diff.html").exit_code == 1
    page = BeautifulSoup((tmp_path / "diff.html").read_text(), "html.parser")
    assert [tag.text for tag in page("h2")] == ["Verdicts", "Headlines", "Tables", "Figures", "Notebooks", "Added"]
    assert [tag["src"][:5] for tag in page(src=True)] == ["data:", "data:"]
    table = page.find("h3", string="tables/t.csv").find_next("table")
    assert [tag.text for tag in table("del")] == ["0.400"]
    assert [tag.text for tag in table("ins")] == [MARKUP, "0.9", "0.401"]


def test_markdown_leads_with_the_verdict_and_keeps_cells_inside_their_fence(versions):
    text = run_diff(*versions).output
    assert text.index("reproduced → **does not hold**") < text.index("- Now: No.") < text.index("Share 0.400 → 0.401")
    assert f"````\nrow 1 added: {MARKUP}" in text
    assert "+ **Question.** Edited." in text


def test_revision_equals_its_working_tree_although_a_figure_is_recompressed(versions, monkeypatch):
    monkeypatch.chdir(versions[0])
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m Initial"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    Image.open(FIGURE).save(FIGURE, compress_level=1)
    result = run_diff("HEAD", ".")
    assert (result.exit_code, "Nothing changed." in result.output) == (0, True)
    assert run_diff("HEAD", versions[1]).exit_code == 1
    result = run_diff("no-such-revision", ".")
    assert (result.exit_code, "got 'no-such-revision'" in result.output) == (2, True)


def test_partial_run_shows_its_parameters_and_removes_no_file(versions, tmp_path):
    (tmp_path / "partial/tables").mkdir(parents=True)
    shutil.copy(versions[1] / "tables/t.csv", tmp_path / "partial/tables")
    (tmp_path / "partial/provenance.json").write_text('{"parameters": {"alpha": 0.1}, "runs": {"iowa": {}}}')
    assert (
        ": alpha was the default and is 0.1. 1 table changed.\n" in run_diff(versions[0], tmp_path / "partial").output
    )


@pytest.mark.parametrize("content", [b"\xff\xfe{", b'{"nbformat": 4, "nbformat_minor": 5, "cells": null}'])
def test_damaged_notebook_is_an_error(versions, content):
    (versions[1] / NOTEBOOK).write_bytes(content)
    result = run_diff(*versions)
    assert (result.exit_code, "is not a valid notebook" in result.output) == (2, True)


def test_unrelated_file_is_not_overwritten(versions, tmp_path):
    (path := tmp_path / "notes.md").write_text("Notes")
    assert (run_diff(*versions, "--out", path).exit_code, path.read_text()) == (2, "Notes")
    assert [run_diff(*versions, "--out", tmp_path / "diff.md").exit_code for _ in range(2)] == [1, 1]


ROWS = st.lists(st.lists(st.sampled_from("abc"), min_size=2, max_size=2), max_size=8)


@given(ROWS, ROWS)
def test_removing_and_adding_the_changed_rows_turns_the_old_rows_into_the_new(old, new):
    changes = diff_table("t.csv", *(CsvTable([("x", 0), ("y", 0)], rows) for rows in (old, new))).rows
    removed, added = ([list(row) for change in changes if (row := change[side])] for side in (1, 2))
    assert sorted(old + added) == sorted(new + removed)
    assert bool(changes) == (old != new)


@given(st.text("ab \n"), st.text("ab \n"))
def test_word_segments_join_to_both_texts(old, new):
    segments = diff_words(old, new)
    assert ["".join(segment[side] for segment in segments) for side in (0, 1)] == [old, new]


def test_text_conversion_has_outputs_and_no_base64():
    command = [
        sys.executable,
        "-m",
        "risksets.runner.notebook_text",
        CHECKOUT / NOTEBOOK.replace("03_prediction_sets", "02_forest"),
    ]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.decode().splitlines()
    assert any(line.startswith("**Answer.**") for line in lines)
    assert any(line.startswith("[image ") for line in lines)
    assert max(map(len, lines)) < 2000
