"""Records what made an output directory, and refuses a run that would leave results of two kinds in it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from risksets import __version__
from risksets.errors import InputError
from risksets.runner.manifest import JobRecord
from risksets.runner.plan import Job, Plan, select_overrides
from risksets.runner.workspace import Workspace

PROVENANCE_FILENAME = "provenance.json"


def collect_parameters(records: Mapping[str, JobRecord]) -> dict[str, Any]:
    """The parameters of a directory that differ from their defaults."""
    return dict(sorted(item for record in records.values() for item in record.parameters.items()))


def stage_provenance(workspace: Workspace) -> None:
    records = workspace.manifest.jobs
    runs: dict[str, dict] = {}
    for key, record in sorted(records.items()):
        run_name, _, stem = key.rpartition("/")
        runs.setdefault(run_name, {"data": record.data, "notebooks": {}})["notebooks"][stem] = record.version
    content = {"version": __version__, "parameters": collect_parameters(records), "runs": runs}
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    workspace.stage_file(PROVENANCE_FILENAME).write_text(text, encoding="utf-8", newline="\n")


def read_provenance(directory: Path) -> dict[str, Any]:
    """A directory's provenance, or {} if it has none that can be read."""
    try:
        return dict(json.loads((directory / PROVENANCE_FILENAME).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


def check_consistency(plan: Plan, jobs: list[Job], workspace: Workspace, *, may_replace: bool) -> None:
    """Raise InputError if the directory has results from other parameters, or would keep some from other data.

    `jobs` are those that the run brings up to date. With `may_replace`, their own earlier parameters do not count.
    """
    directory, records = workspace.output_directory, workspace.manifest.jobs
    job_keys = {job.key for job in jobs}
    declared_names = set().union(*(job.notebook.defaults for job in jobs))
    conflicts = {}
    for key, record in records.items():
        if notebook := plan.notebooks.get(key.rpartition("/")[2]):
            recorded = select_overrides(record.parameters, notebook)
            recorded = {name: value for name, value in recorded.items() if name in declared_names}
            if recorded != select_overrides(plan.parameters, notebook):
                conflicts[key] = recorded
    retained = conflicts.keys() - job_keys
    if retained or (conflicts and not may_replace):
        remedy = "delete that directory" if retained else "add --force to replace them"
        raise InputError(
            f"{directory} has results from {format_parameters(conflicts[min(retained or conflicts)])}, and this run "
            f"uses {format_parameters(plan.parameters)}. A directory holds one set of parameters. Choose another "
            f"--out, use --sweep, or {remedy}."
        )
    data_by_run = {job.run_name: job.data for job in jobs}
    for key, record in records.items():
        run_name = key.rpartition("/")[0]
        if key not in job_keys and data_by_run.get(run_name, record.data) != record.data:
            raise InputError(
                f"{directory} has results for {run_name} from another version of its study or data, which this run "
                "would only partly replace. Run without --notebook, or choose another --out."
            )


def format_parameters(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in parameters.items()) or "the default parameters"
