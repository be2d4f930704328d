"""Implements `risksets diff`: compares two output directories or git revisions, as a page or as Markdown."""

import base64
import re
import subprocess
import tarfile
from difflib import SequenceMatcher
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from risksets.agency.output import check_output_path, write_atomically
from risksets.errors import InputError
from risksets.reporting.pages import render_template
from risksets.runner.diff import OutputDiff, Outputs, diff_outputs
from risksets.runner.diff_markdown import TITLE, format_markdown, format_summary

MAX_PAGE_ROWS = 200
_OUTPUT_DIRECTORIES = ("tables", "figures", "notebooks")


def compare_versions(old_name: str, new_name: str, output_path: Path | None) -> bool:
    """Write the differences to `output_path`, or as Markdown to stdout. Return whether there are any."""
    if output_path:
        if output_path.suffix.lower() not in (".html", ".md"):
            raise InputError(f"--out must end in .html or .md; got {output_path.name}.")
        check_output_path("--out", output_path, [], "a page from `risksets diff`", _is_diff_file)
    with TemporaryDirectory(prefix="risksets-") as directory:
        old = _load_outputs(old_name, Path(directory, "old"))
        new = _load_outputs(new_name, Path(directory, "new"))
        diff = diff_outputs(old, new)
    is_html = output_path and output_path.suffix.lower() == ".html"
    text = (render_html if is_html else format_markdown)(diff, old_name, new_name)
    if output_path:
        with write_atomically(output_path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8", newline="\n")
        typer.echo(f"{format_summary(diff)} Wrote {output_path}.")
    else:
        typer.echo(text.encode(), nl=False)
    return bool(diff)


def render_html(diff: OutputDiff, old_name: str, new_name: str) -> str:
    return render_template(
        "site/diff.html",
        title=TITLE,
        diff=diff,
        summary=format_summary(diff),
        old_name=old_name,
        new_name=new_name,
        max_rows=MAX_PAGE_ROWS,
        diff_words=diff_words,
        encode_image=lambda content: base64.b64encode(content).decode(),
    )


def diff_words(old: str, new: str) -> list[tuple[str, str]]:
    """Consecutive segments of both texts. The two sides of an unchanged segment are equal."""
    old_words, new_words = (re.findall(r"\S+\s*|\s+", text) for text in (old, new))
    return [
        ("".join(old_words[old_start:old_stop]), "".join(new_words[new_start:new_stop]))
        for _, old_start, old_stop, new_start, new_stop in SequenceMatcher(None, old_words, new_words).get_opcodes()
    ]


def _load_outputs(name: str, temporary_directory: Path) -> Outputs:
    """A directory takes precedence over a revision of the same name."""
    directory = Path(name) if Path(name).is_dir() else _extract_revision(name, temporary_directory)
    if not (directory / "tables").is_dir():
        raise InputError(f"OLD and NEW must each contain a tables directory; got {name!r}, which has none.")
    return Outputs(directory)


def _extract_revision(revision: str, directory: Path) -> Path:
    try:
        root = _run_git(Path.cwd(), "rev-parse", "--show-toplevel").decode().strip()
        tree = _run_git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}").decode().strip()
        names = _run_git(root, "ls-tree", "--name-only", tree, *_OUTPUT_DIRECTORIES).decode().split()
        archive = _run_git(root, "archive", tree, *names) if names else b""
    except subprocess.CalledProcessError, FileNotFoundError:
        raise InputError(
            f"OLD and NEW must each be a directory, or a revision of the current git repository; got {revision!r}."
        ) from None
    if archive:
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(directory, filter="data")
    return directory


def _run_git(directory: Path | str, *arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=directory, capture_output=True, check=True).stdout


def _is_diff_file(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(500)
    return start.startswith(f"# {TITLE}\n".encode()) or f"<title>{TITLE} ".encode() in start
