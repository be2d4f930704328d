"""Measure the time and memory of `./run_all.sh` and `run --study`.

If RISKSETS_BASELINE is a checkout of release 0.2.0 whose `.venv` is set up, each run is repeated there.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
from agency import STUDY, write_cases
from measuring import save_results

from risksets.paths import CHECKOUT

STUDY_ROW_COUNTS = [2_000, 680_000]


def measure_run(command: list, *arguments: str | Path) -> dict[str, float]:
    """Return a run's elapsed time, and the peak memory of its largest process and of its whole process tree."""
    with TemporaryDirectory() as output_directory:
        start_time = time.perf_counter()
        peak_process_bytes = 0
        peak_total_bytes = 0
        process = psutil.Popen([*command, "--out", output_directory, *arguments])
        while process.poll() is None:
            with suppress(psutil.Error):  # A process may end while it is being measured.
                rss_bytes = [
                    tree_process.memory_info().rss for tree_process in [process, *process.children(recursive=True)]
                ]
                peak_process_bytes = max(peak_process_bytes, *rss_bytes)
                peak_total_bytes = max(peak_total_bytes, sum(rss_bytes))
            time.sleep(0.1)
        if process.returncode:
            raise RuntimeError(f"{command[0]} with arguments {arguments} exited with status {process.returncode}.")
        return {
            "seconds": time.perf_counter() - start_time,
            "largest MB": peak_process_bytes / 1e6,
            "together MB": peak_total_bytes / 1e6,
        }


def main() -> None:
    commands = {"current": [CHECKOUT / "run_all.sh", "--force"]}
    if baseline := os.environ.get("RISKSETS_BASELINE"):
        commands["0.2.0"] = [Path(baseline, "run_all.sh")]
    results = []
    with TemporaryDirectory() as directory:
        study = Path(directory, "study.toml")
        data = Path(directory, "past.csv")
        study.write_text(STUDY)
        write_cases(data, 500, seed=0)
        for release, command in commands.items():
            measure_run(command, "--study", study)  # Installs the packages and compiles the kernels.
            results.append({"run": "everything", "release": release} | measure_run(command))
        for row_count in STUDY_ROW_COUNTS:
            write_cases(data, row_count, seed=0)
            for release, command in commands.items():
                row = {"run": f"study of {row_count} rows", "release": release}
                results.append(row | measure_run(command, "--study", study))
    save_results("whole_runs", pd.DataFrame(results))
