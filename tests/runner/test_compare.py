import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.runner.compare import is_within_tolerance, iter_table_differences


@given(st.integers(-(10**6), 10**6), st.integers(-5, 5), st.integers(1, 6))
def test_decimals_may_differ_by_one_unit_in_the_last_place(scaled_value, delta, precision):
    old, new = (f"{value / 10**precision:.{precision}f}" for value in (scaled_value, scaled_value + delta))
    assert (
        is_within_tolerance(old, new)
        == is_within_tolerance(f"about {old} of them", f"about {new} of them")
        == (abs(delta) <= 1)
    )


@pytest.mark.parametrize(
    ("old", "new"), [("529", "530"), ("holds", "Holds"), ("", "0.000"), ("0.50", "0.5"), ("1", "1.0")]
)
def test_integers_text_empty_cells_and_precision_must_be_equal(old, new):
    assert not is_within_tolerance(old, new)


@pytest.mark.parametrize(
    ("rebuilt", "expected"),
    [
        ("Class,Share\nHigh,0.121\nLow,0.400\n", []),
        (
            "Class,Share\nHigh,0.122\n",
            ["row 1 (High), column 'Share': was '0.120', now '0.122'", "row 2 was ['Low', '0.400'], now absent"],
        ),
        ("Class,Rate\n", ["columns were ['Class', 'Share'], now ['Class', 'Rate']"]),
    ],
)
def test_table_differences_name_the_row_and_column(tmp_path, rebuilt, expected):
    (tmp_path / "stored.csv").write_text("Class,Share\nHigh,0.120\nLow,0.400\n")
    (tmp_path / "rebuilt.csv").write_text(rebuilt)
    assert list(iter_table_differences(tmp_path / "stored.csv", tmp_path / "rebuilt.csv")) == expected
