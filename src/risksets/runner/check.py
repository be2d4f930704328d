"""Implements `risksets run --check`: rebuilds without a cache, and compares with the stored outputs."""

import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from nbformat import NotebookNode

from risksets import paths
from risksets.data.messages import format_count
from risksets.errors import InputError
from risksets.runner.build import Build
from risksets.runner.compare import iter_notebook_differences, iter_table_differences
from risksets.runner.images import has_same_pixels, list_images
from risksets.runner.notebooks import read_notebook
from risksets.runner.plan import SUMMARY_RUN, Plan
from risksets.runner.provenance import format_parameters
from risksets.runner.staleness import get_stored_notebook_file
from risksets.runner.workspace import Workspace

#: In the checked directory, the build of the last check that failed.
FAILED_BUILD_NAME = ".risksets-check"
MAX_LISTED_DIFFERENCES = 20
_EXHIBIT_PATTERNS = ("tables/**/*.csv", "figures/**/*.png")


def check_outputs(plan: Plan, baseline_directory: Path | None) -> bool:
    """Print the differences from `baseline_directory`. Return whether there are none and no run was skipped."""
    if baseline_directory is None or not (baseline_directory / "tables").is_dir():
        location = f" in {baseline_directory}" if baseline_directory else ""
        raise InputError(
            f"--check requires a tables directory to compare with; found none{location}. Run in a checkout, or set "
            "--out to the output directory of an earlier run."
        )
    with TemporaryDirectory(prefix="risksets-") as temporary_directory:
        workspace = Workspace(baseline_directory.resolve(), Path(temporary_directory))
        _check_parameters(plan, workspace)
        stored_files = _list_checked_exhibits(plan, workspace)
        build = Build(plan, workspace, None, force=True)
        build.run_jobs(plan.jobs)
        rebuilt_files = _list_exhibits(workspace.staging_directory)
        notebook_files = _list_checked_notebooks(build)
        differences = {
            file: lines
            for file in [*sorted(stored_files | rebuilt_files), *notebook_files]
            if (lines := _compare_file(file, workspace))
        }
        failed_build = workspace.output_directory / FAILED_BUILD_NAME
        shutil.rmtree(failed_build, ignore_errors=True)
        table_count = sum(file.endswith(".csv") for file in rebuilt_files)
        _print_differences(differences, table_count, len(notebook_files))
        if differences:
            _keep_build(workspace, stored_files - rebuilt_files, failed_build)
            command = shlex.join(["risksets", "diff", str(baseline_directory), str(failed_build), "--out", "diff.html"])
            print(f"\nThe build is kept. To see every difference: {command}")
    return not differences and not plan.skipped_runs


def _check_parameters(plan: Plan, workspace: Workspace) -> None:
    for job in plan.jobs:
        if (record := workspace.manifest.jobs.get(job.key)) and record.parameters != job.parameters:
            raise InputError(
                f"--check must use the parameters of the run in {workspace.output_directory}, which has "
                f"{format_parameters(record.parameters)} for {job}; got {format_parameters(job.parameters)}."
            )


def _list_exhibits(directory: Path) -> set[str]:
    return {path.relative_to(directory).as_posix() for pattern in _EXHIBIT_PATTERNS for path in directory.glob(pattern)}


def _list_checked_exhibits(plan: Plan, workspace: Workspace) -> set[str]:
    """The stored tables and figures that the selected jobs should produce."""
    files = _list_exhibits(workspace.output_directory)
    if SUMMARY_RUN in plan.complete_runs:
        return files
    records = (workspace.manifest.jobs.get(job.key) for job in plan.jobs)
    recorded_files = {file for record in records if record for file in record.outputs}
    return {file for file in files if Path(file).parent.name in plan.complete_runs or file in recorded_files}


def _list_checked_notebooks(build: Build) -> list[str]:
    """In a checkout the committed notebooks, and elsewhere those of the site."""
    if not paths.is_checkout(build.workspace.output_directory):
        return sorted(get_stored_notebook_file(job.key) for job in build.executed)
    files = []
    for job in build.executed:
        if job.is_committed:
            files.append(f"notebooks/{job.notebook.path.name}")
            shutil.copyfile(
                build.workspace.get_path(get_stored_notebook_file(job.key)), build.workspace.stage_file(files[-1])
            )
    return sorted(files)


def _compare_file(file: str, workspace: Workspace) -> list[str]:
    stored_path, rebuilt_path = workspace.output_directory / file, workspace.staging_directory / file
    if not rebuilt_path.is_file():
        return ["stored, but no longer produced"]
    if not stored_path.is_file():
        return ["produced, but not stored"]
    if file.endswith(".ipynb"):
        stored, rebuilt = read_notebook(stored_path), read_notebook(rebuilt_path)
        return [*iter_notebook_differences(stored, rebuilt), *_iter_image_differences(stored, rebuilt, workspace)]
    return list(iter_table_differences(stored_path, rebuilt_path)) if file.endswith(".csv") else []


def _iter_image_differences(stored: NotebookNode, rebuilt: NotebookNode, workspace: Workspace) -> Iterator[str]:
    """Pixels vary between machines, so a stored notebook's images are compared with the stored figure files."""
    directory = workspace.staging_directory
    file_by_content = {path.read_bytes(): path.relative_to(directory) for path in directory.glob("figures/**/*.png")}
    for stored_image, rebuilt_image in zip(list_images(stored), list_images(rebuilt), strict=False):
        file = file_by_content.get(rebuilt_image)
        path = file and workspace.output_directory / file
        if path and path.is_file() and not has_same_pixels(stored_image, path.read_bytes()):
            yield f"an image differs from {path.relative_to(workspace.output_directory).as_posix()}"


def _print_differences(differences: dict[str, list[str]], table_count: int, notebook_count: int) -> None:
    total = format_count(sum(map(len, differences.values())), "difference")
    compared = f"{format_count(table_count, 'table')} and {format_count(notebook_count, 'notebook')}"
    print(f"Compared {compared}: {total}.")
    for file, lines in differences.items():
        print(f"{len(lines):7,}  {file}")
    for file, lines in differences.items():
        print("", *(f"{file}: {line}" for line in lines[:MAX_LISTED_DIFFERENCES]), sep="\n")
        if len(lines) > MAX_LISTED_DIFFERENCES:
            print(f"{file}: and {len(lines) - MAX_LISTED_DIFFERENCES:,} more")


def _keep_build(workspace: Workspace, removed_files: set[str], directory: Path) -> None:
    """Outputs that were not rebuilt are copied from the baseline, so that a diff shows only what was checked."""
    baseline = workspace.output_directory
    notebook_pattern = "notebooks/*.ipynb" if paths.is_checkout(baseline) else "site/*/*.ipynb"
    notebook_files = {path.relative_to(baseline).as_posix() for path in baseline.glob(notebook_pattern)}
    for file in (_list_exhibits(baseline) | notebook_files) - removed_files:
        if not workspace.is_staged(file):
            shutil.copyfile(baseline / file, workspace.stage_file(file))
    workspace.staging_directory.move(directory).chmod(0o700)
