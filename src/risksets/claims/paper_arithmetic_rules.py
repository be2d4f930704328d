"""The paper's claims that its own numbers decide. A failure here means "wrong on its own terms"."""

from collections.abc import Callable
from functools import wraps
from itertools import combinations

import numpy as np
import pandas as pd

from risksets.claims.implied_counts import BOTH_SLIPS, CONSISTENCY, READINGS, ImpliedCounts
from risksets.claims.ledger import Finding, Rule
from risksets.claims.paper_registry import CLAIMS
from risksets.claims.results import THE_PAPER, Results
from risksets.claims.verdicts import Verdict, combine_verdicts, decide_verdict, to_reproduction_verdict, to_verdict
from risksets.data.messages import format_list
from risksets.data.published import PAPER
from risksets.estimators.conformal.calibration import compute_rank
from risksets.estimators.conformal.sets import EMPTY
from risksets.evaluation.intervals import Z95
from risksets.replication import published
from risksets.replication.published import (
    APPENDIX_RULE,
    CLASSES,
    SETS,
    TABLE1,
    TABLE_GROUPS,
    VALUES,
    PublishedResults,
    get_rounding_tolerance,
)
from risksets.reporting.formatting import format_as_published

PAIRS = [name for name in PAPER["sets"] if "|" in name]
#: The two-sided 5% point of the normal distribution, Bonferroni-adjusted for six comparisons.
Z95_OF_SIX = 2.638


def register_rule(claim_id: str, exhibit: str) -> Callable[[Callable[[PublishedResults], Finding]], Rule]:
    def add_rule(decide: Callable[[PublishedResults], Finding]) -> Rule:
        @wraps(decide)
        def decide_on_paper(results: Results) -> Finding:
            return decide(PublishedResults(results.paper))

        return CLAIMS[claim_id].register_check([THE_PAPER], exhibit)(decide_on_paper)

    return add_rule


def _format_row(values: list[float] | pd.Series, digits: int = 0) -> str:
    return " / ".join(f"{value:.{digits}f}" if digits else format_as_published(value) for value in values)


def _check_rounded_values(published_values: list[float], replicated: pd.Series) -> Finding:
    return Finding(
        _format_row(published_values),
        _format_row(replicated, 3),
        to_reproduction_verdict(np.allclose(np.round(replicated, 2), published_values)),
    )


def _check_counts(paper: PublishedResults, alone: tuple[int, ...], together: tuple[int, ...]) -> tuple[str, Verdict]:
    """Whether whole numbers of people can give the tables `alone`, and the tables `together`."""
    counts = ImpliedCounts(paper)
    results = {numbers: counts.is_feasible(numbers) for numbers in (alone, together)}
    text = ". ".join(
        f"{'Some' if is_feasible else 'No'} counts round to Table{'s' if numbers[1:] else ''} {format_list(numbers)}"
        for numbers, is_feasible in results.items()
    )
    if not all(results.values()) and ImpliedCounts(paper, READINGS[BOTH_SLIPS]).is_feasible(together):
        text += " (a small slip in printing would explain that)"
    return text, combine_verdicts(*map(to_verdict, results.values()))


def _check_sum(paper: PublishedResults, number: int, together: tuple[int, ...]) -> Finding:
    proportions = paper.proportions[TABLE_GROUPS[number]]
    text, verdict = _check_counts(paper, (number,), together)
    return Finding(_format_row(proportions), f"They sum to {proportions.sum():.3f}. {text}", verdict)


def _check_overall(paper: PublishedResults, number: int, together: tuple[int, ...], note: str = "") -> Finding:
    text, verdict = _check_counts(paper, (number - 3, number), together)
    return Finding(str(paper.overall_coverage[TABLE_GROUPS[number]]), text + note, verdict)


def _compute_caseloads(paper: PublishedResults) -> tuple[pd.Series, pd.Series]:
    """The proportion in each class under the most-serious rule, and under the least-serious rule."""
    sets = paper.proportions["All"].drop(EMPTY)
    set_classes = sets.index.str.split("|")
    return sets.groupby(set_classes.str[0]).sum()[CLASSES], sets.groupby(set_classes.str[-1]).sum()[CLASSES]


@register_rule("B5", VALUES)
def check_drug_test(paper: PublishedResults) -> Finding:
    """Holds if they sum to 1."""
    total = sum(paper.text["drug_test"])
    return Finding(_format_row(paper.text["drug_test"]), f"They sum to {total:.2f}", to_verdict(np.isclose(total, 1)))


@register_rule("B7", VALUES)
def check_cohort_size(paper: PublishedResults) -> Finding:
    """Holds if the three splits, which include the unlabelled cases, together exceed the stated number."""
    total = sum(paper.data["split"])
    return Finding(
        f"over {paper.data['more_than']:,}", f"The splits hold {total:,}", to_verdict(total > paper.data["more_than"])
    )


@register_rule("B8", VALUES)
def check_unlabelled(paper: PublishedResults) -> Finding:
    """Holds if the exact count exceeds the round one."""
    exact, rounded = paper.data["unlabelled"], paper.data["unlabelled_more_than"]
    return Finding(f"over {rounded:,}", f"The exact count is {exact:,}", to_verdict(exact > rounded))


@register_rule("B9", VALUES)
def check_splits(paper: PublishedResults) -> Finding:
    """Reproduced if their sizes sum to the number of rows."""
    total = sum(paper.data["split"])
    return Finding(f"{paper.data['rows']:,}", f"{total:,}", to_reproduction_verdict(total == paper.data["rows"]))


@register_rule("B10", VALUES)
def check_unlabelled_proportion(paper: PublishedResults) -> Finding:
    """Holds if the unlabelled share is above the stated one, and nearer to it than to twice it."""
    observed, stated = paper.data["unlabelled"] / paper.data["rows"], paper.data["share_lost_slightly_over"]
    return Finding(f"a little over {stated:.0%}", f"{observed:.1%}", to_verdict(stated < observed < 1.5 * stated))


@register_rule("B17", TABLE1)
def check_class_proportions(paper: PublishedResults) -> Finding:
    """Reproduced if Table 1's row totals round to them."""
    return _check_rounded_values(paper.values["class_shares"], paper.counts.sum(axis=1) / paper.counts.sum(axis=None))


@register_rule("B23", TABLE1)
def check_table1_total(paper: PublishedResults) -> Finding:
    """Reproduced if its cells sum to N."""
    total = paper.counts.sum(axis=None)
    return Finding(f"{paper.table1['n']:,}", f"{total:,}", to_reproduction_verdict(total == paper.table1["n"]))


@register_rule("B24", TABLE1)
def check_class_errors(paper: PublishedResults) -> Finding:
    """Reproduced if the cells give the printed margin, to two decimals."""
    return _check_rounded_values(paper.table1["class_error"], 1 - np.diag(paper.counts) / paper.counts.sum(axis=1))


@register_rule("B25", TABLE1)
def check_prediction_errors(paper: PublishedResults) -> Finding:
    """Reproduced if the cells give the printed margin, to two decimals."""
    return _check_rounded_values(paper.table1["prediction_error"], 1 - paper.top_class_precision)


@register_rule("B26", TABLE1)
def check_supervision(paper: PublishedResults) -> Finding:
    """Reproduced if the cells give the printed margin, to two decimals."""
    return _check_rounded_values(paper.table1["supervision_share"], paper.counts.sum() / paper.counts.sum(axis=None))


@register_rule("B27", TABLE1)
def check_hardest_pair(paper: PublishedResults) -> Finding:
    """Holds if that pair has the largest mean rate at which each is taken for the other in Table 1."""
    rates = paper.counts.div(paper.counts.sum(axis=1), axis=0)
    confusion_rates = {f"{a} and {b}": (rates.loc[a, b] + rates.loc[b, a]) / 2 for a, b in combinations(CLASSES, 2)}
    replicated = "Confusion rates: " + "; ".join(f"{pair} {rate:.3f}" for pair, rate in confusion_rates.items())
    return Finding("", replicated, to_verdict(confusion_rates["High and Moderate"] == max(confusion_rates.values())))


@register_rule("B39", CONSISTENCY)
def check_table2(paper: PublishedResults) -> Finding:
    """Holds if whole numbers of people round to it, alone and with Tables 3 and 4. Mixed if only alone."""
    return _check_sum(paper, 2, (2, 3, 4))


@register_rule("B40", CONSISTENCY)
def check_table3(paper: PublishedResults) -> Finding:
    """Holds if whole numbers of people round to it, alone and with Table 6. Mixed if only alone."""
    return _check_sum(paper, 3, (3, 6))


@register_rule("B41", CONSISTENCY)
def check_table4(paper: PublishedResults) -> Finding:
    """Holds if whole numbers of people round to it, alone and with Table 7, and the groups' N sum to Table 2's. Mixed
    if they round to it only alone.
    """
    finding = _check_sum(paper, 4, (4, 7))
    has_consistent_total = paper.sample_counts[["White", "Nonwhite"]].sum() == paper.sample_counts["All"]
    return finding if has_consistent_total else finding._replace(verdict=Verdict.FAILS)


@register_rule("B42", SETS)
def check_capacity(paper: PublishedResults) -> Finding:
    """Holds if it fits under both of section 7's rules for resolving a set, and is mixed if it fits under one."""
    most, least = (caseloads["High"] for caseloads in _compute_caseloads(paper))
    capacity = paper.values["capacity"]
    replicated = f"The load is {least:.0%} under the least-serious rule, and {most:.0%} under the most-serious"
    return Finding(
        f"{least:.0%} against {capacity:.0%}",
        replicated,
        combine_verdicts(to_verdict(least <= capacity), to_verdict(most <= capacity)),
    )


@register_rule("B43", SETS)
def check_high_gap(paper: PublishedResults) -> Finding:
    """Reproduced if Tables 3 and 4 give the stated gap."""
    return _check_rounded_values(
        [paper.text["high_share_gap"]],
        pd.Series(paper.proportions.loc["High", "Nonwhite"] - paper.proportions.loc["High", "White"]),
    )


@register_rule("B45", SETS)
def check_moderate_gap(paper: PublishedResults) -> Finding:
    """Reproduced if Tables 3 and 4 give the stated gap, and a smaller ratio than for {High}."""
    groups = paper.proportions[["White", "Nonwhite"]]
    gap, ratios = np.ptp(groups.loc["Moderate"]), groups.max(axis=1) / groups.min(axis=1)
    replicated = f"Gap {gap:.2f}; ratio {ratios['Moderate']:.2f} against {ratios['High']:.2f}"
    agrees = np.isclose(gap, paper.text["moderate_share_gap"]) and ratios["Moderate"] < ratios["High"]
    return Finding(str(paper.text["moderate_share_gap"]), replicated, to_reproduction_verdict(agrees))


@register_rule("B46", SETS)
def check_low_is_mode(paper: PublishedResults) -> Finding:
    """Holds if it leads in Tables 2 to 4, and its share differs between them by under 0.02."""
    spread, lead_count = np.ptp(paper.proportions.loc["Low"]), (paper.proportions.idxmax() == "Low").sum()
    replicated = f"It leads in {lead_count} of 3 tables; its share varies by {spread:.2f}"
    return Finding(_format_row(paper.proportions.loc["Low"]), replicated, to_verdict(lead_count == 3 and spread < 0.02))


@register_rule("B47", SETS)
def check_pairs(paper: PublishedResults) -> Finding:
    """Holds if they are at most a quarter of each of Tables 2 to 4, and that pair leads in each."""
    proportions = paper.proportions.loc[PAIRS]
    agrees = (proportions.sum() <= 0.25).all() and (proportions.idxmax() == "Moderate|Low").all()
    return Finding(
        _format_row(proportions["All"]),
        f"Pairs are {_format_row(proportions.sum(), 2)} of the three tables",
        to_verdict(agrees),
    )


@register_rule("B49", CONSISTENCY)
def check_empty_sets(paper: PublishedResults) -> Finding:
    """Holds if they are under 1% of each of Tables 2 to 4, and those tables can all be true. If they cannot, the cases
    that they omit may be empty sets, so it is inconclusive.
    """
    is_rare = (paper.proportions.loc[EMPTY] < 0.01).all()
    text, verdict = _check_counts(paper, (2, 3, 4), (2, 3, 4))
    return Finding(
        _format_row(paper.proportions.loc[EMPTY]),
        f"{text}, and Table 2 leaves {1 - paper.proportions['All'].sum():z.1%} of cases unaccounted for",
        decide_verdict(holds=is_rare and verdict == Verdict.HOLDS, fails=not is_rare),
    )


@register_rule("B50", SETS)
def check_singletons(paper: PublishedResults) -> Finding:
    """Holds if Table 2's sets of one class are within 5 points of the stated share."""
    proportion, stated = paper.singleton_proportion, paper.text["singleton_share"]
    return Finding(f"about {stated:.0%}", f"{proportion:.0%}", to_verdict(abs(proportion - stated) <= 0.05))


@register_rule("B52", SETS)
def check_overall_accuracy(paper: PublishedResults) -> Finding:
    """Holds if Table 5's overall figure reaches the target. The paper does not claim it of each forecast."""
    overall, by_set = paper.overall_coverage["All"], paper.accuracy["All"].drop(EMPTY)
    replicated = (
        f"Over all forecasts, {overall:.0%} are right. As the paper itself reports, that is not so for each set: "
        f"{{{by_set.idxmin()}}} is right {by_set.min():.0%} of the time"
    )
    return Finding(f"{paper.target:.0%}", replicated, to_verdict(overall >= paper.target))


@register_rule("B53", CONSISTENCY)
def check_table5(paper: PublishedResults) -> Finding:
    """Holds if whole numbers of people round to it with Table 2, and with all the tables of sets. Mixed if only with
    Table 2.
    """
    return _check_overall(paper, 5, tuple(TABLE_GROUPS))


@register_rule("B54", CONSISTENCY)
def check_table6(paper: PublishedResults) -> Finding:
    """Holds if whole numbers of people round to it with Table 3."""
    empty = paper.accuracy.loc[EMPTY, "White"]
    return _check_overall(paper, 6, (3, 6), f". The empty set's {empty} is a harmless slip for 0" if empty else "")


@register_rule("B55", CONSISTENCY)
def check_table7(paper: PublishedResults) -> Finding:
    """Holds if whole numbers of people round to it with Table 4."""
    return _check_overall(paper, 7, (4, 7))


@register_rule("B56", SETS)
def check_overall_coverage(paper: PublishedResults) -> Finding:
    """Holds if the overall figures of Tables 5 to 7 all reach it."""
    cells = paper.accuracy.drop(EMPTY)
    replicated = (
        f"Overall {_format_row(paper.overall_coverage)}; {(cells < paper.target).sum(axis=None)} of the "
        f"{cells.size} cells by set fall short"
    )
    return Finding(f"at least {paper.target}", replicated, to_verdict((paper.overall_coverage >= paper.target).all()))


@register_rule("B57", SETS)
def check_singletons_less_accurate(paper: PublishedResults) -> Finding:
    """Holds if, in Tables 5 to 7, a set of two is more accurate than each of its classes alone in most comparisons."""
    agrees = pd.concat(paper.accuracy.loc[pair] > paper.accuracy.loc[one] for pair in PAIRS for one in pair.split("|"))
    return Finding("", f"{agrees.sum()} of {len(agrees)} comparisons agree", to_verdict(agrees.mean() > 0.5))


@register_rule("B58", SETS)
def check_high_gain(paper: PublishedResults) -> Finding:
    """Reproduced if the ratio of the two accuracies, in Tables 5 and 1, rounds to the stated gain."""
    singleton_precision, top = paper.accuracy.loc["High", "All"], paper.top_class_precision["High"]
    gain, stated = singleton_precision / top - 1, paper.text["high_accuracy_gain"]
    replicated = f"{singleton_precision:.0%} against {top:.0%}, which is {gain:.0%} more"
    return Finding(f"{stated:.0%} more often", replicated, to_reproduction_verdict(round(gain, 2) == stated))


@register_rule("B60", SETS)
def check_high_rarer(paper: PublishedResults) -> Finding:
    """Holds if its share in Table 2 is below Table 1's share predicted High."""
    singleton = paper.proportions.loc["High", "All"]
    top_class = paper.counts["High"].sum() / paper.table1["n"]
    return Finding("", f"{singleton:.2f} against {top_class:.2f}", to_verdict(singleton < top_class))


@register_rule("B61", SETS)
def check_near_target(paper: PublishedResults) -> Finding:
    """Near means under half as far from the target as {High} is, in Table 5. One reading counts only shortfalls, as the
    paper's next sentence suggests, and the other counts both directions. It is mixed if only one holds.
    """
    others = paper.accuracy["All"].drop(["High", EMPTY])
    bound = max(paper.target - paper.accuracy.loc["High", "All"], 0) / 2
    shortfalls = paper.target - others
    verdict = combine_verdicts(to_verdict(shortfalls.max() < bound), to_verdict(shortfalls.abs().max() < bound))
    return Finding(f"near {paper.target}", f"From {others.min()} to {others.max()}", verdict)


@register_rule("B62", SETS)
def check_low_sets(paper: PublishedResults) -> Finding:
    """Holds if in Table 5 each set with Low beats each without, and {Low} is within 0.03 of Table 1's figure."""
    accuracy = paper.accuracy["All"].drop(EMPTY)
    has_low = accuracy.index.str.contains("Low")
    agrees = (
        accuracy[has_low].min() > accuracy[~has_low].max()
        and abs(accuracy["Low"] - paper.top_class_precision["Low"]) <= 0.03
    )
    return Finding(
        str(accuracy["Low"]),
        f"The forest's Low is right {paper.top_class_precision['Low']:.3f} of the time",
        to_verdict(agrees),
    )


@register_rule("B63", SETS)
def check_singletons_beat_top_class(paper: PublishedResults) -> Finding:
    """Holds if Table 5's three singletons each beat their column of Table 1."""
    singleton_precision = paper.accuracy.loc[CLASSES, "All"]
    return Finding(
        _format_row(singleton_precision),
        f"Table 1 gives {_format_row(paper.top_class_precision, 3)}",
        to_verdict((singleton_precision > paper.top_class_precision).all()),
    )


@register_rule("B66", SETS)
def check_equal_accuracy(paper: PublishedResults) -> Finding:
    """Tables 6 and 7 give two measures: each set's accuracy, and overall coverage. Each holds if its gaps are within
    chance and rounding, allowing for the six sets. It is mixed if only one does.
    """
    groups = ["White", "Nonwhite"]

    def is_within_error(rates: pd.Series, counts: pd.Series, z: float) -> bool:
        return np.ptp(rates) <= z * np.sqrt((rates * (1 - rates) / counts).sum()) + sum(
            map(get_rounding_tolerance, rates)
        )

    issued_counts = paper.proportions[groups] * paper.sample_counts[groups]
    overall = paper.overall_coverage[groups]
    by_set = paper.accuracy[groups].drop(EMPTY)
    differing = [
        name for name, pair in by_set.iterrows() if not is_within_error(pair, issued_counts.loc[name], Z95_OF_SIX)
    ]
    is_equal = is_within_error(overall, paper.sample_counts[groups], Z95)
    replicated = (
        f"Accuracy differs beyond chance for {format_list(differing) or 'no set'}. Overall coverage is "
        f"{_format_row(overall)}, a gap {'within' if is_equal else 'beyond'} chance"
    )
    return Finding("very similar", replicated, combine_verdicts(to_verdict(not differing), to_verdict(is_equal)))


@register_rule("B67", SETS)
def check_false_highs(paper: PublishedResults) -> Finding:
    """Holds if over half of the gap would remain were Nonwhite people's {High} sets as accurate as White people's."""
    proportion, accuracy = paper.proportions.loc["High"], paper.accuracy.loc["High"]
    gap = proportion["Nonwhite"] - proportion["White"]
    remaining = proportion["Nonwhite"] * accuracy["Nonwhite"] / accuracy["White"] - proportion["White"]
    replicated = f"At equal accuracy, {100 * remaining:.1f} of the gap's {100 * gap:.0f} points would remain"
    return Finding(_format_row(accuracy.drop("All")), replicated, to_verdict(remaining > gap / 2))


@register_rule("B71", SETS)
def check_resolving(paper: PublishedResults) -> Finding:
    """Holds if fewer people are put above Low by the least-serious rule than by Table 1's top class, and more by the
    most-serious rule.
    """
    most, least, top = (
        caseloads.drop("Low").sum() for caseloads in (*_compute_caseloads(paper), paper.top_class_proportions)
    )
    replicated = f"The two rules put {least:.0%} and {most:.0%} above Low, and the top class {top:.0%}"
    return Finding("", f"{replicated}. Empty sets need a rule of their own", to_verdict(least < top < most))


@register_rule("B73", SETS)
def check_no_downside(paper: PublishedResults) -> Finding:
    """Holds if one of section 7's rules finds as many of the truly High as the top class does, at no greater load.
    Fails if both find fewer at no smaller load. Anything else is a trade-off. The most-serious rule finds the share
    that the guarantee promises.
    """
    most, least = (caseloads["High"] for caseloads in _compute_caseloads(paper))
    recall, caseload = np.array([paper.target, paper.singleton_recall]), np.array([most, least])
    top_class_recall = paper.top_class_recall
    top_class_caseload = paper.top_class_proportions["High"]
    replicated = (
        f"The top class finds {top_class_recall:.0%} of the truly High at a load of {top_class_caseload:.0%}. Sets "
        "find "
        + " or ".join(
            f"{rule_recall:.0%} at {rule_caseload:.0%}"
            for rule_recall, rule_caseload in zip(recall, caseload, strict=True)
        )
    )
    is_better, is_worse = (
        (recall >= top_class_recall) & (caseload <= top_class_caseload),
        (recall < top_class_recall) & (caseload >= top_class_caseload),
    )
    return Finding("", replicated, decide_verdict(holds=is_better.any(), fails=is_worse.all()))


@CLAIMS["B75"].register_check([THE_PAPER], APPENDIX_RULE)
def check_appendix_rule(results: Results) -> Finding:
    """Holds if the rule's exact coverage reaches the target at every size of calibration sample in the table."""
    table = results.read_table(APPENDIX_RULE, "calibration_count")
    coverage = table["appendix_rule_coverage"]
    max_loss = table.loc[published.CALIBRATION_COUNTS.min(), "max_coverage_loss"]
    undercovered_count = (coverage < table["target"]).sum()
    replicated = (
        f"It falls short at {undercovered_count} of {len(table)} sizes, to {coverage.min():.1%} with "
        f"{coverage.idxmin()} cases. At the paper's own size it costs at most {100 * max_loss:.2f} points, so no "
        "result there is affected"
    )
    return Finding("at least the target", replicated, to_verdict(undercovered_count == 0))


@register_rule("B78", VALUES)
def check_quantile_example(paper: PublishedResults) -> Finding:
    """Reproduced if the valid rule's rank is the stated one."""
    example = paper.appendix["quantile_example"]
    replicated = compute_rank(example["scores"], example["level"])
    return Finding(
        str(example["rank"]),
        f"{replicated}; the rank is uniform only without ties",
        to_reproduction_verdict(replicated == example["rank"]),
    )
