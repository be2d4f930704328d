"""Group summaries that disclose no subject's values, and comparisons of replicated with published values."""

import pandas as pd

#: A smaller group reports only its count, because its summary would nearly disclose the individual values.
MIN_GROUP_SIZE = 5
IN_POST, IN_NOTEBOOK = "The post", "Its author's notebook"
QUANTILES = {"percentile:5": 0.05, "percentile:25": 0.25, "median": 0.5, "percentile:75": 0.75, "percentile:95": 0.95}


def mask_small_groups(table: pd.DataFrame) -> pd.DataFrame:
    subject_counts = table["subject_count"]
    return table.where(subject_counts >= MIN_GROUP_SIZE, axis=0).assign(subject_count=subject_counts)


def tabulate_quantiles(rows: pd.DataFrame, column: str, *by: str) -> pd.DataFrame:
    """The count, mean and quantiles of `column` within each group of the columns `by`."""
    groups = rows.groupby(list(by), observed=True)[column]
    quantiles = {key: groups.quantile(level) for key, level in QUANTILES.items()}
    return mask_small_groups(pd.DataFrame({"subject_count": groups.size(), "mean": groups.mean(), **quantiles}))


def is_within_rounding(replicated: pd.Series, published: pd.Series, digits: int) -> pd.Series:
    """Whether each `replicated` value rounds to the `published` one at `digits` decimals; False if either is NaN."""
    return (replicated - published).abs() < 0.5 * 10**-digits


def compare_with_published(replicated: pd.Series, published: dict | pd.Series, digits: int) -> pd.DataFrame:
    """A row for each `published` value, with the `replicated` value and whether they agree to `digits` decimals."""
    published_values = pd.Series(published)
    replicated_values = replicated.reindex(published_values.index)
    agrees = is_within_rounding(replicated_values, published_values, digits)
    table = pd.DataFrame({"published": published_values, "replicated": replicated_values, "agrees": agrees})
    return table.rename_axis(replicated.index.names)


def count_agreements(in_post: dict[str, pd.Series], in_notebook: dict[str, pd.Series]) -> pd.DataFrame:
    """For each exhibit's flags: the number of values compared, the number that agree, and where it is published."""
    return pd.DataFrame(
        {"exhibit": exhibit, "value_count": len(flags), "agreement_count": flags.sum(), "location": location}
        for location, flags_by_exhibit in {IN_POST: in_post, IN_NOTEBOOK: in_notebook}.items()
        for exhibit, flags in flags_by_exhibit.items()
    ).set_index("exhibit")
