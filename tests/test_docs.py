import re

import pytest

from risksets import __version__
from risksets.paths import CHECKOUT
from risksets.runner.citation import CITATION

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    for link in re.findall(r"]\((?!https://)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


def test_exhibit_index_lists_only_existing_files_and_every_figure():
    documented_files = set(
        re.findall(r"(\w+\.(?:csv|png))`", (CHECKOUT / "docs/exhibits.md").read_text(encoding="utf-8"))
    )
    tables = {path.name for path in CHECKOUT.glob("tables/**/*.csv")}
    figures = {path.name for path in CHECKOUT.glob("figures/*/*.png")}
    assert figures <= documented_files <= tables | figures


def test_python_example_runs():
    example = re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL)
    namespace = {}
    exec(example[1], namespace)
    assert namespace["sets"].shape == (len(namespace["cohort"].X("forecast")), 3)
    assert namespace["importance"].shape == (14, 3)


def test_citation_and_changelog_match_the_package_version():
    assert f"\nversion: {__version__}\n" in (CHECKOUT / "CITATION.cff").read_text(encoding="utf-8")
    assert all(
        str(CITATION[key]) in (CHECKOUT / "CITATION.cff").read_text("utf-8") for key in CITATION.keys() - {"year"}
    )
    assert f"(c) {CITATION['year']} " in (CHECKOUT / "LICENSE").read_text(encoding="utf-8")
    assert (CHECKOUT / "CHANGELOG.md").read_text(encoding="utf-8").startswith(f"# Changelog\n\n## {__version__}\n")
