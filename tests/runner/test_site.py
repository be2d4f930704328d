"""Render the site from the committed notebooks, and test it offline in a browser."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pandas as pd
import pytest

from risksets import __version__
from risksets.claims.results import COHORT_TITLES
from risksets.paths import CHECKOUT, NOTEBOOKS
from risksets.runner.manifest import JobRecord
from risksets.runner.notebooks import load_notebooks, parse_heading
from risksets.runner.pdf import find_browsers, print_to_pdf
from risksets.runner.plan import COMMITTED_RUNS
from risksets.runner.site import Site
from risksets.runner.source_tree import SourceTree
from risksets.runner.staleness import get_stored_notebook_file
from risksets.runner.workspace import open_workspace

#: Their findings quote only a sum, ratio or rank of the exhibit's numbers.
DERIVED_CLAIMS = {"B23", "B24", "B26", "B27", "B30", "B32", "B50", "B71"}
SVG_FILE = "figures/broward/figure2_age.svg"


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("output")
    shutil.copytree(CHECKOUT / "tables", directory / "tables")
    (directory / SVG_FILE).parent.mkdir(parents=True)
    (directory / SVG_FILE).write_text("<svg/>")
    with open_workspace(directory) as workspace:
        written_tables = set()
        for notebook in sorted(load_notebooks(), key=lambda notebook: notebook.stem == "00_overview"):
            title, question = parse_heading(notebook.node)
            tables = re.findall(r'\.\./(tables/[\w/]+\.csv)\\">CSV', notebook.text)
            outputs = [file for file in tables if file not in written_tables] + [SVG_FILE]
            written_tables.update(outputs)
            record = JobRecord(
                version="", parameters={}, data={}, inputs={}, outputs=outputs, title=title, question=question
            )
            for run_name in [COMMITTED_RUNS[notebook.kind], *(["iowa"] if notebook.kind == "cohort" else [])]:
                key = f"{run_name}/{notebook.stem}"
                workspace.manifest.jobs[key] = record.model_copy(update={"outputs": []} if run_name == "iowa" else {})
                shutil.copyfile(notebook.path, workspace.stage_file(get_stored_notebook_file(key)))
        site = Site(workspace, SourceTree(), [])
        site.stage_files()
        (directory / "article.html").write_text(site.render_article(), encoding="utf-8")
        workspace.publish_files()
    return directory / "site"


@pytest.mark.parametrize("width", [1200, 390])
def test_next_links_visit_every_page_without_errors(site_directory, browser, width):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    errors = []
    visited_stems = []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("requestfailed", lambda request: errors.append(request.url))
    page.goto((site_directory / "index.html").as_uri())
    next_link = page.locator("main ol a").first
    while next_link.count():
        next_link.click()
        page.wait_for_load_state()
        visited_stems.append(Path(urlparse(page.url).path).stem)
        for url in page.eval_on_selector_all("a", "links => links.map(link => link.href)"):
            assert not url.startswith("file:") or Path(unquote(urlparse(url).path)).is_file(), url
        assert page.eval_on_selector_all("img", "images => images.every(image => image.naturalWidth && image.alt)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        assert page.locator("details.code").count() > 0 == page.locator("details.code[open]").count()
        assert page.locator("main h2:not([id]), main :is(table, img):not(figure[id] *)").count() == 0, page.url
        assert page.locator("figure:has(table)").count() == page.get_by_role("link", name="LaTeX").count()
        assert page.evaluate(
            "ids = [...document.querySelectorAll('[id]')].map(tag => tag.id), new Set(ids).size == ids.length"
        )
        assert __version__ in page.locator(".citation").inner_text()
        next_link = page.locator("footer span:last-child a")
    assert visited_stems == sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb"))
    assert not errors


def test_mobile_viewport_shows_findings_and_figure_without_scrolling(site_directory, browser):
    page = browser.new_page(viewport={"width": 390, "height": 844})
    page.goto((site_directory / "index.html").as_uri())
    assert page.locator(".lead li").count() >= 3
    assert page.get_by_role("link", name="The paper's exhibits, beside ours").first.bounding_box()["y"] < 844
    figure_box = page.locator(".lead img").bounding_box()
    assert figure_box["y"] + figure_box["height"] < 844


def parse_numbers(text):
    """Each number in `text`, without its sign, and half a unit of its last digit."""
    texts = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))
    return [(float(number), 0.5 * 10 ** -len(number.partition(".")[2])) for number in texts]


@pytest.mark.parametrize("is_built", [False, True], ids=["committed notebooks", "site of the last run"])
def test_every_evidence_link_opens_its_exhibit_for_the_named_cohort(site_directory, browser, is_built):
    """Only a whole run has every cohort's pages. GitHub's workflow runs this test after one."""
    directory = CHECKOUT / "site" if is_built else site_directory
    if not (directory / "overview/00_overview.html").is_file():
        pytest.skip("The site has not been built.")
    page = browser.new_page(offline=True)
    links = []
    for stem in ("00_overview", "13_claims"):
        page.goto((directory / f"overview/{stem}.html").as_uri() + "?cohort=iowa")
        selector = ".claim li a, p > a:text-is('Evidence')"
        links += page.locator(selector).evaluate_all(
            "links => links.map(a => [a.href, a.text, a.parentNode.innerText, a.closest('.claim')?.id])"
        )
    cohorts = pd.read_csv(CHECKOUT / "tables/claims_by_cohort.csv")["cohort"]
    finding_count = len(cohorts) if is_built else cohorts.isin(["paper", "compas", "broward"]).sum()
    assert len(links) == finding_count + len(pd.read_csv(CHECKOUT / "tables/overview/findings.csv"))
    for url, cohort_title, text, claim_id in links:
        page.goto(url)
        assert page.locator("figure:target").is_visible(), url
        if cohort_title in COHORT_TITLES.values() and page.locator("h1 small").count():
            assert page.locator("h1 small").inner_text() == cohort_title
        shown = parse_numbers(
            " ".join(page.locator("figure:target :is(th, td, .caption), figure:target + p").all_text_contents())
        )
        quoted = parse_numbers(text)
        is_shown = (
            abs(number - scale * value) <= tolerance + scale * precision
            for number, tolerance in quoted
            for value, precision in shown
            for scale in (1, 100, 0.01)
        )
        assert any(is_shown) or not quoted or claim_id in DERIVED_CLAIMS, text


def test_verdict_filter_shows_only_claims_with_that_verdict(site_directory, browser):
    page = browser.new_page()
    page.goto((site_directory / "overview/13_claims.html").as_uri())
    verdicts = pd.read_csv(CHECKOUT / "tables/claims.csv")["verdict"]
    assert page.locator(".claim[id]:visible").count() == len(verdicts)
    page.get_by_label("Show").select_option("does not hold")
    shown = page.locator(".claim:visible .verdict").all_inner_texts()
    assert shown == ["Does not hold"] * (verdicts == "does not hold").sum()


def test_search_works_offline_and_opens_the_section(site_directory, browser):
    page = browser.new_page(offline=True)
    page.goto((site_directory / "broward/01_cohort.html").as_uri())
    page.get_by_role("searchbox").fill("price of COVERAGE broward")
    page.get_by_role("searchbox").press("Enter")
    page.locator("#results a").first.click()
    assert page.url.endswith("/broward/09_policy.html#the-price-of-coverage")
    page.goto((site_directory / "search.html").as_uri() + "?q=<b>papermill")
    assert page.locator("#results li").count() == 0
    page.get_by_role("searchbox").fill("papermill")
    assert "manual/running.html" in page.locator("#results").inner_html()


def test_downloads_are_named_for_their_cohort(site_directory, browser):
    page = browser.new_page()
    page.goto((site_directory / "broward/02_forest.html").as_uri())
    figure = page.locator("#figure2_age")
    assert figure.get_by_role("link", name="CSV").get_attribute("href") == "../tables/broward/broward_figure2_age.csv"
    assert figure.get_by_role("link", name="SVG").get_attribute("href") == "../figures/broward/broward_figure2_age.svg"
    with page.expect_download() as download:
        page.locator("#table1_confusion").get_by_role("link", name="LaTeX").click()
    assert download.value.suggested_filename == "broward_table1_confusion.tex"
    assert "Actual High & " in download.value.path().read_text()


def test_navigation_preserves_the_cohort_across_shared_pages(site_directory, browser):
    page = browser.new_page()
    page.goto((site_directory / "iowa/09_policy.html").as_uri())
    while "15_better" not in page.url:
        page.locator("footer span:last-child a").click()
        page.wait_for_load_state()
    assert page.url.endswith("/iowa/15_better.html")


def test_row_labels_stay_visible_when_a_wide_table_scrolls(site_directory, browser):
    page = browser.new_page(viewport={"width": 390, "height": 844})
    page.goto((site_directory / "broward/07_fairness.html").as_uri())
    table = page.locator("#coverage_gaps .scroll")
    assert table.evaluate("box => (box.scrollLeft = 200, box.scrollLeft)") > 0
    assert table.locator("td").first.bounding_box()["x"] >= 0
    assert table.locator("td").first.inner_text().split("\n") == ["Race", "Nonwhite against White", "High"]


def test_article_pdf_has_6_to_12_pages_and_no_local_links(site_directory, browser, tmp_path):
    article = (site_directory.parent / "article.html").read_text(encoding="utf-8")
    pdf_bytes = print_to_pdf(find_browsers(), article, tmp_path)
    assert 6 <= len(re.findall(rb"/Type /Page\b", pdf_bytes)) <= 12
    assert b"file:" not in pdf_bytes
