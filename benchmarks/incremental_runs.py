"""Measure incremental runs as proportions of a forced run, in a copy of the checkout."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from measuring import save_results

from risksets.paths import CHECKOUT

REPEAT_COUNT = 3
EXPERIMENT_FILE = "src/risksets/experiments/policy.py"


def measure_run(directory: Path, name: str, *arguments: str) -> dict:
    command = [sys.executable, "-P", "-m", "risksets", "run", *arguments]
    environment = os.environ | {"PYTHONPATH": str(directory / "src")}
    if "RISKSETS_DATA" in environment:
        environment["RISKSETS_DATA"] = str(Path(environment["RISKSETS_DATA"]).resolve())
    start_time = time.perf_counter()
    result = subprocess.run(command, cwd=directory, env=environment, stderr=subprocess.PIPE, text=True, check=True)
    seconds = time.perf_counter() - start_time
    numbers = re.findall(r"^\[\d+/\d+] (\d+)", result.stderr, re.MULTILINE)
    return {"run": name, "seconds": seconds, "jobs": len(numbers), "notebooks": " ".join(sorted(set(numbers)))}


def replace_text(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")


def main() -> None:
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for name in ("src", "notebooks", "tables", "figures"):
            shutil.copytree(CHECKOUT / name, directory / name)
        (directory / "run_all.sh").touch()
        measure_run(directory, "compilation", "--only", "broward", "--notebook", "02", "--notebook", "03")
        results = [measure_run(directory, "forced", "--force")]
        for index in range(REPEAT_COUNT):
            results.append(measure_run(directory, "nothing changed"))
            replace_text(directory / "notebooks/07_fairness.ipynb", "**Question.** ", "**Question.** A sentence. ")
            results.append(measure_run(directory, "one sentence"))
            table5_arguments = ["--only", "iowa", "--notebook", "03", "-p", "alpha", f"0.1{index}"]
            results.append(measure_run(directory, "Table 5 at another alpha", *table5_arguments))
        replace_text(directory / EXPERIMENT_FILE, "\nimport ", "\n# A comment.\nimport ")
        results.append(measure_run(directory, "one experiment's module"))
    table = pd.DataFrame(results).groupby(["run", "jobs", "notebooks"], sort=False).median().reset_index()
    save_results("incremental_runs", table.assign(proportion=table["seconds"] / results[0]["seconds"]))
