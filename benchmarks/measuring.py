"""Measure time and peak memory, and save the results."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

RESULTS_DIRECTORY = Path(__file__).parent / "results"

# A child process inherits its parent's peak memory, so each command is launched from this small process.
_TIMER_SOURCE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def time_best_run(function: Callable[[], Any]) -> tuple[float, Any]:
    """Return the minimum time of up to five runs of `function` that start within three seconds, and its result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 3:
        result = None  # Two results at once would double the peak memory.
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_in_subprocess(command: list, directory: str | Path, **environment: str) -> tuple[list[str], float, float]:
    """Run `command`, and return its output lines, its elapsed seconds and its peak memory in MB."""
    completed = subprocess.run(
        [sys.executable, "-c", _TIMER_SOURCE, *command],
        cwd=directory,
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    if completed.returncode:
        raise RuntimeError(completed.stderr)
    *output_lines, measurement_line = completed.stdout.splitlines()
    seconds, peak_mb = map(float, measurement_line.split())
    return output_lines, seconds, peak_mb


def save_results(name: str, table: pd.DataFrame) -> None:
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    table.to_csv(RESULTS_DIRECTORY / f"{name}.csv", index=False, float_format="%.4g")
    print(f"\n{name}\n{table.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
