"""The paper's published tables as frames, and the values that follow from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from risksets.data.published import PAPER
from risksets.reporting.formatting import format_as_published

CLASSES, ALPHA, CAPACITY = PAPER["classes"], PAPER["alpha"], PAPER["capacity"]
#: The stems of the tables that hold these values.
TABLE1, SETS, VALUES, APPENDIX_RULE = "published_table1", "published_sets", "published_values", "appendix_rule"
#: The group that each of Tables 2 to 7 describes.
TABLE_GROUPS = dict(enumerate(["All", "White", "Nonwhite"] * 2, start=2))


def get_matching_classes(class_count: int) -> list[str]:
    """The paper's classes for which a cohort's stand. Two classes stand as High and Low."""
    return CLASSES if class_count == len(CLASSES) else [CLASSES[0], CLASSES[-1]]


def get_rounding_tolerance(value: float) -> float:
    """How far rounding can have moved a published proportion."""
    return 0.5 * 10.0 ** (2 - len(format_as_published(value)))


class PublishedResults:
    """The paper's numbers, from a mapping like `PAPER`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self.data, self.text, self.table1, self.appendix = (
            values[key] for key in ("data", "text", "table1", "appendix")
        )
        self.target = 1 - values["alpha"]
        #: Table 1: a row for each true class and a column for each predicted one.
        self.counts = pd.DataFrame(self.table1["counts"], CLASSES, CLASSES)
        self.top_class_precision = np.diag(self.counts) / self.counts.sum()
        self.top_class_proportions = self.counts.sum() / self.counts.sum(axis=None)
        groups = pd.DataFrame(values["groups"])
        #: Tables 2 to 4, and 5 to 7: a row for each set and a column for each group.
        self.proportions = pd.DataFrame(groups.loc["share"].to_dict(), values["sets"])
        self.accuracy = pd.DataFrame(groups.loc["accuracy"].to_dict(), values["sets"])
        self.sample_counts = groups.loc["n"].astype(int)
        self.overall_coverage = groups.loc["overall"].astype(float)
        self.singleton_proportion = self.proportions.loc[CLASSES, "All"].sum()
        #: The proportion assigned High if each set is resolved to its most serious class.
        self.high_caseload = self.proportions["All"].filter(like="High").sum()
        self.top_class_recall = self.counts.loc["High", "High"] / self.counts.loc["High"].sum()
        true_positives = self.proportions.loc["High", "All"] * self.accuracy.loc["High", "All"]
        #: The proportion of the truly High who get High alone.
        self.singleton_recall = true_positives / values["class_shares"][0]
        self.high_gain = self.accuracy.loc["High", "All"] - self.top_class_precision["High"]

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Everything that the ledger reads from the paper, by the stem of its file."""
        margins = {key: self.table1[key] for key in ("class_error", "prediction_error", "supervision_share")}
        table1 = self.counts.add_prefix("predicted:").assign(**margins, class_proportion=self.values["class_shares"])
        sets = pd.DataFrame({"proportion": self.proportions.unstack(), "accuracy": self.accuracy.unstack()})
        totals = pd.DataFrame({"sample_count": self.sample_counts, "overall_coverage": self.overall_coverage})
        quantile = self.appendix["quantile_example"]
        in_text = {
            "The drug test's two probabilities": " and ".join(map(str, self.text["drug_test"])),
            "People in the data": f"over {self.data['more_than']:,}",
            "Rows in the raw data": f"{self.data['rows']:,}",
            "Rows in the three splits": " + ".join(f"{size:,}" for size in self.data["split"]),
            "Rows with no outcome": f"{self.data['unlabelled']:,}, or over {self.data['unlabelled_more_than']:,}",
            "Share of rows lost": f"a little over {self.data['share_lost_slightly_over']:.0%}",
            "Racial gap in {High} sets": f"{100 * self.text['high_share_gap']:.0f} points",
            "Racial gap in {Moderate} sets": f"{100 * self.text['moderate_share_gap']:.0f} points",
            "Sets of one class": f"about {self.text['singleton_share']:.0%}",
            "Relative gain of {High}": f"{self.text['high_accuracy_gain']:.0%}",
            f"Rank of the {quantile['level']} quantile of {quantile['scores']} scores": str(quantile["rank"]),
        }
        return {
            TABLE1: table1.rename_axis("class"),
            SETS: sets.rename_axis(["group", "set"]).join(totals, on="group"),
            VALUES: pd.Series(in_text).rename_axis("name").to_frame("value"),
        }


RESULTS = PublishedResults(PAPER)
LABELLED_COUNT = PAPER["data"]["rows"] - PAPER["data"]["unlabelled"]
PREDICTOR_COUNT = PAPER["data"]["predictors"]
CLASS_PROPORTIONS = pd.Series(PAPER["class_shares"], CLASSES)
#: The paper gives the size of its calibration split, but not its count of each class.
_, _CALIBRATION_ROWS, _ = PAPER["data"]["split"]
CALIBRATION_COUNTS = (CLASS_PROPORTIONS * _CALIBRATION_ROWS * LABELLED_COUNT / PAPER["data"]["rows"]).astype(int)
