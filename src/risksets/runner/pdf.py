"""Prints an HTML page to PDF with Chrome or Chromium."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from risksets.errors import InputError

#: Chrome is first, since Chromium has no usable sandbox on GitHub's Ubuntu runners.
BROWSER_EXECUTABLES = [
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "chromium",
    "chromium-browser",
]
PRINT_TIMEOUT_SECONDS = 120


def find_browsers() -> list[str]:
    if executables := list(filter(None, map(shutil.which, BROWSER_EXECUTABLES))):
        return executables
    raise InputError(
        "--pdf requires Chromium or Google Chrome; found neither. Install one, for example with: "
        "sudo apt-get install chromium"
    )


def print_to_pdf(browser_paths: list[str], html: str, parent_directory: Path) -> bytes:
    """The PDF from the first browser that succeeds.

    The page is written under `parent_directory`, since a snap's browser cannot read the system's temporary directory.
    """
    errors = []
    for browser_path in browser_paths:
        with TemporaryDirectory(prefix="print-", dir=parent_directory, ignore_cleanup_errors=True) as directory:
            Path(directory, "page.html").write_text(html, encoding="utf-8")
            error = _run_browser(browser_path, Path(directory))
            pdf_path = Path(directory, "page.pdf")
            if pdf_path.is_file() and (content := pdf_path.read_bytes()).rstrip().endswith(b"%%EOF"):
                return content
            errors.append(f"{browser_path}: {error}")
    raise InputError("\n".join(["The other outputs were written, but no browser could print the article.", *errors]))


def _run_browser(browser_path: str, directory: Path) -> str:
    """Print page.html in `directory` to page.pdf. Return the likely cause, should that have failed."""
    options = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-pdf-header-footer"]
    if os.name == "posix" and os.geteuid() == 0:
        options.append("--no-sandbox")  # Chromium requires it to start as root. This package generates the page.
    options += [f"--user-data-dir={directory}", f"--print-to-pdf={directory / 'page.pdf'}"]
    log_path = directory / "browser.log"
    with log_path.open("wb") as log:
        process = psutil.Popen([browser_path, *options, (directory / "page.html").as_uri()], stdout=log, stderr=log)
    try:
        process.wait(PRINT_TIMEOUT_SECONDS)
    except psutil.TimeoutExpired:
        return f"it did not finish in {PRINT_TIMEOUT_SECONDS} seconds."
    finally:
        with suppress(psutil.NoSuchProcess):
            for descendant in [*process.children(recursive=True), process]:
                descendant.kill()
    return log_path.read_text(encoding="utf-8", errors="replace").strip()[-300:] or "it wrote no PDF."
