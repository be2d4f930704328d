"""The paper's Tables 2 to 7, in its layout, with the counts and intervals that it omits."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.normalization import normalize_label
from risksets.data.published import PAPER
from risksets.estimators.conformal.sets import encode_sets, map_set_names
from risksets.evaluation.intervals import estimate_proportion
from risksets.evaluation.set_counts import SetMetrics, measure_sets
from risksets.reporting.columns import quote_heading
from risksets.reporting.formatting import format_as_published
from risksets.reporting.report import Report

#: For each group, a mask over the cases.
type GroupMasks = dict[str, NDArray[np.bool_]]


class Subpopulation(NamedTuple):
    """The groups in one of Tables 3, 4, 6 and 7. `name` is the suffix of that table's file name."""

    name: str
    group_masks: GroupMasks


def select_subpopulations(cohort: Cohort, row_indices: NDArray) -> list[Subpopulation]:
    """For the first audit column: its reference group, then its other groups. Empty if there is no such column."""
    audit_columns = [name for name in cohort.groupings if name in cohort.study.audit]
    if not audit_columns:
        return []
    groups = cohort.groupings[audit_columns[0]][row_indices]
    reference, *others = groups.categories
    matches_paper = (normalize_label(reference), normalize_label(others[0])) == ("white", "nonwhite")
    return [
        Subpopulation("white" if matches_paper else "reference", {reference: groups == reference}),
        Subpopulation("nonwhite" if matches_paper else "others", {group: groups == group for group in others}),
    ]


def tabulate_set_sizes(metrics: SetMetrics, design_effect: float = 1) -> pd.DataFrame:
    """The number and proportion of sets of each size, from 0."""
    proportions = estimate_proportion(metrics.size_counts, metrics.sample_count, "proportion", design_effect)
    return pd.DataFrame({"sample_count": metrics.size_counts} | proportions).rename_axis("set_size")


def format_possible_sizes(thresholds: NDArray) -> str:
    """A case's scores sum to 1, so one calibration cannot give both empty and full sets."""
    total = np.sum(thresholds)
    if not np.isfinite(total):
        return "One class is in every set, so no set can be empty."
    impossible = "hold every class" if total > 1 + 1e-9 else "be empty"
    return f"The thresholds sum to {total:.2f} and a case's scores to 1, so no set can {impossible}."


def build_typical_case(cohort: Cohort) -> pd.DataFrame:
    """A synthetic case with the median of each numeric predictor and the mode of each category."""
    training = cohort.X("training")
    values = {
        name: column.quantile(0.5, "lower") if pd.api.types.is_numeric_dtype(column) else column.mode().min()
        for name, column in training.items()
    }
    return pd.DataFrame([values]).astype(training.dtypes)


class PredictionSetTables:
    """Tables with a column for each set, and a block of rows for each group."""

    def __init__(self, sets: NDArray[np.bool_], cohort: Cohort) -> None:
        self.sets = sets
        self.cohort = cohort
        initials = [label[0].upper() for label in cohort.classes]
        labels = initials if len(set(initials)) == len(initials) else cohort.classes
        issued_codes = encode_sets(sets)
        # With more than three classes there are too many possible sets, so only the issued ones get a column.
        self.headings = {
            code: quote_heading(name.replace("|", ", "))
            for code, name in map_set_names(labels).items()
            if len(labels) <= 3 or code in issued_codes
        }

    def tabulate_frequency(self, groups: GroupMasks | None = None, name: str = "All") -> pd.DataFrame:
        """How often each set is issued: in each of `groups`, or else overall, under `name`."""
        blocks = {}
        for group, group_mask in (groups or self._select_all_rows(name)).items():
            issued_counts = self._select_counts(self._count_sets(group_mask).issued_counts)
            rows = estimate_proportion(issued_counts, group_mask.sum(), "proportion", self.cohort.design_effect)
            rows["lower"][-1] = rows["upper"][-1] = np.nan  # The total is 1 by definition.
            blocks[group] = rows | {"sample_count": issued_counts} | self._get_published_row(group, "share")
        return self._assemble_table(blocks)

    def tabulate_accuracy(
        self, labels: NDArray, groups: GroupMasks | None = None, suppressed: Collection[int] = ()
    ) -> pd.DataFrame:
        """How often each set contains the true class; NaN for a set that is not issued, or is `suppressed`."""
        blocks = {}
        is_suppressed = [code in suppressed for code in [*self.headings, None]]
        for group, group_mask in (groups or self._select_all_rows("All")).items():
            metrics = self._count_sets(group_mask, labels)
            correct_counts = self._select_counts(metrics.correct_counts)
            issued_counts = self._select_counts(metrics.issued_counts)
            rows = estimate_proportion(
                np.where(is_suppressed, np.nan, correct_counts), issued_counts, "accuracy", self.cohort.design_effect
            )
            rows["correct_count"] = np.where(is_suppressed, np.array(None), correct_counts)
            blocks[group] = rows | {"sample_count": issued_counts} | self._get_published_row(group, "accuracy")
        return self._assemble_table(blocks)

    def publish_table(self, report: Report, stem: str, table: pd.DataFrame, caption: str) -> None:
        """Save one of these tables in the paper's layout, and show it transposed, with the sets' full names."""
        report.save_table(stem, table)
        full_names = map_set_names(self.cohort.classes)
        names = {heading: full_names[code].replace("|", " or ") for code, heading in self.headings.items()}
        names["overall"] = "Overall"
        by_group = table.groupby("group", sort=False) if "group" in table else [("", table.assign(group=""))]
        blocks = {group: rows.drop(columns="group").set_index("row").T.rename(names) for group, rows in by_group}
        view = pd.concat(blocks, names=["group", "set"]).infer_objects()
        count_keys = [key for key in ("sample_count", "correct_count") if key in view]
        view = view.astype(dict.fromkeys(count_keys, "Int64"))[[*count_keys, *view.columns.drop(count_keys)]]
        if "published" in view and "proportion" in view:
            view["published"] = view["published"].mask(view.index.isin(["Overall"], "set"), "")  # It is the paper's N.
        report.show_table(view if len(blocks) > 1 else view.droplevel("group"), caption, stem=stem)

    def _select_all_rows(self, name: str) -> GroupMasks:
        return {name: np.ones(len(self.sets), bool)}

    def _count_sets(self, group_mask: NDArray[np.bool_], labels: NDArray | None = None) -> SetMetrics:
        """Without `labels`, only the counts of issued sets are meaningful."""
        group_labels = np.zeros(group_mask.sum(), np.intp) if labels is None else labels[group_mask]
        return measure_sets(self.sets[group_mask], group_labels)

    def _select_counts(self, by_set: NDArray) -> NDArray:
        """The counts of the sets in `headings`, then their total."""
        return np.append(by_set[list(self.headings)], by_set.sum())

    def _get_published_row(self, group: str, kind: str) -> dict[str, list]:
        if self.cohort.classes != PAPER["classes"] or group not in PAPER["groups"]:
            return {}
        published = PAPER["groups"][group]
        by_name = dict(zip(PAPER["sets"], map(format_as_published, published[kind]), strict=True))
        cells = [by_name.get(name, "") for name in map_set_names(self.cohort.classes).values()]
        overall = format_as_published(published["overall"]) if kind == "accuracy" else f"N = {published['n']}"
        return {"published": [*cells, overall]}

    def _assemble_table(self, blocks: dict[str, dict]) -> pd.DataFrame:
        rows = [[row, *cells] for block in blocks.values() for row, cells in block.items()]
        table = pd.DataFrame(rows, columns=["row", *self.headings.values(), "overall"], dtype=object)
        if len(blocks) > 1:
            groups = [group for group, block in blocks.items() for _ in block]
            table.insert(0, "group", groups)
        return table
