"""A checkout with a copy of the package and minimal notebooks, for end-to-end tests of the runner."""

import os
import re
import shutil
import subprocess
import sys
import time

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from risksets.paths import PACKAGE

COHORT_PARAMETERS = 'cohort = "broward"\nalpha = None\nout = ""'
EXHIBIT_CELL = """
import os, pathlib, sys, time
import pandas as pd
from risksets.reporting.report import Report
report = Report(pathlib.Path(cohort).stem, out)
report.publish_table("shares", pd.DataFrame({"class": ["High", "Low"], "proportion": [alpha or 0.25, 0.5]}), "Shares.")
"""
# Environment variables control this cell, so that a test can pause a run or make it fail without editing the notebook.
HOOK_CELL = """
if os.environ.get("PAUSE_FILE"):
    pathlib.Path(os.environ["PAUSE_FILE"]).write_text(str(os.getpid()))
    while pathlib.Path(os.environ["PAUSE_FILE"]).exists():
        time.sleep(0.05)
exec(os.environ.get("INJECTED_CODE", ""))
"""
TOY_MODULE = """
import os
from risksets.evaluation.run_cache import load_or_compute

FACTOR = 2

def load_model(cohort):
    def fit_model():
        with open(os.environ["FIT_LOG"], "a") as log:
            print(cohort, file=log)
        return FACTOR / 10
    return load_or_compute("toy", {"cohort": cohort}, fit_model)
"""
MODEL_CELL = """
import pathlib
import matplotlib.pyplot as plt
import pandas as pd
from risksets.experiments.toy import load_model
from risksets.reporting.report import Report
report = Report(pathlib.Path(cohort).stem, out)
value = load_model(cohort) + (alpha or 0)
report.publish_table("model", pd.DataFrame({"proportion": [value]}), "Model.")
figure = plt.figure(figsize=(1, 1))
figure.text(0, 0, f"{value:.2f}")
report.publish_figure("model", figure, "Model.", alt="The value.")
report.show_answer(f"It is {value:.0%}.")
"""
SUMMARY_CELL = """
import pandas as pd
from risksets.reporting.report import Report
report = Report("overview", out)
total = pd.read_csv(f"{tables}/broward/model.csv")["Share"].sum() + 1
report.publish_table("total", pd.DataFrame({"estimate": [total]}), "Total.")
report.show_answer(f"The total is {total:.1f}.")
"""


class Checkout:
    def __init__(self, directory):
        self.directory = directory
        self.table_path = directory / "tables/simulated/shares.csv"
        self.fit_log_path = directory.with_name(f"{directory.name}.log")
        shutil.copytree(PACKAGE, directory / "src/risksets", ignore=shutil.ignore_patterns("*.nb?"))
        (directory / "notebooks").mkdir()
        (directory / "run_all.sh").touch()
        cells = [EXHIBIT_CELL, HOOK_CELL, "report.show_answer('Yes.')"]
        self.notebook_path = self.write_notebook("01_tiny", COHORT_PARAMETERS, *cells)

    def write_notebook(self, stem, parameters, *sources):
        cells = [
            new_markdown_cell(f"# Notebook {stem}\n\n**Question.** Does it run?"),
            new_code_cell(parameters, metadata={"tags": ["parameters"]}),
            *map(new_code_cell, sources),
        ]
        path = self.directory / f"notebooks/{stem}.ipynb"
        nbformat.write(new_notebook(cells=cells, metadata={"language_info": {"name": "python"}}), path)
        return path

    def add_job_graph(self):
        """Add a notebook with a cached model, and a summary that reads its table and precedes it by name."""
        (self.directory / "src/risksets/experiments/toy.py").write_text(TOY_MODULE)
        self.write_notebook("02_model", COHORT_PARAMETERS, MODEL_CELL)
        self.write_notebook("00_summary", 'tables = ""\nout = ""', SUMMARY_CELL)
        (self.directory / "notebooks/jobs.toml").write_text('[00_summary]\n02_model = ["broward/model"]\n')

    def replace_text(self, file, old, new):
        path = self.directory / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def start_command(self, *arguments, command="run", **environment):
        environment = {"PYTHONPATH": "", "FIT_LOG": str(self.fit_log_path)} | environment
        environment["PYTHONPATH"] = str(self.directory / "src") + os.pathsep + environment["PYTHONPATH"]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "risksets", command, *arguments],
            cwd=self.directory,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_command(self, *arguments, **environment):
        with self.start_command(*arguments, **environment) as process:
            output, _ = process.communicate(timeout=300)
        assert "Traceback" not in output, output
        return process.returncode, output

    def start_paused_run(self, *arguments):
        """Return the process, its kernel and the pause file once `HOOK_CELL` is reached. Delete the file to resume."""
        pause_file = self.directory.parent / "paused"
        process = self.start_command(*arguments, PAUSE_FILE=str(pause_file))
        while not (pause_file.exists() and pause_file.read_text()):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        return process, psutil.Process(int(pause_file.read_text())), pause_file

    def run_jobs(self, *arguments):
        """Run successfully, and return the reason for each executed job, by its run name and number."""
        exit_code, output = self.run_command(*arguments)
        assert exit_code == 0, output
        matches = re.findall(r"] (\d+)_\w+\.ipynb \((\w+)\): \d+ s(?:; (.*))?", output)
        return {f"{run_name}/{number}": reason for number, run_name, reason in matches}

    def count_fits(self):
        return len(self.fit_log_path.read_text().splitlines())

    def read_outputs(self, subdirectory=""):
        root = self.directory / subdirectory
        paths = (path for name in ("tables", "figures", "notebooks", "site") for path in (root / name).rglob("*.*"))
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}

    def write_outdated_table(self):
        """Write an outdated table, and return a snapshot of the outputs."""
        self.table_path.parent.mkdir(parents=True)
        self.table_path.write_text("Class,Share\nHigh,0.999\nLow,0.500\n")
        return self.read_outputs()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a directory with spaces")


@pytest.fixture
def graph(checkout, public_data):
    """A checkout with three notebooks, after one run on Broward."""
    checkout.add_job_graph()
    checkout.run_jobs("--only", "broward")
    return checkout
