"""The validation tables as the report and `evaluate` show them."""

from typing import NamedTuple

import pandas as pd

from risksets.evaluation import validation_tables
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.baseline import compare_with_baseline
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.reporting.columns import get_label, quote_heading
from risksets.reporting.formatting import UNBROKEN_TO, format_estimate

NOT_SHOWN = "not shown"


class View(NamedTuple):
    table: pd.DataFrame
    caption: str


class Validation:
    """`ranked` are the cases for the tables that involve no threshold: in a report, the whole holdout."""

    def __init__(self, assessment: Assessment, ranked: ScoredSamples) -> None:
        self.cohort = assessment.cohort
        self.rule_name = assessment.rule.name
        #: By the stem of its file.
        self.tables = {
            "auc_by_group": validation_tables.tabulate_auc(ranked, self.cohort),
            "outcome_rates_by_group": validation_tables.tabulate_outcome_rates(assessment, ranked),
            "errors_by_group": validation_tables.tabulate_errors(assessment),
            "caseload_by_rule": validation_tables.tabulate_caseloads(assessment),
        }
        if self.cohort.study.baseline:
            self.tables["baseline_comparison"] = compare_with_baseline(assessment, ranked)

    def build_views(self, stem: str) -> list[View]:
        """The views of one table; none if the study lacks it."""
        views = self._build_table_views(stem, self.tables[stem]) if stem in self.tables else []
        note = f" A figure is {NOT_SHOWN} if it rests on too few people, or would reveal one that does."
        return [View(table, caption + note * _has_hidden_rows(table)) for table, caption in views]

    def _build_table_views(self, stem: str, table: pd.DataFrame) -> list[View]:
        label, rule = self.cohort.classes[0], self.rule_name
        match stem:
            case "auc_by_group":
                return [View(_pivot(table, "class", "auc", ".2f"), "The AUC of each class, with 95% intervals.")]
            case "outcome_rates_by_group":
                rows = table[table["class"] == label].set_index("basis")
                captions = {
                    validation_tables.BY_ASSIGNED: f"the class that the {rule} rule assigned",
                    validation_tables.BY_SCORE: f"their score for {label}",
                }
                return [
                    View(
                        _pivot(rows.loc[[basis]], "level", "rate"),
                        f"The share of cases that proved {label}, by {text}.",
                    )
                    for basis, text in captions.items()
                ]
            case "errors_by_group":
                view = _pivot(table.assign(measure=table["measure"].map(get_label)), "measure", "estimate")
                return [View(view, f"Assigning {label} by the {rule} rule, with 95% intervals.")]
            case "caseload_by_rule":
                return [
                    View(table, f"The load under each rule, and the share of {label} cases that it assigns {label}.")
                ]
        return self._build_baseline_views(table)

    def _build_baseline_views(self, table: pd.DataFrame) -> list[View]:
        label = self.cohort.classes[0]
        captions = {
            f"auc_of:{label}": f"The AUC for {label}, and this model's lead with its 95% interval.",
            "recall": f"The share of {label} cases that each finds, at the same caseload.",
            "false_positive_rate": f"The share of the other cases that each assigns {label}.",
            "exclusively_assigned": f"Who would move: the share assigned {label} by that tool alone.",
        }
        is_overall = table["grouping"] == validation_tables.OVERALL
        summary = table[is_overall].drop(columns=["grouping", "group"])
        views = [View(summary, "This model against the tool in use, with 95% intervals for the difference.")]
        for measure, caption in captions.items() if self.cohort.groupings else []:
            rows = table[~is_overall & (table["measure"] == measure)].drop(columns="sample_count")
            views.append(View(rows.dropna(axis=1, how="all") if measure == "exclusively_assigned" else rows, caption))
        return views


def _has_hidden_rows(table: pd.DataFrame) -> bool:
    return bool(table.isin([NOT_SHOWN]).any(axis=None) or table.filter(["model_value", "recall"]).isna().any(axis=None))


def _pivot(table: pd.DataFrame, column: str, key: str, spec: str = ".0%") -> pd.DataFrame:
    """A row for each group and a column for each value of `column`."""
    rows = table.set_index(["grouping", "group", column])
    cells = rows.apply(format_estimate, axis=1, key=key, spec=spec, brief=True).where(rows[key].notna(), NOT_SHOWN)
    return cells.str.replace(" to ", UNBROKEN_TO).unstack(sort=False).rename(columns=quote_heading)
