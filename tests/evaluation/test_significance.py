import numpy as np
import pandas as pd
import pytest

from risksets.claims.results import Results
from risksets.claims.verdicts import Verdict, decide_above, decide_sign
from risksets.evaluation.significance import Sign, add_signs, get_sign
from risksets.reporting.tables import format_csv


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [(1, 2, Sign.ABOVE), (-2, -1, Sign.BELOW), (0, 1, Sign.UNCLEAR), (0, 0, Sign.ZERO), (np.nan, np.nan, Sign.UNCLEAR)],
)
def test_sign_follows_the_bounds(lower, upper, expected):
    assert get_sign({"lower": lower, "upper": upper}) == expected


def test_sign_survives_a_bound_that_rounds_to_zero(tmp_path):
    table = add_signs(pd.DataFrame({"lower": [0.0002, -0.0002, -0.1], "upper": [0.1, 0.1, -0.0002]}))
    (tmp_path / "gains.csv").write_text(format_csv(table, 3))
    rows = Results(tmp_path).read_table("gains").to_dict("records")
    assert [row["lower"] for row in rows] == [0, 0, -0.1]
    assert [decide_sign(row, Sign.ABOVE) for row in rows] == [Verdict.HOLDS, Verdict.INCONCLUSIVE, Verdict.FAILS]


@pytest.mark.parametrize("row", [{"lower": 0.5, "upper": 0.6}, {"lower": 0.4, "upper": 0.5}])
def test_bound_that_equals_the_threshold_is_inconclusive(row):
    assert decide_above(row, 0.5) == Verdict.INCONCLUSIVE
