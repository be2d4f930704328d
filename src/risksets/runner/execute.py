"""Executes notebooks concurrently through papermill."""

import logging
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from typing import Any, NamedTuple

import papermill
from joblib import cpu_count
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from tqdm import tqdm

from risksets.errors import DataUnavailableError, InputError, NotebookExecutionError
from risksets.paths import CACHE_ENVIRONMENT_VARIABLE
from risksets.runner.kernels import KernelStartError, ThreadLocalKernels, kill_kernels
from risksets.runner.notebooks import CellOutputs, get_code_cells
from risksets.runner.plan import Job

MAX_KERNELS = 4
MAX_START_ATTEMPTS = 3


class Execution(NamedTuple):
    outputs: CellOutputs
    elapsed_seconds: float


class JobExecutor:
    """A pool of kernels, which start on first use."""

    def __init__(self, pool: ThreadPoolExecutor, kernels: ThreadLocalKernels, *, is_memory_bound: bool) -> None:
        self._is_memory_bound = is_memory_bound
        self._pool = pool
        self._kernels = kernels
        self.futures: list[Future[Execution]] = []

    def submit_job(self, job: Job, parameters: Mapping[str, Any]) -> Future[Execution]:
        self.futures.append(self._pool.submit(_execute_job, job, dict(parameters), self._kernels))
        if self._is_memory_bound:
            self._pool.submit(self._kernels.restart_if_large)
        return self.futures[-1]


@contextmanager
def open_executor(cache_directory: Path, *, is_memory_bound: bool) -> Iterator[JobExecutor]:
    """Yield an executor. On exit its pending jobs are cancelled and its kernels are killed.

    If `is_memory_bound`, jobs run one at a time, and a kernel that retains much memory is replaced.
    """
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # `_execute_job` reports each failure once.
    with (
        TemporaryDirectory(prefix="risksets-") as ipython_directory,  # Empty, to ignore the user's IPython settings.
        ThreadPoolExecutor(1 if is_memory_bound else min(cpu_count(), MAX_KERNELS)) as pool,
    ):
        environment = {CACHE_ENVIRONMENT_VARIABLE: str(cache_directory), "IPYTHONDIR": ipython_directory}
        executor = JobExecutor(
            pool, ThreadLocalKernels(environment, ipython_directory), is_memory_bound=is_memory_bound
        )
        try:
            yield executor
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            while wait([future for future in executor.futures if future.running()], timeout=0.1).not_done:
                kill_kernels()
            kill_kernels()


def _execute_job(job: Job, parameters: dict[str, Any], kernels: ThreadLocalKernels) -> Execution:
    start_time = time.monotonic()
    try:
        notebook = _execute_with_retries(job, parameters, kernels)
    except papermill.PapermillExecutionError as error:
        if error.ename in (InputError.__name__, DataUnavailableError.__name__):
            raise InputError(error.evalue) from None
        raise _build_cell_error(job, error.source, f"{error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise NotebookExecutionError(f"{job} failed: its kernel died, possibly because it ran out of memory.") from None
    # Papermill reports success when a cell calls sys.exit(0), although it skips the remaining cells.
    for cell in notebook.cells:
        outputs = cell.get("outputs", [])
        if cell.metadata.papermill.status != "completed" or any("ename" in output for output in outputs):
            raise _build_cell_error(job, cell.source, "the cell exited before the notebook completed.")
    return Execution(_extract_outputs(notebook, job), time.monotonic() - start_time)


def _execute_with_retries(job: Job, parameters: dict, kernels: ThreadLocalKernels) -> NotebookNode:
    """Retry with a new kernel after a `KernelStartError`, which is safe because no cell has been executed."""
    for _ in range(MAX_START_ATTEMPTS):
        try:
            return kernels.current.execute_notebook(job.notebook.text, parameters)
        except KernelStartError as error:
            last_error = error
            kernels.replace_kernel()
    raise NotebookExecutionError(
        f"{job} failed: its kernel did not start in {MAX_START_ATTEMPTS} attempts. {last_error}."
    )


def _build_cell_error(job: Job, cell_source: str, cause: str) -> NotebookExecutionError:
    sources = [cell.source for cell in get_code_cells(job.notebook.node)]
    location = f" in code cell {sources.index(cell_source) + 1}" if cell_source in sources else ""
    return NotebookExecutionError(f"{job} failed{location}: {cause}\n\n{indent(cell_source, '    ')}")


def _extract_outputs(notebook: NotebookNode, job: Job) -> CellOutputs:
    """The outputs of the source's cells. Warnings contain paths, so they are printed and not stored."""
    cells = [cell for cell in get_code_cells(notebook) if "injected-parameters" not in cell.metadata.get("tags", [])]
    for number, cell in enumerate(cells, start=1):
        for output in cell.outputs:
            if output.get("name") == "stderr":
                tqdm.write(f"{job}, code cell {number}: {output.text.strip()}", sys.stderr)
    return [[output for output in cell.outputs if output.get("name") != "stderr"] for cell in cells]
