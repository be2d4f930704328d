"""Printing falls back to the next browser, and has a timeout."""

import pytest

from risksets.errors import InputError
from risksets.runner import pdf

PRINTING_SCRIPT = 'for option; do case $option in --print-to-pdf=*) echo "%PDF %%EOF" >"${option#*=}";; esac; done'


def write_browser(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_chrome_is_preferred_and_the_next_browser_is_tried_on_failure(tmp_path, monkeypatch):
    chromium = write_browser(tmp_path / "chromium", PRINTING_SCRIPT)
    chrome = write_browser(tmp_path / "google-chrome", "exit 1")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (pdf.find_browsers()[0], pdf.find_browsers()[-1]) == (chrome, chromium)
    assert pdf.print_to_pdf([chrome, chromium], "<p>Text", tmp_path) == b"%PDF %%EOF\n"


def test_browser_that_hangs_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "PRINT_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(InputError, match=r"did not finish in 0\.2 seconds"):
        pdf.print_to_pdf([write_browser(tmp_path / "chromium", "sleep 600")], "<p>Text", tmp_path)


def test_outputs_are_published_although_printing_fails(checkout, public_data, tmp_path):
    checkout.write_notebook("00_overview", 'tables = ""\nout = ""', "print(1)")
    write_browser(tmp_path / "chromium", "echo No usable sandbox; exit 1")
    exit_code, output = checkout.run_command("--pdf", PATH=str(tmp_path))
    assert (exit_code, "No usable sandbox" in output) == (1, True)
    assert checkout.table_path.is_file()
