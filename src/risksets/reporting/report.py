"""Shows a notebook's answer, prose, tables and figures, and saves each table and figure to a file."""

import html
from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from risksets import paths
from risksets.errors import InputError
from risksets.reporting import tables
from risksets.reporting.columns import Unit
from risksets.reporting.escaping import escape_markdown
from risksets.reporting.parameters import read_parameters
from risksets.reporting.style import apply_style

SIMULATED = "Simulated data: no evidence about real people"
_SVG_METADATA = {"Date": None, "Creator": None}


class Report:
    """Writes `out/tables/<name>/` and `out/figures/<name>/`. An empty `out` is a directory that git ignores.

    Every string argument is plain text and is escaped, so prose may quote labels from an analyst's file.
    """

    def __init__(
        self, name: str, out: str, *, simulated: bool = False, titles: Mapping[str, str] = frozendict()
    ) -> None:
        self.name = name
        self.simulated = simulated
        self.titles = dict(titles)
        self._saved_stems: set[str] = set()
        self._element_ids: set[str] = set()
        self.out = Path(out) if out else paths.get_default_output_directory()
        if paths.is_checkout(self.out):
            raise InputError("Only a default `risksets run` may replace the committed outputs. Choose another `out`.")
        apply_style()
        threadpool_limits(1)  # Threaded BLAS and OpenMP sums depend on the number of threads.
        self._answer = display(Markdown("*The answer appears here once the notebook has run.*"), display_id=True)

    def __repr__(self) -> str:
        return f"<Report {self.name!r}, writing under {str(self.out)!r}>"

    def show_answer(self, *paragraphs: str) -> None:
        """Fill in the answer at the top of the notebook. Call it last, when the numbers are known."""
        text = "\n\n".join(escape_markdown(paragraph) for paragraph in paragraphs if paragraph)
        warning = f"\n\n**{SIMULATED}.**" if self.simulated else ""
        if self._answer:
            self._answer.update(Markdown(f"**Answer.** {text}{warning}"))

    def show_text(self, text: str, *, lead: str = "", see: str = "") -> None:
        """Show a paragraph of computed prose, after a bold `lead`. `see` is a link, as in "07_fairness.ipynb#gaps"."""
        parts = [lead and f"**{escape_markdown(lead)}**", escape_markdown(text), see and f"[Evidence]({see})"]
        display(Markdown(" ".join(filter(None, parts))))

    def show_list(self, items: Iterable[str]) -> None:
        """Show a list of computed sentences."""
        display(Markdown("\n".join(f"- {escape_markdown(item)}" for item in items)))

    def show_html(self, markup: str) -> None:
        """Show HTML from one of the package's templates."""
        display(HTML(markup.replace("$", "&#36;")))

    def publish_table(
        self, stem: str, frame: pd.DataFrame, caption: str, *, digits: int = 3, units: Mapping[str, Unit] = frozendict()
    ) -> None:
        """Save a table and show it."""
        self.save_table(stem, frame, digits=digits)
        self.show_table(frame, caption, stem=stem, digits=digits, units=units)

    def show_table(
        self,
        frame: pd.DataFrame,
        caption: str,
        *,
        stem: str = "",
        anchor: str = "",
        digits: int = 3,
        units: Mapping[str, Unit] = frozendict(),
        is_published: bool = False,
    ) -> None:
        """Show a view of the saved table `stem`, or a source's values. `units` overrides the registry's by key.

        Links reach it by `anchor`, which defaults to `stem`.
        """
        table = tables.format_html(frame, digits, self.titles, units)
        display(HTML(f"{self._format_caption(caption, stem, anchor, is_published)}\n{table}"))

    def save_table(self, stem: str, frame: pd.DataFrame, *, digits: int = 3) -> None:
        text = tables.format_csv(frame.assign(data_kind="simulated") if self.simulated else frame, digits)
        self._make_path("tables", f"{stem}.csv").write_text(text, encoding="utf-8", newline="")
        self._saved_stems.add(stem)

    def publish_figure(self, stem: str, figure: Figure, caption: str, *, alt: str) -> None:
        """Save a figure and show it. The numbers that it plots must already be saved as the table `stem`."""
        if stem not in self._saved_stems:
            raise ValueError(f"stem must name a table saved by this notebook; got {stem!r}. Call save_table first.")
        self._make_path("figures", f"{stem}.png").write_bytes(self._display_figure(figure, caption, stem, alt))
        figure.set_layout_engine("none")  # It is already laid out.
        figure.savefig(self._make_path("figures", f"{stem}.svg"), bbox_inches="tight", metadata=_SVG_METADATA)

    def show_figure(self, figure: Figure, caption: str, *, stem: str, alt: str) -> None:
        """Show a figure without saving it. Its numbers are in the saved table `stem`."""
        self._display_figure(figure, caption, stem, alt)

    def _display_figure(self, figure: Figure, caption: str, stem: str, alt: str) -> bytes:
        if self.simulated:
            figure.text(1, 0, SIMULATED, ha="right", va="top", fontsize=8.5, style="italic")
        figure.savefig(png := BytesIO(), format="png", bbox_inches="tight", metadata={"Software": None})
        plt.close(figure)
        width = round(100 * figure.get_figwidth())
        display(Image(png.getvalue(), alt=alt, width=width), HTML(self._format_caption(caption, stem)))
        return png.getvalue()

    def _format_caption(self, caption: str, stem: str, anchor: str = "", is_published: bool = False) -> str:
        warning = f" {SIMULATED}." if self.simulated and not is_published else ""
        text = html.escape(caption.strip() + warning).replace("$", "&#36;")
        link = quote(Path("..", "tables", self.name, f"{stem}.csv").as_posix())
        attribute = f' data-anchor="{html.escape(anchor)}"' if anchor else ""
        # A link into the notebook itself needs an id. The site moves ids to its <figure> elements.
        if (element_id := anchor or stem) and element_id not in self._element_ids:
            self._element_ids.add(element_id)
            attribute += f' id="{html.escape(element_id)}"'
        return f'<p class="caption"{attribute}><em>{text}</em>' + (f' <a href="{link}">CSV</a></p>' if stem else "</p>")

    def _make_path(self, kind: str, filename: str) -> Path:
        directory = self.out / kind / self.name
        directory.mkdir(parents=True, exist_ok=True)
        return directory / filename


def start_report(namespace: dict[str, Any], name: str) -> Report:
    """Check the parameters among a notebook's `globals()`, and open its report under `name`."""
    return Report(name, read_parameters(namespace)["out"])
