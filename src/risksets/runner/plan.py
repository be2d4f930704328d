"""Selects the jobs of a run, and validates its arguments and data before any notebook starts."""

import multiprocessing
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from risksets.data.builtin import sources
from risksets.data.catalogue import BUILT_IN_COHORTS, COHORTS, REAL_COHORTS, load_cohort
from risksets.data.study import read_study
from risksets.errors import DataUnavailableError, InputError
from risksets.reporting.parameters import validate_parameters
from risksets.runner.checksums import hash_file
from risksets.runner.notebooks import JOBS_FILENAME, Notebook, load_notebooks
lazy from risksets.replication.setup import check_reportable
lazy from risksets.reporting.fonts import collect_characters, describe_missing_glyphs, select_fonts

POST_RUN = "compas"
SUMMARY_RUN = "overview"
#: The run names that `--only` accepts.
SELECTABLE_RUNS = [*COHORTS, POST_RUN]
#: For each kind of notebook, the run whose executed notebook is committed.
COMMITTED_RUNS = {"cohort": COHORTS[0], "post": POST_RUN, "summary": SUMMARY_RUN}
#: These notebooks refit many times to test the paper and the mitigations. That has little relevance to an analyst's
#: forecasts, so a `--study` run includes them only on request.
SLOW_NOTEBOOKS = {"05_reliability", "06_classifiers", "15_better"}
#: A study with more cases runs one notebook at a time, since a kernel holds a whole forest.
MAX_CONCURRENT_CASE_COUNT = 300_000
#: A larger file is validated in a subprocess, whose memory returns to the system before any kernel starts.
MAX_IN_PROCESS_BYTES = 5_000_000

_REQUIRED_SOURCES = {name: [cohort.source] for name, cohort in BUILT_IN_COHORTS.items() if cohort.source}
_REQUIRED_SOURCES[POST_RUN] = _REQUIRED_SOURCES["broward"] = [sources.COMPAS_SCORES, sources.COMPAS_TWO_YEARS]
_RESERVED_PARAMETERS = {"cohort", "out", "tables"}
_RESERVED_STUDY_NAMES = ("tables", POST_RUN, SUMMARY_RUN)


class Selection(NamedTuple):
    """The values of `--only`, `--notebook`, `--study` and `-p`."""

    run_names: Sequence[str] = ()
    notebook_names: Sequence[str] = ()
    study_path: Path | None = None
    parameters: Mapping[str, str] = frozendict()


@dataclass(frozen=True)
class Job:
    """One notebook on one cohort, on the post's data, or on other jobs' tables."""

    run_name: str
    notebook: Notebook
    #: The values that differ from the notebook's defaults.
    parameters: dict[str, Any]
    #: The checksum of each data file, by its name.
    data: dict[str, str]

    def __str__(self) -> str:
        return f"{self.notebook.path.name} ({self.run_name})"

    @property
    def key(self) -> str:
        return f"{self.run_name}/{self.notebook.stem}"

    @property
    def is_committed(self) -> bool:
        return self.run_name == COMMITTED_RUNS[self.notebook.kind]

    @property
    def input_tables(self) -> dict[str, str]:
        """The key of the job that writes each table that this one reads, by the table's path."""
        writers = {}
        for stem, patterns in self.notebook.input_tables.items():
            for name in chain.from_iterable(map(_expand_pattern, patterns)):
                writers[f"tables/{name}.csv"] = f"{name.rpartition('/')[0] or SUMMARY_RUN}/{stem}"
        return dict(sorted(writers.items()))


@dataclass(frozen=True)
class Plan:
    selection: Selection
    #: The validated `-p` values.
    parameters: dict[str, Any]
    notebooks: dict[str, Notebook]
    jobs: list[Job]
    #: Jobs that are not selected, but are brought up to date where the output directory already has their results:
    #: a summary if a table that it reads changes, and a study's slow notebook in a whole run.
    optional_jobs: list[Job]
    #: The runs that are skipped because public data are unavailable.
    skipped_runs: list[str]
    #: One message per unavailable source, which explains how to obtain it.
    source_errors: list[str]
    #: The study file and its data.
    input_paths: list[Path] = field(default_factory=list)
    #: The fallback fonts of a study's figures.
    font_paths: list[str] = field(default_factory=list)
    is_memory_bound: bool = False

    @property
    def run_names(self) -> list[str]:
        return list(dict.fromkeys(job.run_name for job in self.jobs))

    @property
    def complete_runs(self) -> list[str]:
        """The runs of which every notebook is selected."""
        return [] if self.selection.notebook_names else self.run_names


def _expand_pattern(pattern: str) -> list[str]:
    """The table names that a pattern of `jobs.toml` stands for."""
    parts = (part.strip("{}").replace("*", ",".join(REAL_COHORTS)).split(",") for part in pattern.split("/"))
    return ["/".join(names) for names in product(*parts)]


def make_plan(selection: Selection) -> Plan:
    _validate_selection(selection)
    study_path = selection.study_path
    notebooks = {notebook.stem: notebook for notebook in load_notebooks()}
    _validate_input_tables(notebooks)
    selected_pairs, optional_pairs = _select_pairs(selection, notebooks)
    declared_names = set().union(*(notebook.defaults for _, notebook in selected_pairs)) - _RESERVED_PARAMETERS
    parameters = validate_parameters(selection.parameters, declared_names, from_text=True)

    run_names = list(dict.fromkeys(run_name for run_name, _ in selected_pairs))
    sources_by_run = {} if study_path else {run_name: _REQUIRED_SOURCES.get(run_name, []) for run_name in run_names}
    data = {name: {source.filename: source.sha256 for source in files} for name, files in sources_by_run.items()}
    errors = {
        source: message
        for source in dict.fromkeys(chain(*sources_by_run.values()))
        if (message := _describe_missing_source(source))
    }
    skipped_runs = [run_name for run_name, run_sources in sources_by_run.items() if errors.keys() & set(run_sources)]
    if skipped_runs and SUMMARY_RUN in run_names:
        skipped_runs.append(SUMMARY_RUN)

    input_paths: list[Path] = []
    font_paths: list[str] = []
    case_count = 0
    if study_path:
        input_paths = [path.resolve() for path in (study_path, read_study(study_path).data) if path]
        data[study_path.stem] = {path.name: hash_file(path) for path in input_paths}
        validate = partial(_validate_study, study_path, parameters.get("seed", 0))
        is_large_file = input_paths[-1].is_dir() or input_paths[-1].stat().st_size > MAX_IN_PROCESS_BYTES
        font_paths, case_count = _call_in_subprocess(validate) if is_large_file else validate()

    def build_jobs(pairs: list[tuple[str, Notebook]]) -> list[Job]:
        return [
            Job(run_name, notebook, select_overrides(parameters, notebook), data.get(run_name, {}))
            for run_name, notebook in pairs
            if run_name not in skipped_runs
        ]

    jobs, optional_jobs = build_jobs(selected_pairs), build_jobs(optional_pairs)
    return Plan(
        selection,
        parameters,
        notebooks,
        jobs,
        optional_jobs,
        skipped_runs,
        [*errors.values()],
        input_paths,
        font_paths,
        is_memory_bound=case_count > MAX_CONCURRENT_CASE_COUNT,
    )


def select_overrides(parameters: Mapping[str, Any], notebook: Notebook) -> dict[str, Any]:
    """The `parameters` that `notebook` declares with another default."""
    return {name: value for name, value in sorted(parameters.items()) if notebook.defaults.get(name, value) != value}


def _validate_selection(selection: Selection) -> None:
    study_path = selection.study_path
    if unknown_runs := set(selection.run_names) - set(SELECTABLE_RUNS):
        raise InputError(f"--only must be one of {', '.join(SELECTABLE_RUNS)}; got {unknown_runs.pop()!r}.")
    if study_path and selection.run_names:
        raise InputError("--only and --study are mutually exclusive; got both.")
    if study_path and not study_path.is_file():
        raise InputError(f"--study must be an existing file; got {study_path}.")
    if study_path and study_path.stem.lower() in _RESERVED_STUDY_NAMES:
        raise InputError(
            f"--study must not have a reserved name ({', '.join(_RESERVED_STUDY_NAMES)}); got {study_path.name}. "
            "Rename the file."
        )


def _validate_input_tables(notebooks: dict[str, Notebook]) -> None:
    for notebook in notebooks.values():
        if unknown := notebook.input_tables.keys() - notebooks.keys():
            raise InputError(f"[{notebook.stem}] in {JOBS_FILENAME} must name notebooks; got {unknown.pop()!r}.")


def _select_pairs(
    selection: Selection, notebooks: dict[str, Notebook]
) -> tuple[list[tuple[str, Notebook]], list[tuple[str, Notebook]]]:
    """The run name and notebook of each selected job, and of each optional job."""
    stems = {_resolve_notebook_name(name, notebooks) for name in selection.notebook_names}
    if study_path := selection.study_path:
        run_names = [study_path.stem]
    else:
        run_names = list(dict.fromkeys(selection.run_names)) or [*SELECTABLE_RUNS, SUMMARY_RUN]
    kinds = {POST_RUN: "post", SUMMARY_RUN: "summary"}
    pairs = [
        (run_name, notebook)
        for run_name in run_names
        for notebook in notebooks.values()
        if notebook.kind == kinds.get(run_name, "cohort")
    ]
    if unmatched := stems - {notebook.stem for _, notebook in pairs}:
        raise InputError(f"--notebook {min(unmatched)} does not run on {' or '.join(run_names)}.")
    stems = stems or notebooks.keys() - (SLOW_NOTEBOOKS if study_path else set())
    selected = [(run_name, notebook) for run_name, notebook in pairs if notebook.stem in stems]
    if study_path:
        candidates = [] if selection.notebook_names else pairs
    else:
        candidates = [(SUMMARY_RUN, notebook) for notebook in notebooks.values() if notebook.kind == "summary"]
    return selected, [pair for pair in candidates if pair not in selected]


def _resolve_notebook_name(name: str, notebooks: dict[str, Notebook]) -> str:
    """The stem that `name` gives as a number, a stem or a path."""
    for stem in notebooks:
        if Path(name).name.removesuffix(".ipynb").zfill(2) in (stem, stem.partition("_")[0]) and name:
            return stem
    raise InputError(f"--notebook must be the number or name of one of {', '.join(notebooks)}; got {name!r}.")


def _call_in_subprocess[Result](function: Callable[[], Result]) -> Result:
    # A fork server would outlive the call, and hold the imported modules.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result()


def _validate_study(study_path: Path, seed: int) -> tuple[list[str], int]:
    """Raise InputError if the study cannot be reported on. Return its fallback fonts and its number of cases."""
    cohort = load_cohort(str(study_path.resolve()), seed)
    check_reportable(cohort)
    fonts = select_fonts(collect_characters(cohort))
    if fonts.missing:
        print(describe_missing_glyphs(fonts.missing), file=sys.stderr)
    return fonts.paths, len(cohort.cases)


def _describe_missing_source(source: sources.Source) -> str:
    """Fetch `source`, and return the error message if it is unavailable or an empty string otherwise."""
    try:
        source.fetch()
    except DataUnavailableError as error:
        return str(error)
    return ""
