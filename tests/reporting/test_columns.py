import csv
from io import StringIO

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from risksets.reporting.columns import COLUMNS, get_key, get_label, quote_heading, restore_keys
from risksets.reporting.report import Report
from risksets.reporting.tables import format_csv, format_html


def parse_html_rows(frame, **options):
    page = BeautifulSoup(format_html(frame, 3, {}, **options).replace("\N{NO-BREAK SPACE}", " "), "html.parser")
    return [[cell.text for cell in row.find_all(["th", "td"])] for row in page.find_all("tr")]


def test_every_label_maps_back_to_its_key():
    keys = [f"{key}:High" if "{}" in column.label else key for key, column in COLUMNS.items()]
    assert [get_key(get_label(key)) for key in keys] == keys


def test_table_is_written_with_labels_and_read_with_keys():
    table = pd.DataFrame({"measure": ["coverage", "assigned:High"], "estimate": 0.5, "is_significant": [True, False]})
    text = format_csv(table, 2)
    assert text == "Measure,Estimate,Beyond chance\nCoverage,0.50,yes\nAssigned High,0.50,no\n"
    pd.testing.assert_frame_equal(restore_keys(pd.read_csv(StringIO(text))), table)


def test_unregistered_key_is_rejected():
    with pytest.raises(KeyError, match="coverge"):
        format_csv(pd.DataFrame({"coverge": [0.5]}), 3)


@given(st.sampled_from(sorted(COLUMNS)) | st.text("ab:{} ", min_size=1))
def test_user_text_is_never_taken_for_a_key(text):
    table = pd.DataFrame({"class": [text], quote_heading(text): 0.5, f"assigned:{text}": 0.5})
    assert list(csv.reader(StringIO(format_csv(table, 1)))) == [
        ["Class", text, f"Assigned {text}"],
        [text, "0.5", "0.5"],
    ]


def test_unit_comes_from_the_registry_and_not_from_the_heading():
    table = pd.DataFrame({"coverage": [0.75], "lower": 0.7, "upper": 0.8, quote_heading("error rate"): 0.25})
    assert parse_html_rows(table) == [["Coverage", "error rate"], ["75.0% (70.0% to 80.0%)", "0.250"]]
    assert parse_html_rows(table, units={"coverage": "number"})[1][0] == "0.750 (0.700 to 0.800)"


def test_counts_have_separators_and_seeds_do_not():
    assert parse_html_rows(pd.DataFrame({"seed": [2027], "sample_count": [2027]}))[1] == ["2027", "2,027"]


def test_figure_requires_its_saved_table(tmp_path):
    with pytest.raises(ValueError, match="got 'curve'"):
        Report("cohort", str(tmp_path)).publish_figure("curve", Figure(), "A curve.", alt="A curve.")
    assert not list(tmp_path.iterdir())
