"""What the paper's Tables 2 to 7 imply about its forecast split: counts by race, set and true class.

Each printed value confines those counts by a linear inequality, so consistency is an integer programme.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, linprog, milp, minimize_scalar

from risksets.estimators.conformal.sets import EMPTY
from risksets.evaluation.intervals import estimate_proportion
from risksets.replication.published import CLASSES, TABLE_GROUPS, PublishedResults, get_rounding_tolerance
from risksets.reporting.columns import quote_heading

#: The stems of the saved tables.
CONSISTENCY, IMPLIED_COVERAGE = "published_consistency", "implied_coverage"
RACES = ["White", "Nonwhite"]
GAP = "Nonwhite less White"
#: Replacements for printed intervals, by table number and set.
type Overrides = Mapping[tuple[int, str], tuple[float, float]]

AS_PRINTED = "As printed"
EMPTY_SLIP = "Empty sets of 0.02 and 0.03"
BOTH_SLIPS = "And {Low} of 0.89 in Table 5"
_EMPTY_OVERRIDES = {(2, EMPTY): (0.015, 0.025), (4, EMPTY): (0.025, 0.035)}
#: The printed tables, and hypotheses about slips in them.
READINGS: dict[str, Overrides] = {
    AS_PRINTED: {},
    EMPTY_SLIP: _EMPTY_OVERRIDES,
    BOTH_SLIPS: _EMPTY_OVERRIDES | {(5, "Low"): (0.885, 0.895)},
}
TABLE_SETS = [(2,), (3,), (4,), (2, 5), (3, 6), (4, 7), (2, 3, 4), (2, 3, 4, 5, 6, 7)]
#: The gap is no linear fraction, so its bounds are found on a grid of White coverage, and then refined.
GRID_SIZE = 21


class ImpliedCounts:
    """Constraints on a flattened array of shape (races, sets, classes)."""

    def __init__(self, paper: PublishedResults, overrides: Overrides = frozendict()) -> None:
        self.paper = paper
        self.overrides = overrides
        cells = pd.DataFrame(product(RACES, paper.proportions.index, CLASSES), columns=["race", "set", "class"])
        self.is_correct = np.array([label in name.split("|") for _, name, label in cells.to_numpy()])
        self.race, self.set, self.label = (cells[key].to_numpy() for key in cells)

    def is_feasible(self, numbers: Iterable[int]) -> bool:
        """Whether some whole numbers of people round to all of these tables."""
        totals = self.paper.sample_counts[RACES]
        constraints = [
            LinearConstraint(np.array(list(self._iter_inequalities(numbers))), ub=0),
            LinearConstraint(np.array([self.race == race for race in RACES], float), totals, totals),
        ]
        return bool(milp(np.zeros(len(self.race)), constraints=constraints, integrality=1).success)

    def bound_coverage(self, label: str, *, has_class_shares: bool) -> dict[str, tuple[float, float]]:
        """The least and greatest coverage of `label` in each race, and gap between them, that the tables allow.

        With `has_class_shares`, each class's share must also be within sampling error of its share in Table 1.
        """
        inequalities = list(self._iter_inequalities(TABLE_GROUPS))
        white_proportion = self.paper.sample_counts["White"] / self.paper.sample_counts[RACES].sum()
        inequalities += _confine_ratio(
            self.race == "White", self._select_group("All"), white_proportion, white_proportion
        )
        if has_class_shares:
            inequalities += self._iter_class_share_inequalities()
        white, nonwhite = ((self.race == race) & (self.label == label) for race in RACES)
        white_bounds = self._bound_ratio(white, inequalities)

        def compute_signed_gap(white_coverage: float, sign: int) -> float:
            fixed = _confine_ratio(white & self.is_correct, white, white_coverage - 1e-9, white_coverage + 1e-9)
            return self._minimize_ratio(nonwhite, inequalities + fixed, sign) - sign * white_coverage

        def bound_gap(sign: int) -> float:
            grid = np.linspace(*white_bounds, GRID_SIZE)
            gaps = [compute_signed_gap(value, sign) for value in grid]
            neighbours = grid[np.clip(np.argmin(gaps) + np.array([-1, 1]), 0, GRID_SIZE - 1)]
            return sign * min(*gaps, minimize_scalar(compute_signed_gap, bounds=neighbours, args=(sign,)).fun)

        nonwhite_bounds = self._bound_ratio(nonwhite, inequalities)
        return {"White": white_bounds, "Nonwhite": nonwhite_bounds, GAP: (bound_gap(1), bound_gap(-1))}

    def _bound_ratio(self, mask: NDArray[np.bool_], inequalities: list[NDArray]) -> tuple[float, float]:
        return self._minimize_ratio(mask, inequalities, 1), -self._minimize_ratio(mask, inequalities, -1)

    def _minimize_ratio(self, mask: NDArray[np.bool_], inequalities: list[NDArray], sign: int) -> float:
        """The minimum of `sign` times the coverage of `mask`. Constraints are homogeneous, so its total can be 1."""
        matrix = np.array(inequalities)
        result = linprog(sign * (mask & self.is_correct), matrix, np.zeros(len(matrix)), [mask], [1])
        return result.fun if result.success else np.inf

    def _select_group(self, group: str) -> NDArray[np.bool_]:
        return (self.race == group) | (group == "All")

    def _iter_inequalities(self, numbers: Iterable[int]) -> Iterator[NDArray]:
        """Rows `a` with `a @ counts <= 0`. An empty set is never right, whatever is printed for it."""
        for number in numbers:
            group = TABLE_GROUPS[number]
            in_group = self._select_group(group)
            is_accuracy = number > 4
            values = self.paper.accuracy[group].drop(EMPTY) if is_accuracy else self.paper.proportions[group]
            for name, value in values.items():
                in_set = in_group & (self.set == name)
                numerator, denominator = (in_set & self.is_correct, in_set) if is_accuracy else (in_set, in_group)
                lower, upper = self.overrides.get((number, name), _get_unrounded_range(value))
                yield from _confine_ratio(numerator, denominator, lower, upper)
            if is_accuracy:
                overall_range = _get_unrounded_range(self.paper.overall_coverage[group])
                yield from _confine_ratio(in_group & self.is_correct, in_group, *overall_range)

    def _iter_class_share_inequalities(self) -> Iterator[NDArray]:
        sample_count = self.paper.sample_counts["All"]
        for label, share in (self.paper.counts.sum(axis=1) / self.paper.counts.sum(axis=None)).items():
            _, lower, upper = estimate_proportion(share * sample_count, sample_count).values()
            yield from _confine_ratio(self.label == label, self._select_group("All"), float(lower), float(upper))


def _get_unrounded_range(value: float) -> tuple[float, float]:
    return value - get_rounding_tolerance(value), value + get_rounding_tolerance(value)


def _confine_ratio(numerator: NDArray, denominator: NDArray, lower: float, upper: float) -> list[NDArray]:
    return [lower * denominator - numerator, numerator - upper * denominator]


def tabulate_consistency(paper: PublishedResults) -> pd.DataFrame:
    """For some sets of tables and each reading, whether whole numbers of people can give them."""
    return pd.DataFrame(
        {
            "paper_tables": ", ".join(map(str, numbers)),
            "reading": reading,
            "is_consistent": ImpliedCounts(paper, overrides).is_feasible(numbers),
        }
        for numbers in TABLE_SETS
        for reading, overrides in READINGS.items()
    )


def pivot_consistency(table: pd.DataFrame) -> pd.DataFrame:
    by_reading = table.set_index(["paper_tables", "reading"])["is_consistent"].unstack(sort=False)
    return by_reading.rename(columns=quote_heading)


def allocate_cases(paper: PublishedResults, group: str) -> pd.DataFrame:
    """Shares by set and true class, if a set's cases divide among classes as its classes' columns of Table 1 do."""
    rows = {}
    for name, share in paper.proportions[group].items():
        members = CLASSES if name == EMPTY else name.split("|")
        weights = paper.counts[members].sum(axis=1)
        is_member = weights.index.isin(name.split("|"))
        accuracy = 0 if name == EMPTY else paper.accuracy.loc[name, group]
        proportions = weights / weights.groupby(is_member).transform("sum")
        rows[name] = share * np.where(is_member, accuracy, 1 - accuracy) * proportions
    return pd.DataFrame(rows).T


def tabulate_implied_coverage(paper: PublishedResults, overrides: Overrides) -> pd.DataFrame:
    """Each class's coverage by race: an estimate from `allocate_cases`, and bounds under `overrides`."""
    counts = ImpliedCounts(paper, overrides)
    allocations = {race: allocate_cases(paper, race) for race in RACES}
    rows = []
    for label in CLASSES:
        has_label = [label in name.split("|") for name in paper.proportions.index]
        estimates = {race: cells[label][has_label].sum() / cells[label].sum() for race, cells in allocations.items()}
        estimates[GAP] = estimates["Nonwhite"] - estimates["White"]
        loose, tight = (counts.bound_coverage(label, has_class_shares=flag) for flag in (False, True))
        rows += [(label, group, estimate, *tight[group], *loose[group]) for group, estimate in estimates.items()]
    columns = ["implied_coverage", "min_with_shares", "max_with_shares", "min_from_tables", "max_from_tables"]
    return pd.DataFrame(rows, columns=["class", "group", *columns])


def format_consistency(table: pd.DataFrame) -> str:
    """The answer to "can the tables all be true?", from `tabulate_consistency`."""
    is_consistent = table.groupby("reading")["is_consistent"].all()
    if is_consistent[AS_PRINTED]:
        return "Yes. Some counts of people round to all of Tables 2 to 7."
    explanation = (
        " Some do if the empty sets in Tables 2 and 4 are ten times as common as printed, and the accuracy of {Low} "
        "is off by 0.01 in any one of Tables 5 to 7. Those slips are our hypothesis, and would change none of its "
        "main conclusions."
    )
    answer = "No, not as printed: no counts of people round to Tables 2 to 7."
    return answer + explanation if is_consistent[BOTH_SLIPS] else answer


def format_implied_coverage(table: pd.DataFrame) -> str:
    """What `tabulate_implied_coverage` says of the racial gap for Low."""
    low, high = (table.set_index(["class", "group"]).loc[label] for label in ("Low", "High"))
    lowest, highest = 100 * low.loc[GAP, ["min_from_tables", "max_from_tables"]]
    answer = "Yes" if highest < 0 else "No" if lowest >= 0 else "We cannot tell"
    return (
        f"{answer}. If errors fall as in its Table 1, Low is covered {low.loc['White', 'implied_coverage']:.0%} of the "
        f"time for White people and {low.loc['Nonwhite', 'implied_coverage']:.0%} for Nonwhite, and High "
        f"{high.loc['White', 'implied_coverage']:.0%} and {high.loc['Nonwhite', 'implied_coverage']:.0%}. From Tables "
        f"2 to 7 alone, with our hypothetical slips mended, the gap for Low may be anywhere from {lowest:+.0f} to "
        f"{highest:+.0f} points."
    )
