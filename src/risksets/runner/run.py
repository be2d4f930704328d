"""Implements `risksets run`: brings an output directory up to date."""

import sys
from pathlib import Path

from risksets import paths
from risksets.data.messages import format_count
from risksets.errors import InputError
from risksets.runner.build import Build
from risksets.runner.cache import delete_outdated_study_entries, locate_cache
from risksets.runner.manifest import BUILT_IN_ORIGIN, JobRecord
from risksets.runner.pdf import find_browsers, print_to_pdf
from risksets.runner.plan import SUMMARY_RUN, Job, Plan, Selection
from risksets.runner.provenance import PROVENANCE_FILENAME, check_consistency, stage_provenance
from risksets.runner.site import INDEX_FILE, OVERVIEW_KEY, PDF_FILE, REPORT_STEM, Site
from risksets.runner.staleness import get_stored_notebook_file
from risksets.runner.workspace import Workspace, open_workspace


def resolve_output_directory(output_directory: Path | None, selection: Selection, *, is_sweep: bool = False) -> Path:
    is_default_run = not (selection.study_path or selection.parameters or is_sweep)
    if output_directory is None:
        return paths.CHECKOUT if paths.CHECKOUT and is_default_run else paths.get_default_output_directory()
    if paths.is_checkout(output_directory) and not is_default_run:
        raise InputError(
            "--out must not be a checkout of this repository when -p, --sweep or --study is given, because the run "
            f"would overwrite the committed outputs; got {str(output_directory)!r}."
        )
    return output_directory.resolve()


def build_outputs(
    plan: Plan, output_directory: Path, *, force: bool = False, pdf: bool = False, cache_root: Path | None = None
) -> None:
    """Execute the stale jobs, and publish.

    A study's cache is under `cache_root`, by default the output directory.
    """
    has_article = OVERVIEW_KEY in [job.key for job in plan.jobs]
    if pdf and not has_article and SUMMARY_RUN not in plan.skipped_runs:
        raise InputError(
            "--pdf prints the article, so the run must include 00_overview; got --only, --study or --notebook."
        )
    browser_paths = find_browsers() if pdf and has_article else []
    if not plan.jobs:
        return
    with open_workspace(output_directory, plan.input_paths) as workspace:
        previous_files = _list_job_files(workspace.manifest.jobs)
        jobs = _prepare_workspace(plan, workspace, force=force)
        cache_directory = locate_cache(plan, cache_root or output_directory)
        if plan.selection.study_path:
            delete_outdated_study_entries(cache_directory)
        build = Build(plan, workspace, cache_directory, force=force)
        build.run_jobs(jobs)
        site = _publish_build(build, previous_files)
        if browser_paths and (force or PDF_FILE not in site.page_inputs):
            site.stage_pdf(print_to_pdf(browser_paths, site.render_article(), output_directory / "site"))
            workspace.publish_files()
    executed = format_count(len(build.executed), "job")
    print(f"Done. Ran {executed}; {len(build.up_to_date)} up to date. Open {output_directory / _get_entry_page(build)}")


def report_skipped_runs(plan: Plan) -> None:
    if plan.skipped_runs:
        message = f"Skipped because public data are unavailable: {', '.join(plan.skipped_runs)}."
        print(message, *plan.source_errors, sep="\n", file=sys.stderr)


def _prepare_workspace(plan: Plan, workspace: Workspace, *, force: bool) -> list[Job]:
    """Refuse a conflict before any slow execution, and forget deleted notebooks. Return the jobs to consider."""
    manifest, output_directory = workspace.manifest, workspace.output_directory
    for run_name in plan.run_names:
        manifest.reserve_run_name(run_name, plan.selection.study_path, output_directory)
    workspace.check_replaceable(
        [INDEX_FILE, PROVENANCE_FILENAME, *(get_stored_notebook_file(job.key) for job in plan.jobs)]
    )
    for key, record in list(manifest.jobs.items()):
        has_results = any((output_directory / file).exists() for file in _list_job_files({key: record}))
        if not has_results or key.rpartition("/")[2] not in plan.notebooks:
            del manifest.jobs[key]
    recorded_optional_jobs = [job for job in plan.optional_jobs if job.key in manifest.jobs]
    is_scratch = output_directory == paths.get_default_output_directory()
    check_consistency(plan, plan.jobs + recorded_optional_jobs, workspace, may_replace=force or is_scratch)
    return plan.jobs + plan.optional_jobs


def _publish_build(build: Build, previous_files: set[str]) -> Site:
    workspace, manifest = build.workspace, build.workspace.manifest
    for notebook in build.plan.notebooks.values():
        file = f"notebooks/{notebook.path.name}"
        if workspace.is_staged(file) and notebook.path.read_text(encoding="utf-8") != notebook.text:
            workspace.get_path(file).unlink()
            print(f"{notebook.path.name} was edited during the run, so it is left as it is.", file=sys.stderr)
    site = Site(workspace, build.tree, [name for name, origin in manifest.origins.items() if origin != BUILT_IN_ORIGIN])
    obsolete_pages = site.stage_files()
    stage_provenance(workspace)
    in_complete_runs = {file for file in manifest.files if Path(file).parent.name in build.plan.complete_runs}
    current_files = _list_job_files(manifest.jobs) | site.page_inputs.keys()
    workspace.publish_files((previous_files | in_complete_runs | set(obsolete_pages)) - current_files)
    return site


def _list_job_files(records: dict[str, JobRecord]) -> set[str]:
    return {file for key, record in records.items() for file in [*record.outputs, get_stored_notebook_file(key)]}


def _get_entry_page(build: Build) -> str:
    first_job, *other_jobs = build.plan.jobs
    if build.plan.selection.study_path and f"{first_job.run_name}/{REPORT_STEM}" in [
        job.key for job in build.plan.jobs
    ]:
        return f"site/{first_job.run_name}/report.html"
    return INDEX_FILE if other_jobs else f"site/{first_job.key}.html"
