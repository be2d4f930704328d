"""The comparison with the paper's exhibits, on the committed tables."""

import pandas as pd
import pytest

from risksets.claims import exhibit_comparison, exhibit_figures
from risksets.claims.results import Results
from risksets.paths import CHECKOUT

COMMITTED = Results.from_directory("")


@pytest.mark.parametrize(("paper_count", "expected"), [(80, False), (20, True)])
def test_agreement_follows_newcombes_example(paper_count, expected):
    """56/70 against 48/80 has the interval 0.052 to 0.334 (Newcombe 1998, Table II). Against 12/20 it includes 0."""
    assert exhibit_comparison.is_within_chance(0.8, 0.6918, 0.8770, 0.6, paper_count) == expected


def test_cells_are_those_of_each_cohorts_own_table():
    table = exhibit_comparison.compare_tables(COMMITTED).set_index(["exhibit", "cohort", "quantity"]).sort_index()
    assert table.groupby("exhibit").apply(lambda rows: len(rows.index.unique("cohort"))).tolist() == [5] * 7
    for cohort, title, stem, number, heading, quantity, published in [
        ("iowa", "Iowa", "table7_accuracy_nonwhite", 7, "M, L", "Moderate or Low", 0.96),
        ("georgia", "Georgia", "table3_sets_white", 3, "N", "Low", 0.42),
        ("georgia", "Georgia", "table2_sets_all", 2, "A, N", "All classes", 0),
    ]:
        expected = float(pd.read_csv(CHECKOUT / f"tables/{cohort}/{stem}.csv")[heading][0])
        assert table.loc[(f"Table {number}", title, quantity), ["estimate", "paper_value"]].tolist() == [
            expected,
            published,
        ]


def test_figure_endpoints_are_read_at_the_stated_ages():
    table = exhibit_figures.compare_figures(COMMITTED).set_index(["exhibit", "cohort", "quantity"])["estimate"]
    curve = pd.read_csv(CHECKOUT / "tables/broward/figure2_age.csv", index_col="age")["High"]
    assert [table["Figure 2", "Broward County", name] for name in ("Start", "End")] == curve[[18, 50]].tolist()
