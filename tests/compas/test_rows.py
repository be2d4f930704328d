import pandas as pd

from risksets.compas import rows as compas


def test_row_counts_match_published(public_data):
    rows = compas.load_published_rows()
    assert len(rows) == 11_757
    assert len(compas.select_filtered_rows(rows)) == 9_388
    assert len(compas.load_propublica_two_years()) == 7_214


def test_clean_rows_have_valid_score_degree_and_age_at_screening(public_data):
    rows = compas.load_clean_rows()
    assert rows[compas.SCORE].between(1, 10).all() and set(rows["c_charge_degree"]) == {"F", "M"}
    assert (compas.load_published_rows()["age"] - rows["age"]).dropna().between(1, 4).all()


def test_follow_up_does_not_depend_on_the_outcome():
    rows = pd.DataFrame(
        {
            "screened": pd.to_datetime(["2014-04-01", "2014-04-01", "2014-04-01", "2014-04-02"]),
            "is_recid": [1, 1, 0, 1],
            "days_to_rearrest": [730, 731, None, 5],
            "days_to_violent_rearrest": float("nan"),
        }
    )
    assert compas.is_rearrested(compas.select_followed_rows(rows)).tolist() == [True, False, False]
