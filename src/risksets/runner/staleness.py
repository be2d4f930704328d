"""Collects a job's inputs, and decides whether it must be executed."""

from collections.abc import Collection

from risksets.runner.checksums import hash_bytes, hash_file, hash_value
from risksets.runner.notebooks import get_code_cells, get_outputs, read_notebook
from risksets.runner.plan import Job, Plan
from risksets.runner.source_tree import ROOT, SourceTree
from risksets.runner.workspace import Workspace

#: The runner's own files that can change an executed notebook.
_EXECUTION_FILES = ["runner/execute.py", "runner/kernels.py", "runner/notebooks.py"]
MAX_LISTED_CAUSES = 2


def get_stored_notebook_file(job_key: str) -> str:
    return f"site/{job_key}.ipynb"


def collect_inputs(job: Job, plan: Plan, tree: SourceTree, workspace: Workspace) -> dict[str, str]:
    """The checksum of everything that the job's outputs depend on, by a name for the user."""
    modules = set().union(*(tree.find_imports(cell.source) for cell in get_code_cells(job.notebook.node)))
    return {
        "its code": job.notebook.code_checksum,
        **{f"parameter {name}": repr(value) for name, value in job.parameters.items()},
        **job.data,
        **tree.collect_dependencies(modules),
        **{f"{ROOT}/{file}": tree.checksums[file] for file in _EXECUTION_FILES},
        "the installed libraries": tree.library_checksum,
        "the installed fonts": hash_value(plan.font_paths),
        **{file: hash_file(workspace.get_path(file)) for file in job.input_tables},
    }


def find_stale_reason(job: Job, inputs: dict[str, str], workspace: Workspace, *, is_in_place: bool) -> str:
    """Why the job must be executed, or "" if it is up to date. `is_in_place` says that its source is an output too."""
    record = workspace.manifest.jobs.get(job.key)
    if record is None:
        return "it has no earlier result here"
    if changed := [name for name in inputs | record.inputs if inputs.get(name) != record.inputs.get(name)]:
        return f"{format_causes(changed)} changed"
    stored_file = get_stored_notebook_file(job.key)
    if damaged := [file for file in [*record.outputs, stored_file] if not workspace.is_intact(file)]:
        if missing := [file for file in damaged if not workspace.get_path(file).exists()]:
            return f"{format_causes(missing)} went missing"
        return f"someone altered {format_causes(damaged)}"
    is_stored_copy = hash_bytes(job.notebook.text.encode()) == workspace.manifest.files[stored_file]
    if is_in_place and not is_stored_copy:
        stored_outputs = get_outputs(read_notebook(workspace.get_path(stored_file)))
        if get_outputs(job.notebook.node) != stored_outputs:
            return f"someone altered the outputs in notebooks/{job.notebook.path.name}"
    return ""


def format_causes(names: Collection[str]) -> str:
    listed = list(names)[:MAX_LISTED_CAUSES]
    if len(names) > len(listed):
        return f"{', '.join(listed)} and {len(names) - len(listed)} more"
    return " and ".join(listed)
