"""The caseloads that result from resolving each set to one class."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.estimators.conformal.calibration import Alpha
from risksets.estimators.conformal.sets import REVIEW, Resolution, is_in_caseload, resolve_sets
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.intervals import compute_proportion, estimate_proportion
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.reporting import plots
from risksets.reporting.columns import get_label

MOST_SERIOUS = "Most serious"
LEAST_SERIOUS = "Least serious"
RULES: dict[str, Resolution] = {MOST_SERIOUS: "most-serious", LEAST_SERIOUS: "least-serious"}
#: Shown in place of a coverage where no alpha meets the capacity.
INFEASIBLE = "none fits"
ALPHA_AXIS = "Alpha (1 − coverage)"
ALPHAS = [step / 20 for step in range(1, 19)]
MAX_PLOTTED_GROUPS = 8


def compute_caseloads_by_alpha(training: ScoredSamples) -> dict[float, float]:
    """The most-serious rule's caseload at each whole percent of alpha, calibrated and measured on `training`."""
    alphas = [percent / 100 for percent in range(1, 100)]
    return {
        alpha: is_in_caseload(resolve_sets(training.predict_sets(training, alpha), "most-serious")).mean()
        for alpha in alphas
    }


def find_min_feasible_alpha(caseloads: dict[float, float], capacity: float) -> float | None:
    """The lowest alpha whose caseload is within `capacity`, or None.

    The caseload first falls with alpha, then rises as empty sets go to review, so every alpha must be tried.
    """
    return min((alpha for alpha, caseload in caseloads.items() if caseload <= capacity), default=None)


class Caseloads:
    """The classes that the paper's two rules would assign to the test cases."""

    def __init__(self, calibration: ScoredSamples, test: ScoredSamples, cohort: Cohort) -> None:
        self.calibration = calibration
        self.test = test
        self.cohort = cohort
        #: The column for the proportion of the most serious class that is assigned a less serious one.
        self.miss_rate_key = f"miss_rate:{cohort.classes[0]}"

    def tabulate_by_rule(self, alpha: Alpha) -> pd.DataFrame:
        rows = {rule: self._compute_proportions(self._assign_classes(alpha, rule)) for rule in RULES}
        return pd.DataFrame(rows).T.rename_axis("rule")

    def format_study_rule(self, alpha: Alpha) -> str:
        """A sentence on the study's own rule; "" if it sets none."""
        if not (self.cohort.study.resolve or self.cohort.study.capacity):
            return ""
        rule = CalibratedRule.calibrate(self.calibration, alpha, self.cohort)
        caseload = is_in_caseload(rule.assign_classes(self.test.scores)).mean()
        return (
            f"This study decides by the {rule.name} rule, whose load is {caseload:.0%} under the paper's forest. The "
            "report judges that rule. The rest of this page is about the paper's two rules."
        )

    def tabulate_by_alpha(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"rule": rule, "alpha": alpha} | self._compute_proportions(self._assign_classes(alpha, rule))
            for rule in RULES
            for alpha in ALPHAS
        )

    def tabulate_by_group(self) -> pd.DataFrame:
        """The proportion of each group that is in the caseload, for each rule and alpha."""
        masks = {(rule, alpha): is_in_caseload(self._assign_classes(alpha, rule)) for rule in RULES for alpha in ALPHAS}
        return pd.DataFrame(
            {"rule": rule, "alpha": alpha, "grouping": grouping, "group": group, "sample_count": group_mask.sum()}
            | self._estimate_caseload(caseload_mask[group_mask], "caseload")
            for grouping, group, group_mask in self.cohort.groupings.iter_masks(self.test.row_indices)
            for (rule, alpha), caseload_mask in masks.items()
        )

    def tabulate_choices(self, planned_caseloads: dict[float, float], capacities: Iterable[float]) -> pd.DataFrame:
        """For each capacity, the highest coverage whose planned caseload is within it, and its test results."""
        rows: list[dict] = []
        for capacity in sorted(capacities):
            alpha = find_min_feasible_alpha(planned_caseloads, capacity)
            if alpha is None:
                rows.append({"capacity": capacity, "coverage": INFEASIBLE})
                continue
            assigned = self._assign_classes(alpha, MOST_SERIOUS)
            rows.append(
                {"capacity": capacity, "coverage": 1 - alpha, "out_of_bag_caseload": planned_caseloads[alpha]}
                | self._estimate_caseload(is_in_caseload(assigned), "forecast_caseload")
                | {self.miss_rate_key: self._compute_miss_rate(assigned)}
            )
        return pd.DataFrame(rows).set_index("capacity")

    def _assign_classes(self, alpha: Alpha, rule: str) -> NDArray[np.intp]:
        return resolve_sets(self.test.predict_sets(self.calibration, alpha), RULES[rule])

    def _estimate_caseload(self, caseload_mask: NDArray[np.bool_], key: str) -> dict:
        return estimate_proportion(caseload_mask.sum(), len(caseload_mask), key, self.cohort.design_effect)

    def _compute_miss_rate(self, assigned: NDArray) -> float:
        return compute_proportion(~is_in_caseload(assigned[self.test.labels == 0]))

    def _compute_proportions(self, assigned: NDArray) -> dict:
        return {
            **{f"assigned:{label}": np.mean(assigned == index) for index, label in enumerate(self.cohort.classes)},
            "review_proportion": np.mean(assigned == REVIEW),
            "caseload": is_in_caseload(assigned).mean(),
            self.miss_rate_key: self._compute_miss_rate(assigned),
        }


def plot_caseloads(by_alpha: pd.DataFrame, miss_rate_key: str, capacity: float) -> Figure:
    denominators = {"caseload": "all", "review_proportion": "all", miss_rate_key: "those"}
    lines = by_alpha.melt(["rule", "alpha"], list(denominators), "measure", "proportion")
    figure = plots.plot_lines(lines, "alpha", "proportion", hue="rule", panel="measure", xlabel=ALPHA_AXIS)
    caseload_axes = figure.axes[0]
    plots.draw_reference_line(caseload_axes, capacity, "Capacity")
    caseload_axes.annotate("Capacity", (0.05, capacity), (0, 3), textcoords="offset points", fontsize=8.5)
    for axes, (key, denominator) in zip(figure.axes, denominators.items(), strict=True):
        axes.set(title=get_label(key), ylabel=f"Share of {denominator} cases")
    return figure


def plot_group_caseloads(by_group: pd.DataFrame, capacity: float) -> Figure:
    """The first grouping's first MAX_PLOTTED_GROUPS groups that have at least MIN_GROUP_SIZE cases."""
    _, rows = next(iter(by_group.groupby("grouping", sort=False)))
    rows = rows[rows["sample_count"] >= min(MIN_GROUP_SIZE, rows["sample_count"].max())]
    rows = rows[rows["group"].isin(rows["group"].unique()[:MAX_PLOTTED_GROUPS])]
    return plots.plot_lines(
        rows, "alpha", "caseload", hue="group", panel="rule", reference=(capacity, "Capacity"), xlabel=ALPHA_AXIS
    )


def format_prevalence_note(cohort: Cohort, capacity: float) -> str:
    """A sentence if the most serious class alone exceeds `capacity`, and otherwise an empty string."""
    label = cohort.classes[0]
    prevalence = (cohort.cases[cohort.study.outcome] == label).mean()
    if prevalence <= capacity:
        return ""
    return f"Even perfect forecasts would not fit that capacity, since {prevalence:.0%} of cases are {label}."
