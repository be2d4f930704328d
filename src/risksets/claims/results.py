"""Reads the tables that a run saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from risksets.data.catalogue import BUILT_IN_COHORTS
from risksets.data.published import PAPER
from risksets.errors import InputError
from risksets.paths import CHECKOUT
from risksets.reporting.columns import restore_keys

#: The cohort of a rule that reads the paper's own numbers. The overview's directory has a copy of them.
THE_PAPER = "paper"
COHORT_TITLES = {THE_PAPER: "The paper's own numbers", "compas": "The post's data"}
COHORT_TITLES |= {name: cohort.title for name, cohort in BUILT_IN_COHORTS.items()}


@dataclass(frozen=True)
class Results:
    """The tables in `directory`, and the paper's published numbers."""

    directory: Path
    paper: Mapping[str, Any] = field(default_factory=lambda: PAPER)

    @classmethod
    def from_directory(cls, directory: str) -> Self:
        """The results of a whole run in `directory`, or the committed ones if it is ""."""
        return cls(Path(directory) if directory or not CHECKOUT else CHECKOUT / "tables")

    def select_cohort(self, cohort: str) -> Self:
        return replace(self, directory=self.directory / get_directory_name(cohort))

    def read_table(self, stem: str, *index: str) -> pd.DataFrame:
        """The table `stem` with the registry's keys, indexed and sorted by the columns `index`."""
        if not (path := self.directory / f"{stem}.csv").is_file():
            raise InputError(
                f"Parameter tables must be the tables directory of a whole run; it lacks "
                f"{path.parent.name}/{path.name}. Under `risksets run`, list that table for this notebook in "
                "notebooks/jobs.toml."
            )
        table = restore_keys(pd.read_csv(path, keep_default_na=False, na_values=[""]))
        return table.set_index(list(index)).sort_index() if index else table


def get_directory_name(cohort: str) -> str:
    return "overview" if cohort == THE_PAPER else cohort
