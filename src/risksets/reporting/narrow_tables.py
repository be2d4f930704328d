"""Prepares a page's tables for a narrow screen."""

from bs4 import BeautifulSoup

#: A table with more columns than this does not fit a phone's screen.
MAX_UNSTACKED_COLUMNS = 3


def stack_wide_tables(markup: str) -> str:
    """Label each cell of a wide table with its heading, so that a narrow screen can show each row as a list."""
    soup = BeautifulSoup(markup, "html.parser")
    for container in soup.select(".scroll[data-label-count]"):
        headings = [heading.get_text() for heading in container("th")]
        if len(headings) <= MAX_UNSTACKED_COLUMNS:
            continue
        container["class"] = "scroll stacked"
        label_count = int(str(container["data-label-count"]))
        for row in container.select("tbody tr"):
            data_cells = row("td")[label_count:]
            for heading, cell in zip(headings[label_count:], data_cells, strict=True):
                cell["data-heading"] = heading
            if not any(cell.get_text() for cell in data_cells):
                row["data-empty"] = ""
    return str(soup)
