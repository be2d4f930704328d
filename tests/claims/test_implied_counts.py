"""Consistency and bounds, on tables that are rounded from known counts."""

from copy import deepcopy

import numpy as np
import pytest

from risksets.claims import implied_counts
from risksets.claims.implied_counts import GAP, RACES, ImpliedCounts
from risksets.data.published import PAPER
from risksets.replication.published import CLASSES, RESULTS, TABLE_GROUPS, PublishedResults

IS_CORRECT = np.array([[label in name.split("|") for label in CLASSES] for name in PAPER["sets"]])


def round_counts(counts):
    """The paper's values as they would be printed from `counts` of shape (races, sets, classes)."""
    values = deepcopy(PAPER)
    for group, cells in {"All": counts.sum(axis=0), **dict(zip(RACES, counts, strict=True))}.items():
        issued, correct = cells.sum(axis=1), (cells * IS_CORRECT).sum(axis=1)
        values["groups"][group] = {
            "n": cells.sum(),
            "share": (issued / cells.sum()).round(2).tolist(),
            "accuracy": (correct / issued).round(2).tolist(),
            "overall": round(correct.sum() / cells.sum(), 2),
        }
    values["table1"]["counts"] = np.diag(counts.sum(axis=(0, 1))).tolist()
    return PublishedResults(values)


@pytest.mark.parametrize("seed", range(3))
def test_rounded_counts_are_consistent_and_their_coverage_is_within_the_bounds(seed):
    counts = np.random.default_rng(seed).integers(1, 200, (2, 7, 3))
    constraints = ImpliedCounts(round_counts(counts))
    assert constraints.is_feasible(TABLE_GROUPS)
    white, nonwhite = (counts * IS_CORRECT)[..., -1].sum(axis=1) / counts[..., -1].sum(axis=1)
    bounds = constraints.bound_coverage("Low", has_class_shares=True)
    for group, value in {"White": white, "Nonwhite": nonwhite, GAP: nonwhite - white}.items():
        assert bounds[group][0] <= value <= bounds[group][1]


def test_bounds_are_sharp():
    """Half get {Low} and are right. Half get {High} and are right half of the time, so Low is covered 2/3 to 1."""
    values = deepcopy(PAPER)
    for group in values["groups"].values():
        group.update(share=[0.5, 0, 0.5, 0, 0, 0, 0], accuracy=[0.5, 1, 1, 1, 1, 1, 0], overall=0.75)
    bounds = ImpliedCounts(PublishedResults(values)).bound_coverage("Low", has_class_shares=False)
    assert bounds["White"] == pytest.approx((2 / 3, 1), abs=0.01)
    assert bounds[GAP] == pytest.approx((-1 / 3, 1 / 3), abs=0.01)


def test_published_table4_contradicts_table7():
    """By hand: once the shares sum to 1, the sets that are right exceed the overall 0.75, however they are rounded."""
    shares, accuracy = RESULTS.proportions["Nonwhite"], RESULTS.accuracy["Nonwhite"]
    tolerances = np.array([0.005, 0.005, 0.005, 0.0005, 0.005, 0.005, 0.0005])
    lowest = (shares + tolerances) @ (accuracy - 0.005).clip(0) - ((shares + tolerances).sum() - 1)
    assert lowest > 0.755
    assert not ImpliedCounts(RESULTS).is_feasible((4, 7))


def test_allocation_keeps_each_share_and_accuracy_and_returns_the_class_shares():
    cells = implied_counts.allocate_cases(RESULTS, "All")
    assert cells.sum(axis=1).tolist() == pytest.approx(RESULTS.proportions["All"].tolist())
    assert ((cells * IS_CORRECT).sum(axis=1) / cells.sum(axis=1)).tolist() == pytest.approx(
        RESULTS.accuracy["All"].tolist()
    )
    assert (cells.sum() / cells.sum(axis=None)).tolist() == pytest.approx(PAPER["class_shares"], abs=0.01)


@pytest.mark.parametrize(("number", "accuracy"), [(5, 0.89), (6, 0.88), (7, 0.88)])
def test_any_one_of_three_changes_to_the_accuracy_of_low_restores_consistency(number, accuracy):
    assert abs(RESULTS.accuracy.loc["Low", TABLE_GROUPS[number]] - accuracy) == pytest.approx(0.01)
    overrides = {(number, "Low"): (accuracy - 0.005, accuracy + 0.005)}
    empty_slip = implied_counts.READINGS[implied_counts.EMPTY_SLIP]
    assert ImpliedCounts(RESULTS, empty_slip | overrides).is_feasible(TABLE_GROUPS)
