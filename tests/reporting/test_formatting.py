import numpy as np
import pytest
from bs4 import BeautifulSoup
from hypothesis import example, given
from hypothesis import strategies as st
from nbconvert.filters import markdown2html

from risksets.reporting.escaping import escape_formula, escape_markdown
from risksets.reporting.formatting import format_estimate, format_points, format_table_cell


@example("12. a")
@given(st.text("ab1 _*`[]()<>&#!$\\|~-+=.:/@\n", min_size=1).filter(str.strip))
def test_escaped_text_renders_as_itself(text):
    page = BeautifulSoup(markdown2html(escape_markdown(text)), "html.parser")
    assert [tag.name for tag in page.find_all()] == ["p"]
    assert page.text.split() == text.split()


@pytest.mark.parametrize(("text", "expected"), [("=A1", "'=A1"), ("-2+3", "'-2+3"), ("@x", "'@x"), ("-0.25", "-0.25")])
def test_formulas_are_escaped_and_numbers_are_not(text, expected):
    assert escape_formula(text) == expected


def test_integers_have_no_decimals_and_missing_values_are_empty():
    assert [format_table_cell(value, 2) for value in (np.int64(7), 7.0, -0.001, np.nan, None)] == [
        "7",
        "7.00",
        "0.00",
        "",
        "",
    ]


def test_estimate_is_formatted_with_its_interval():
    row = {"estimate": -0.0512, "lower": -0.1, "upper": 0.0001}
    assert format_estimate(row) == "-0.05 (95% interval -0.10 to 0.00)"
    assert format_points(row, brief=True) == "-5.1 points (-10.0 to +0.0)"
