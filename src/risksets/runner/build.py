"""Walks the job graph: executes each stale job after the jobs whose tables it reads, and stages the results."""

import shutil
import sys
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from risksets import __version__, paths
from risksets.errors import InputError
from risksets.runner.checksums import hash_bytes, hash_file
from risksets.runner.manifest import JobRecord
from risksets.runner.notebooks import (
    JOBS_FILENAME,
    CellOutputs,
    get_outputs,
    parse_heading,
    read_notebook,
    write_notebook,
)
from risksets.runner.plan import POST_RUN, SLOW_NOTEBOOKS, SUMMARY_RUN, Job, Plan
from risksets.runner.source_tree import ROOT, SourceTree
from risksets.runner.staleness import collect_inputs, find_stale_reason, format_causes, get_stored_notebook_file
from risksets.runner.workspace import Workspace
lazy from risksets.runner.cache import prepare_run_cache, save_entries
lazy from risksets.runner.execute import Execution, JobExecutor, open_executor
lazy from risksets.runner.images import has_same_pixels, reuse_equal_images


class _Submission(NamedTuple):
    job: Job
    inputs: dict[str, str]
    reason: str


class Build:
    """With `force`, every selected job is executed and no earlier cache entry is read.

    Without `cache_directory`, no entry is kept either.
    """

    def __init__(self, plan: Plan, workspace: Workspace, cache_directory: Path | None, *, force: bool) -> None:
        self.plan = plan
        self.workspace = workspace
        self.cache_directory = cache_directory
        self.force = force
        self.tree = SourceTree()
        self.records = workspace.manifest.jobs
        self.is_in_checkout = workspace.output_directory == paths.CHECKOUT
        #: The jobs that were executed, and those that were found to be up to date.
        self.executed: list[Job] = []
        self.up_to_date: list[Job] = []
        self._selected_keys = {job.key for job in plan.jobs}
        self._run_cache_directory = workspace.temporary_directory / "cache"
        self._exit_stack = ExitStack()

    def run_jobs(self, jobs: list[Job]) -> None:
        """Bring `jobs` up to date. One that the plan does not select is executed only if `_is_triggered`."""
        try:
            with self._exit_stack:
                self._walk_graph({job.key: job for job in jobs})
        finally:
            self._finish_cache()

    def _walk_graph(self, jobs: dict[str, Job]) -> None:
        sorter = TopologicalSorter({key: jobs.keys() & job.input_tables.values() for key, job in jobs.items()})
        try:
            sorter.prepare()
        except CycleError as error:
            raise InputError(f"{JOBS_FILENAME} must have no cycle; got {' -> '.join(error.args[1])}.") from None
        running: dict[Future[Execution], _Submission] = {}
        progress_bar = self._exit_stack.enter_context(
            tqdm(total=len(self._selected_keys), unit="job", disable=None, leave=False)
        )
        while sorter.is_active():
            ready = sorted((jobs[key] for key in sorter.get_ready()), key=_get_priority)
            for job in ready:
                if submission := self._inspect_job(job):
                    running[self._submit_job(job)] = submission
                    progress_bar.total += job.key not in self._selected_keys
                else:
                    sorter.done(job.key)
                    progress_bar.total -= job.key in self._selected_keys
            for future in [] if ready else wait(running, return_when=FIRST_COMPLETED).done:
                job, inputs, reason = running.pop(future)
                outputs, elapsed_seconds = future.result()
                self._stage_results(job, inputs, outputs)
                sorter.done(job.key)
                progress_bar.update()
                position = f"[{len(self.executed)}/{progress_bar.total}]"
                progress_bar.write(f"{position} {job}: {elapsed_seconds:.0f} s{reason and f'; {reason}'}", sys.stderr)

    def _inspect_job(self, job: Job) -> _Submission | None:
        """The job's inputs and the reason to execute it, or None after refreshing the prose of an up-to-date job."""
        is_selected = job.key in self._selected_keys
        changed_tables = [file for file in job.input_tables if self._has_changed(job, file)]
        if not is_selected and not self._is_triggered(job, changed_tables):
            return None
        self._check_input_tables(job)
        inputs = collect_inputs(job, self.plan, self.tree, self.workspace)
        if self.force and is_selected:
            return _Submission(job, inputs, "")
        if job.key not in self.records and not is_selected:
            return _Submission(job, inputs, f"{format_causes(changed_tables)} changed")
        if reason := find_stale_reason(job, inputs, self.workspace, is_in_place=self._is_in_place(job)):
            return _Submission(job, inputs, reason)
        stored_file = get_stored_notebook_file(job.key)
        is_normalized = hash_bytes(job.notebook.text.encode()) == self.workspace.manifest.files[stored_file]
        has_new_prose = self.records[job.key].source_checksum != job.notebook.source_checksum
        if has_new_prose or (self._is_in_place(job) and not is_normalized):
            self._stage_notebook(job, get_outputs(read_notebook(self.workspace.get_path(stored_file))))
        self.up_to_date.append(job)
        return None

    def _is_triggered(self, job: Job, changed_tables: list[str]) -> bool:
        has_results = job.key in self.records or self._is_in_place(job)
        return has_results and (bool(changed_tables) or job.run_name != SUMMARY_RUN)

    def _is_in_place(self, job: Job) -> bool:
        return self.is_in_checkout and job.is_committed

    def _has_changed(self, job: Job, file: str) -> bool:
        """Whether a table differs from the one that `job` last read, or without a record, from the published one."""
        checksum = hash_file(self.workspace.get_path(file))
        if record := self.records.get(job.key):
            return bool(checksum) and checksum != record.inputs.get(file)
        return checksum != hash_file(self.workspace.output_directory / file)

    def _check_input_tables(self, job: Job) -> None:
        current_keys = {other.key for other in [*self.executed, *self.up_to_date]}
        for file, writer in job.input_tables.items():
            if writer in current_keys and file not in self.records[writer].outputs:
                raise InputError(f"{JOBS_FILENAME} says that {job} reads {file} from {writer}, which did not write it.")
            if not self.workspace.get_path(file).is_file():
                raise InputError(
                    f"{job} reads {file}, which {self.workspace.output_directory} does not have. Run without "
                    "--notebook and --only first."
                )

    @cached_property
    def _executor(self) -> JobExecutor:
        prepare_run_cache(self._run_cache_directory, None if self.force else self.cache_directory, self.tree)
        return self._exit_stack.enter_context(
            open_executor(self._run_cache_directory, is_memory_bound=self.plan.is_memory_bound)
        )

    def _get_job_directory(self, job: Job) -> Path:
        return self.workspace.temporary_directory / "jobs" / job.key

    def _submit_job(self, job: Job) -> Future[Execution]:
        """The job gets a directory of its own, and a copy of only the tables that it declares."""
        directory = self._get_job_directory(job)
        for file in job.input_tables:
            (directory / "in" / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.workspace.get_path(file), directory / "in" / file)
        study_path = self.plan.selection.study_path
        locations = {
            "cohort": str(study_path.resolve()) if study_path else job.run_name,
            "tables": str(directory / "in" / "tables"),
            "out": str(directory / "out"),
        }
        parameters = {name: value for name, value in locations.items() if name in job.notebook.defaults}
        return self._executor.submit_job(job, job.parameters | parameters)

    def _stage_results(self, job: Job, inputs: dict[str, str], outputs: CellOutputs) -> None:
        directory = self._get_job_directory(job) / "out"
        files = sorted(path.relative_to(directory).as_posix() for path in directory.glob("*/**/*") if path.is_file())
        for file in files:
            if self.workspace.is_staged(file):
                raise InputError(f"{job} wrote {file}, which another notebook also writes. Give it another stem.")
            path, existing_path = directory / file, self.workspace.output_directory / file
            is_figure = path.suffix == ".png" and existing_path.is_file()
            is_same_figure = is_figure and has_same_pixels(path.read_bytes(), existing_path.read_bytes())
            shutil.copyfile(existing_path if is_same_figure else path, self.workspace.stage_file(file))
        if self._is_in_place(job):
            reuse_equal_images(outputs, get_outputs(job.notebook.node))
        self.records[job.key] = JobRecord(
            version=__version__, parameters=job.parameters, data=job.data, inputs=inputs, outputs=files
        )
        self._stage_notebook(job, outputs)
        self.executed.append(job)

    def _stage_notebook(self, job: Job, outputs: CellOutputs) -> None:
        notebook = job.notebook.attach_outputs(outputs)
        write_notebook(notebook, self.workspace.stage_file(get_stored_notebook_file(job.key)))
        if self._is_in_place(job):
            write_notebook(notebook, self.workspace.stage_file(f"notebooks/{job.notebook.path.name}"))
        record = self.records[job.key]
        record.source_checksum = job.notebook.source_checksum
        record.title, record.question = parse_heading(notebook)

    def _finish_cache(self) -> None:
        """A file that was edited during the run may have been read in either version, so nothing may rely on it."""
        if not self._run_cache_directory.exists():
            return
        current = {f"{ROOT}/{file}": checksum for file, checksum in SourceTree().checksums.items()}
        original = {f"{ROOT}/{file}": checksum for file, checksum in self.tree.checksums.items()}
        current |= {path.name: hash_file(path) for path in self.plan.input_paths}
        original |= self.plan.jobs[0].data if self.plan.input_paths else {}
        edited = {name for name, checksum in original.items() if current.get(name) != checksum}
        for job in self.executed:
            inputs = self.records[job.key].inputs
            inputs |= dict.fromkeys(edited & inputs.keys(), "")
        if self.cache_directory and not edited:
            save_entries(self._run_cache_directory, self.cache_directory)


def _get_priority(job: Job) -> tuple[bool, bool, str]:
    """The slowest jobs go first, which keeps every core busy until the end.

    Interleaving the cohorts keeps a notebook from blocking while another fits a model that they share.
    """
    return job.run_name != POST_RUN, job.notebook.stem not in SLOW_NOTEBOOKS, job.notebook.stem
