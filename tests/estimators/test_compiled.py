import os
import subprocess
import sys

import pytest

KERNEL_SOURCE = """
from helper import add_increment
from risksets.estimators.compiled import compile_kernel

@compile_kernel
def increment_number(number):
    return add_increment(number)

print(increment_number(1), sum(increment_number.stats.cache_hits.values()))
"""
HELPER_TEMPLATE = """
from risksets.estimators.compiled import compile_inline

@compile_inline
def add_increment(number):
    return number + {}
"""


def run_kernel_script(directory, increment, **environment):
    if not (directory / "main.py").exists():
        (directory / "main.py").write_text(KERNEL_SOURCE)
    (directory / "helper.py").write_text(HELPER_TEMPLATE.format(increment))
    command = [sys.executable, "-B", directory / "main.py"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True).stdout.split()


def test_cache_is_invalidated_when_helper_module_changes(tmp_path):
    assert [run_kernel_script(tmp_path, increment) for increment in (1, 1, 5)] == [["2", "0"], ["2", "1"], ["6", "0"]]


def test_kernel_runs_without_writable_cache_directory(tmp_path):
    (blocking_file := tmp_path / "__pycache__").touch()  # Unlike a read-only directory, a file also blocks root.
    environment = {"HOME": str(blocking_file), "XDG_CACHE_HOME": str(blocking_file), "NUMBA_CACHE_DIR": ""}
    assert run_kernel_script(tmp_path, 1, **environment) == ["2", "0"]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("byte_count", [0, 40])
def test_truncated_cache_file_is_rebuilt(tmp_path, pattern, byte_count):
    run_kernel_script(tmp_path, 1, NUMBA_CACHE_DIR="")
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:byte_count])
    assert [run_kernel_script(tmp_path, 1, NUMBA_CACHE_DIR="") for _ in range(2)] == [["2", "0"], ["2", "1"]]
