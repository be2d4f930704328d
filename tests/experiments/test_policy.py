import numpy as np

from risksets.experiments import policy


def test_caseload_and_miss_rate_of_each_rule(make_scored_samples, make_cohort):
    sets = [[1, 0, 0], [1, 0, 1], [0, 1, 1], [0, 0, 0]]
    calibration = make_scored_samples(
        np.ones((60, 3)), np.arange(60) % 3
    )  # Every threshold is 1, so scores of 0 or 1 are the sets.
    caseloads = policy.Caseloads(
        calibration, make_scored_samples(sets, [0, 0, 0, 0]), make_cohort("aaaa", group=list("ppqq"))
    )
    table = caseloads.tabulate_by_rule(0.25)
    assert table.loc["Most serious"].tolist() == [0.5, 0.25, 0, 0.25, 0.75, 0.25]
    assert table.loc["Least serious"].tolist() == [0.25, 0, 0.5, 0.25, 0.5, 0.5]
    assert caseloads.tabulate_by_group().groupby(["rule", "group"])["caseload"].mean()["Most serious"].to_dict() == {
        "p": 1,
        "q": 0.5,
    }
    assert caseloads.tabulate_choices({0.1: 0.6, 0.2: 0.4}, [0.3, 0.5])["coverage"].tolist() == ["none fits", 0.8]


def test_lowest_feasible_alpha_is_found_for_a_non_monotonic_caseload(draw_scored_samples):
    holdout = draw_scored_samples(2000)
    caseloads = policy.compute_caseloads_by_alpha(holdout)
    assert caseloads[0.6] == np.mean([row[0] or not row.any() for row in holdout.predict_sets(holdout, 0.6)])
    assert caseloads[0.99] > caseloads[0.01] * 0.9 > min(caseloads.values())
    selected = policy.find_min_feasible_alpha(caseloads, 0.5)
    assert caseloads[selected] <= 0.5 < min(load for alpha, load in caseloads.items() if alpha < selected)
    assert policy.find_min_feasible_alpha(caseloads, min(caseloads.values()) - 0.001) is None
