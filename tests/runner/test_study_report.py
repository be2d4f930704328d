"""Run the committed notebooks on study files that differ from the built-in cohorts."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

FAST_PARAMETERS = ["-p", "n_trees", "40", "-p", "repeats", "20", "-p", "resamples", "30"]
MARKUP = "<img src=x onerror=alert(1)> *a* [b](c) $d$"


def make_cases(row_count=1500):
    rng = np.random.default_rng(0)
    score = rng.normal(size=row_count)
    return pd.DataFrame(
        {
            "client": rng.integers(1200, size=row_count),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
            "need/score": score.round(2),
            "office": [f"Office {n}" for n in rng.integers(30, size=row_count)],
            "housed": rng.choice(["yes", "no"], row_count),
            "language": rng.choice(["=1+1", MARKUP, "Spanish", "Maltese"], row_count, p=[0.5, 0.3, 0.195, 0.005]),
            "region": rng.choice(["North", "South"], row_count),
            "risk": score + rng.normal(size=row_count),
        }
    )


def build_report(directory, cases, **settings):
    cases.to_csv(directory / "cases.csv", index=False)
    lines = [
        f"{key} = {json.dumps(value)}" for key, value in ({"data": "cases.csv", "outcome": "result"} | settings).items()
    ]
    (directory / "my study.toml").write_text("\n".join(lines))
    command = [sys.executable, "-m", "risksets", "run", "--study", "my study.toml", "--out", "out", *FAST_PARAMETERS]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "code cell" not in result.stderr  # No notebook emitted a warning.
    return BeautifulSoup((directory / "out/site/my study/report.html").read_text(), "html.parser")


@pytest.fixture(scope="module")
def four_class_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    cases = make_cases()
    classes = [MARKUP, "=cmd", "NA", "None"]
    cases["result"] = pd.cut(-cases["risk"], [-9, -1.5, -0.5, 0.5, 9], labels=classes)
    settings = {"predictors": ["need/score", "office", "housed"], "audit": ["language", "region"], "alpha": 0.2}
    return directory, build_report(directory, cases, classes=classes, person="client", date="day", **settings)


def test_study_report_contains_every_exhibit_and_escapes_user_text(four_class_report):
    directory, page = four_class_report
    table_paths = sorted((directory / "out/tables/my study").iterdir())
    filenames = [path.name for path in table_paths]
    prefixes = {filename.split("_")[0] for filename in filenames}
    assert {f"table{n}" for n in range(1, 8)} | {f"figure{n}" for n in range(1, 4)} <= prefixes
    assert {"coverage_over_splits.csv", "coverage_gaps.csv", "out_of_time.csv", "capacity_choice.csv"} <= set(filenames)

    assert [heading.text for heading in page.find_all("h2")[:2]] == ["Limits", "The cases"]
    text = " ".join(page.text.split())
    assert "The cases are from 1 January 2021" in text
    assert "paper" not in text
    assert not page.select("a[href]")  # The report is self-contained.
    assert "The target is 80%." in text
    assert "broward" not in text.lower()
    assert str(directory) not in str(page)

    assert f"for {MARKUP}" in text
    assert all(image["src"].startswith("data:image/png") and image["alt"] for image in page.find_all("img"))
    assert not page.select("script, [onerror], a[href=c]")
    for table_path in table_paths:
        cells = pd.read_csv(table_path, header=None, dtype=str, keep_default_na=False).stack()
        assert not cells.str.match(r"[=@+]").any(), table_path


def test_small_group_is_merged_and_its_label_is_suppressed(four_class_report):
    directory, page = four_class_report
    table_text = "".join(path.read_text() for path in (directory / "out/tables/my study").iterdir())
    assert "Spanish (with smaller groups)" in table_text
    assert "Maltese" not in table_text + page.text


def test_minimal_study_reports_which_settings_are_missing(tmp_path):
    cases = make_cases(300).assign(
        result=lambda cases: np.where(cases["risk"] > 0.5, "yes", "no"),
        housed=lambda cases: np.where(cases["need/score"] > 0, "shelter", "home"),
    )
    text = build_report(tmp_path, cases, classes=["yes", "no"], predictors=["housed"]).text
    assert "no audit column" in text
    assert "no date column" in text
    assert "no capacity" in text
    assert "nan" not in text.split()


def get_check_statuses(page):
    return {item.strong.text: item["data-status"] for item in page.select(".checks li")}


def test_report_shows_failed_temporal_validation_after_concept_drift(tmp_path):
    cases = make_cases(4000)
    risk = cases["risk"] * np.where(cases["day"] > "2022-09-01", -1, 1)
    settings = {"date": "day", "audit": ["region"], "cover": ["region"], "model": "additive", "capacity": 0.1}
    cases = cases.assign(result=np.where(risk > 0.5, "yes", "no"))
    page = build_report(tmp_path, cases, classes=["yes", "no"], predictors=["need/score"], **settings)
    failed_checks = [name for name, status in get_check_statuses(page).items() if status == "failed"]
    assert failed_checks == ["Later cases"]
    assert "No. Of 6 checks, 1 failed" in page.text
    assert "by the capacity rule" in page.text
    assert "decides by the capacity rule" in (tmp_path / "out/site/my study/09_policy.html").read_text()


def test_random_labels_fail_the_ranking_check_in_the_first_viewport_and_report_fits_a4(tmp_path, browser):
    classes = [f"Outcome number {number}" for number in range(8)]
    cases = make_cases(3000).assign(result=np.random.default_rng(1).choice(classes, 3000))
    report = build_report(tmp_path, cases, classes=classes, predictors=["need/score", "housed"], audit=["region"])
    assert get_check_statuses(report)["Ranking"] == "failed"
    standalone_path = shutil.copy(tmp_path / "out/site/my study/report.html", tmp_path / "standalone.html")
    page = browser.new_page(viewport={"width": 680, "height": 900}, offline=True)  # A4 width minus the margins.
    page.goto(standalone_path.as_uri())
    checks_box = page.locator(".checks").bounding_box()
    assert checks_box["y"] + checks_box["height"] < 900
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
