"""Renders an executed notebook, or a page of the manual, as HTML that requires no network."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

from bs4 import BeautifulSoup, Tag
from nbconvert import HTMLExporter
from nbconvert.filters import markdown2html
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from risksets.paths import TEMPLATES
from risksets.reporting.narrow_tables import stack_wide_tables
from risksets.reporting.pages import render_template
from risksets.runner.citation import CITATION
from risksets.runner.csv_tables import CsvTable
from risksets.runner.exhibits import add_downloads, make_anchor, merge_row_labels, wrap_exhibits


class Section(NamedTuple):
    anchor: str
    heading: str
    text: str


class Body(NamedTuple):
    html: str
    #: The level-2 headings, by anchor.
    contents: dict[str, str]
    #: The parts that a search can find: the top, each section and each claim.
    sections: list[Section]
    verdicts: list[str]


def render_page(template_name: str, **context: object) -> str:
    code_style = HtmlFormatter().get_style_defs(".highlight")
    return render_template(f"site/{template_name}", code_style=code_style, citation=CITATION, **context)


def render_body(
    notebook: NotebookNode,
    page_name: str,
    url_by_target: Mapping[str, str],
    files: Collection[str],
    read_table: Callable[[str], CsvTable],
) -> Body:
    """The cells with their code folded, anchors and downloads.

    `url_by_target` has the page of each notebook's file name, and of each table, that the site has. A link to a table
    with a fragment opens that exhibit on its page.
    """
    soup = _parse_notebook(notebook, include_code=True)
    for link in soup.select("a[href*='.ipynb'], a[href*='.csv#']"):
        target, _, fragment = unquote(str(link["href"])).removeprefix("../").partition("#")
        if target in url_by_target:
            link["href"] = url_by_target[target] + (fragment and f"#{fragment}")
        elif "://" not in target:
            link.unwrap()
    _move_setup_code(soup)
    used_anchors = {str(tag["id"]) for tag in soup.select(".claim[id]")}
    wrap_exhibits(soup, used_anchors)
    sections = _split_sections(soup, used_anchors)
    add_downloads(soup, page_name, files, read_table)
    merge_row_labels(soup)
    return _build_body(soup, sections)


def render_standalone_body(notebook: NotebookNode, *, has_title: bool = True) -> str:
    """The cells, without code and without links to other local files."""
    soup = _parse_notebook(notebook, include_code=False)
    wrap_exhibits(soup, set())
    for link in soup.select("a:not([href^='https://'])"):
        if link.string in ("CSV", "Evidence"):
            link.decompose()
        else:
            link.unwrap()
    if not has_title and soup.h1:
        soup.h1.decompose()
    return stack_wide_tables(str(soup))


def render_manual_body(markdown: str, page_names: Collection[str]) -> Body:
    """A page of the manual. A link to a file of the repository that is not among `page_names` becomes text."""
    soup = BeautifulSoup(markdown2html(markdown), "html.parser")
    for link in soup.select("a.anchor-link"):
        link.decompose()
    for link in soup.select("a:not([href^='https://'], [href^='#'])"):
        if (match := re.fullmatch(r"([\w-]+)\.md(#.*)?", str(link["href"]))) and match[1] in page_names:
            link["href"] = f"{match[1]}.html{match[2] or ''}"
        else:
            link.unwrap()
    for table in soup("table"):
        table.wrap(soup.new_tag("div", attrs={"class": "scroll prose", "tabindex": "0"}))
    return _build_body(soup, _split_sections(soup, set()))


def _parse_notebook(notebook: NotebookNode, *, include_code: bool) -> BeautifulSoup:
    html, _ = _get_exporter(include_code).from_notebook_node(notebook)
    return BeautifulSoup(html, "html.parser")


def _move_setup_code(soup: BeautifulSoup) -> None:
    """The parameters and imports would part the question from its answer, so they go below it."""
    if (next_heading := soup.h2) is None:
        return
    for fold, name in zip(soup.select("details.code"), ["Parameters", "Setup"], strict=False):
        fold.select("summary")[0].string = name
        next_heading.insert_before(fold)


def _split_sections(soup: BeautifulSoup, used_anchors: set[str]) -> list[Section]:
    """Give each heading an anchor, and return the text under it."""
    sections: list[tuple[str, str, list[str]]] = [("", "", [])]
    claims = []
    for tag in soup.find_all(recursive=False):
        if tag.name in ("h2", "h3"):
            tag["id"] = make_anchor(re.sub("['’?,]", "", tag.get_text().lower()), used_anchors)
            sections.append((str(tag["id"]), tag.get_text(), []))
        elif "claim" in tag.get_attribute_list("class"):
            claims.append(Section(str(tag["id"]), f"Claim {tag['id']}", _get_text(tag)))
        elif tag.name != "details":
            sections[-1][2].append(_get_text(tag))
    return [Section(anchor, heading, " ".join(texts)) for anchor, heading, texts in sections] + claims


def _get_text(tag: Tag) -> str:
    return " ".join(" ".join(text for text in tag.strings if text != "CSV").split())


def _build_body(soup: BeautifulSoup, sections: list[Section]) -> Body:
    if soup.h1:
        soup.h1.decompose()  # The template writes it, with the cohort.
    contents = {str(heading["id"]): heading.get_text() for heading in soup.select("h2[id]")}
    verdicts = sorted({str(claim["data-verdict"]) for claim in soup.select(".claim")})
    return Body(str(soup), contents, sections, verdicts)


@cache
def _get_exporter(include_code: bool) -> HTMLExporter:
    cell_template = (TEMPLATES / "site" / "cells.html").read_text(encoding="utf-8")
    return HTMLExporter(
        template_name="basic", raw_template=cell_template, exclude_input=not include_code, exclude_anchor_links=True
    )
