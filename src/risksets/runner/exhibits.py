"""Gives each table and figure of a rendered page an anchor and its downloads."""

import re
from collections.abc import Callable, Collection
from itertools import chain, count
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from bs4 import BeautifulSoup, Tag

from risksets.runner.csv_tables import CsvTable
from risksets.runner.latex import format_latex_table


def get_download_file(file: str) -> str:
    """The site's copy of a table or figure. Its name includes the cohort, since a browser saves it under that name."""
    kind, *run_name, name = PurePosixPath(file).parts
    return "/".join([kind, *run_name, "_".join([*run_name, name])])


def make_anchor(text: str, used: set[str]) -> str:
    """An id from `text` that the page does not yet have."""
    base = re.sub(r"\W+", "-", text)[:60].strip("-") or "section"
    anchor = next(name for name in chain([base], (f"{base}-{number}" for number in count(2))) if name not in used)
    used.add(anchor)
    return anchor


def wrap_exhibits(soup: BeautifulSoup, used_anchors: set[str]) -> None:
    """Put each caption, with its table or image, in a <figure> whose id is its anchor, or else its stem."""
    captions = soup.select("p.caption")
    for caption in sorted(captions, key=lambda caption: not caption.has_attr("data-anchor")):
        link = caption.a
        stem = PurePosixPath(unquote(str(link["href"]))).stem if link else caption.get_text().lower()
        anchor = make_anchor(str(caption.get("data-anchor", stem)), used_anchors)
        del caption["id"]
        figure = caption.wrap(soup.new_tag("figure", id=anchor))
        previous, following = figure.find_previous_sibling(), figure.find_next_sibling()
        if previous and previous.name == "div" and previous.img:
            figure.insert(0, previous)
        elif following:
            figure.append(following)


def add_downloads(
    soup: BeautifulSoup, page_name: str, files: Collection[str], read_table: Callable[[str], CsvTable]
) -> None:
    """Link each exhibit to its CSV file and to a LaTeX table, and each figure to its SVG file and its numbers.

    `files` are the tables and figures that the site has.
    """
    for figure in soup.select("figure"):
        caption = figure.select("p.caption")[0]
        text = caption.select("em")[0].get_text()
        table_file = unquote(str(caption.a.extract()["href"])).removeprefix("../") if caption.a else ""
        svg_file = f"figures/{table_file.removeprefix('tables/').removesuffix('.csv')}.svg"
        links = {"CSV": table_file} | ({"SVG": svg_file} if figure.img else {})
        links = {name: f"../{quote(get_download_file(file))}" for name, file in links.items() if file in files}
        if figure.img and table_file in files:
            figure.append(_build_numbers(soup, read_table(table_file)))
        for name, url in links.items():
            caption.extend([" ", soup.new_tag("a", href=url, download="", string=name)])
        if rows := [[cell.get_text() for cell in row(["th", "td"])] for row in figure("tr")]:
            url = f"data:application/x-tex;charset=utf-8,{quote(format_latex_table(rows, text))}"
            caption.extend(
                [" ", soup.new_tag("a", href=url, download=f"{page_name}_{figure['id']}.tex", string="LaTeX")]
            )
        caption.extend([" ", soup.new_tag("a", href=f"#{figure['id']}", string="Link")])


def _build_numbers(soup: BeautifulSoup, table: CsvTable) -> Tag:
    element = soup.new_tag("table")
    for tag_name, rows in {"th": [table.headings], "td": table.rows}.items():
        for cells in rows:
            element.append(row := soup.new_tag("tr"))
            row.extend([soup.new_tag(tag_name, string=cell) for cell in cells])
    container = soup.new_tag("div", attrs={"class": "scroll", "tabindex": "0"})
    container.append(element)
    details = soup.new_tag("details", attrs={"class": "numbers"})
    details.extend([soup.new_tag("summary", string="Numbers"), container])
    return details


def merge_row_labels(soup: BeautifulSoup) -> None:
    """Repeat a row's further labels in its first cell. On a narrow screen only that cell is shown, and it is pinned."""
    for container in soup.select(".scroll[data-label-count]"):
        label_count = int(str(container["data-label-count"]))
        for row in container("tr"):
            first, *others = row(["th", "td"])[: max(label_count, 1)]
            for cell in others:
                cell["class"] = "wide-only"
                first.append(soup.new_tag("span", attrs={"class": "narrow-only"}, string=cell.get_text()))
