"""Builds a static site from a directory's executed notebooks. Only the pages whose inputs changed are rendered."""

import json
import shutil
from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from urllib.parse import quote

from nbformat import NotebookNode
from nbformat.v4 import new_notebook

from risksets import paths
from risksets.claims.results import COHORT_TITLES
from risksets.runner.checksums import hash_file, hash_value
from risksets.runner.csv_tables import CsvTable, read_csv_table
from risksets.runner.exhibits import get_download_file
from risksets.runner.notebooks import read_notebook
from risksets.runner.plan import POST_RUN, SELECTABLE_RUNS, SUMMARY_RUN
from risksets.runner.provenance import collect_parameters
from risksets.runner.source_tree import SourceTree
from risksets.runner.staleness import get_stored_notebook_file
from risksets.runner.workspace import Workspace
lazy from risksets.runner.rendering import Body, render_body, render_manual_body, render_page, render_standalone_body

OVERVIEW_KEY = f"{SUMMARY_RUN}/00_overview"
REPORT_STEM = "16_report"
INDEX_FILE = "site/index.html"
PDF_FILE = "site/article.pdf"
MANUAL_DIRECTORY = "manual"


class Page(NamedTuple):
    run_name: str
    stem: str
    title: str
    question: str

    @property
    def key(self) -> str:
        return f"{self.run_name}/{self.stem}"


class Site:
    def __init__(self, workspace: Workspace, tree: SourceTree, study_names: list[str]) -> None:
        self.workspace = workspace
        self.records = workspace.manifest.jobs
        pages = []
        for key, record in self.records.items():
            run_name, _, stem = key.rpartition("/")
            pages.append(Page(run_name, stem, record.title, record.question))
        self.pages = sorted(pages, key=_get_sort_key)
        self.cohorts = [name for name in dict.fromkeys(page.run_name for page in self.pages) if _is_cohort(name)]
        self.study_names = [name for name in self.cohorts if name in study_names]
        manual_directory = paths.CHECKOUT and paths.CHECKOUT / "docs"
        self.manual_paths = (
            {path.stem: path for path in sorted(manual_directory.glob("*.md"))} if manual_directory else {}
        )
        self.context = {
            "titles": COHORT_TITLES,
            "POST": POST_RUN,
            "SUMMARY": SUMMARY_RUN,
            "cohorts": self.cohorts,
            "manual_pages": list(self.manual_paths),
            "parameters": collect_parameters(self.records),
        }
        #: The key of the job that wrote each table and vector figure.
        self.writers = {
            file: key
            for key, record in self.records.items()
            for file in record.outputs
            if file.endswith((".csv", ".svg")) and workspace.get_path(file).is_file()
        }
        self._code_checksum = hash_value([tree.collect_dependencies([__name__]), tree.library_checksum])
        #: The checksum of the inputs of each file that the site should have.
        self.page_inputs: dict[str, str] = {}

    def stage_files(self) -> list[str]:
        """Stage every outdated file. Return the files that the site no longer has."""
        self._stage_downloads()
        for page in self.pages:
            self._stage_page(page)
        for name, path in self.manual_paths.items():
            self._stage_manual_page(name, path.read_text(encoding="utf-8"))
        self._stage_text(
            "site/search.html", [self.pages], lambda: render_page("search.html", pages=self.pages, **self.context)
        )
        article_checksum = self._hash_inputs(OVERVIEW_KEY)
        if self.workspace.manifest.page_inputs.get(PDF_FILE) == article_checksum and self.workspace.is_intact(PDF_FILE):
            self.page_inputs[PDF_FILE] = article_checksum
        self._stage_index()
        obsolete_files = (self.workspace.manifest.page_inputs.keys() | {PDF_FILE}) - self.page_inputs.keys()
        self.workspace.manifest.page_inputs = self.page_inputs
        return sorted(obsolete_files)

    def render_article(self) -> str:
        """The overview notebook as printable HTML."""
        return render_page(
            "article.html", body=render_standalone_body(self._read_notebook(OVERVIEW_KEY)), **self.context
        )

    def stage_pdf(self, content: bytes) -> None:
        self.workspace.stage_file(PDF_FILE).write_bytes(content)
        self.page_inputs[PDF_FILE] = self._hash_inputs(OVERVIEW_KEY)
        self._stage_index()

    def _stage_downloads(self) -> None:
        for file in self.writers:
            path, copy = self.workspace.get_path(file), f"site/{get_download_file(file)}"
            if self._is_outdated(copy, hash_file(path)):
                shutil.copyfile(path, self.workspace.stage_file(copy))

    def _stage_page(self, page: Page) -> None:
        cohort = page.run_name if page.run_name in self.cohorts else next(iter(self.cohorts), "")
        navigation = [other for other in self.pages if other.run_name in (cohort, POST_RUN, SUMMARY_RUN)]
        variants = [other for other in self.pages if other.stem == page.stem]
        title = page.title + (f" ({COHORT_TITLES.get(cohort, cohort)})" if page.run_name == cohort else "")
        record = self.records[page.key]

        @cache
        def load_body() -> Body:
            keys = {f"{other.stem}.ipynb": other.key for other in navigation} | self.writers
            urls = {target: f"../{quote(key)}.html" for target, key in keys.items()}
            return render_body(self._read_notebook(page.key), page.run_name, urls, self.writers, self._read_table)

        def render_notebook_page() -> str:
            return render_page(
                "page.html", page=page, body=load_body(), navigation=navigation, variants=variants, **self.context
            )

        def render_report() -> str:
            body = render_standalone_body(self._read_notebook(page.key), has_title=False)
            return render_page("report.html", name=page.run_name, body=body, **self.context)

        shown_files = [file for file in [*record.outputs, *record.inputs] if file in self.writers]
        tables = [self.page_inputs[f"site/{get_download_file(file)}"] for file in shown_files]
        inputs = [[(other.key, other.title) for other in [*navigation, *variants]], self.writers, tables]
        self._stage_job_text(f"site/{page.key}.html", page.key, inputs, render_notebook_page)
        self._stage_job_text(
            f"site/{page.key}.js", page.key, inputs, lambda: _format_search_entries(page.key, title, load_body())
        )
        if page.stem == REPORT_STEM and page.run_name in self.study_names:
            self._stage_job_text(f"site/{page.run_name}/report.html", page.key, [], render_report)

    def _stage_manual_page(self, name: str, markdown: str) -> None:
        title = markdown.partition("\n")[0].lstrip("# ")
        load_body = cache(lambda: render_manual_body(markdown, self.manual_paths))
        key = f"{MANUAL_DIRECTORY}/{name}"
        self._stage_text(
            f"site/{key}.html",
            [markdown],
            lambda: render_page("manual.html", title=title, body=load_body(), **self.context),
        )
        self._stage_text(
            f"site/{key}.js", [markdown], lambda: _format_search_entries(key, f"Manual: {title}", load_body())
        )

    def _stage_index(self) -> None:
        studies = [name for name in self.study_names if f"{name}/{REPORT_STEM}" in self.records]
        has_pdf = PDF_FILE in self.page_inputs

        def render_index() -> str:
            cells = self._read_notebook(OVERVIEW_KEY).cells if self._has_notebook(OVERVIEW_KEY) else []
            lead_cells = [cell for cell in cells if "lead" in cell.metadata.get("tags", [])]
            lead = render_standalone_body(new_notebook(cells=lead_cells)) if lead_cells else ""
            return render_page(
                "index.html", pages=self.pages, lead=lead, studies=studies, has_pdf=has_pdf, **self.context
            )

        self._stage_text(INDEX_FILE, [self._hash_inputs(OVERVIEW_KEY), self.pages, studies, has_pdf], render_index)

    def _stage_job_text(self, file: str, job_key: str, inputs: list, render: Callable[[], str]) -> None:
        if self._has_notebook(job_key):
            self._stage_text(file, [self._hash_inputs(job_key), *inputs], render)
        else:  # Its job is stale, but was not selected.
            self.page_inputs[file] = ""

    def _stage_text(self, file: str, inputs: list, render: Callable[[], str]) -> None:
        if self._is_outdated(file, hash_value([self._code_checksum, self.context, *inputs])):
            self.workspace.stage_file(file).write_text(render(), encoding="utf-8", newline="\n")

    def _is_outdated(self, file: str, inputs_checksum: str) -> bool:
        """Also records that the site has `file`, made from these inputs."""
        is_current = self.workspace.manifest.page_inputs.get(file) == inputs_checksum and self.workspace.is_intact(file)
        self.page_inputs[file] = inputs_checksum
        return not is_current

    def _hash_inputs(self, job_key: str) -> str:
        notebook_checksum = hash_file(self.workspace.get_path(get_stored_notebook_file(job_key)))
        return hash_value([self._code_checksum, self.context, notebook_checksum])

    def _has_notebook(self, job_key: str) -> bool:
        return job_key in self.records and self.workspace.is_intact(get_stored_notebook_file(job_key))

    def _read_notebook(self, job_key: str) -> NotebookNode:
        return read_notebook(self.workspace.get_path(get_stored_notebook_file(job_key)))

    def _read_table(self, file: str) -> CsvTable:
        return read_csv_table(self.workspace.get_path(file))


def _format_search_entries(key: str, title: str, body: Body) -> str:
    """A script, since a page that is opened from a file cannot fetch JSON."""
    page = {"url": f"{quote(key)}.html", "title": title, "sections": body.sections}
    return f"searchPages.push({json.dumps(page)});\n"


def _is_cohort(run_name: str) -> bool:
    return run_name not in (POST_RUN, SUMMARY_RUN)


def _get_sort_key(page: Page) -> tuple[str, int, str]:
    run_index = SELECTABLE_RUNS.index(page.run_name) if page.run_name in SELECTABLE_RUNS else len(SELECTABLE_RUNS)
    return page.stem, run_index, page.run_name
