"""The paper's claims that we can try on other data. A failure here means "does not carry over", not "wrong"."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from risksets.claims.answers import decide_gain, decide_guarantee
from risksets.claims.ledger import Finding, Rule
from risksets.claims.paper_registry import CLAIMS
from risksets.claims.results import Results
from risksets.claims.verdicts import (
    Verdict,
    combine_verdicts,
    decide_above,
    decide_below,
    decide_sign,
    decide_verdict,
    require_all,
    to_verdict,
)
from risksets.data.catalogue import REAL_COHORTS
from risksets.data.messages import format_list
from risksets.data.published import PAPER
from risksets.evaluation.gap_tests import ANY_CLASS
from risksets.evaluation.significance import Sign
from risksets.experiments import classifiers, exchangeability, specifications
from risksets.experiments.headline_metrics import MANY_SPLITS, Estimates
from risksets.replication import confusion, published
from risksets.reporting.formatting import format_estimate, format_points, format_proportion

FIGURES = PAPER["figures"]
#: The cohorts that have what a claim needs.
BROWARDS = ["broward", "broward_history"]
THREE_CLASSES = [*BROWARDS, "iowa"]
DATED = ["iowa", *BROWARDS]
HEADLINE_MEASURES = f"{MANY_SPLITS}#headline_measures"


def register_rule(claim_id: str, exhibit: str, cohorts: Sequence[str] = REAL_COHORTS) -> Callable[[Rule], Rule]:
    return CLAIMS[claim_id].register_check(cohorts, exhibit)


def _load_estimates(results: Results) -> Estimates:
    return Estimates(results.read_table(MANY_SPLITS))


def _get_most_serious_class(results: Results) -> str:
    return _load_estimates(results).classes[0]


def _load_auc_change(results: Results, change: str) -> tuple[str, pd.Series]:
    """The forest's change in AUC, in words and as a row."""
    row = results.read_table("predictor_changes", "change", "classifier").loc[change, classifiers.FOREST]
    return f"Mean AUC moves by {format_estimate(row, 'auc_change', '+z.4f', brief=True)}", row


def _load_importance(results: Results) -> pd.Series:
    importance = results.read_table("figure1_importance", "predictor")[_get_most_serious_class(results)]
    return importance.sort_values(ascending=False, kind="stable")


def _interpolate_curve(results: Results, exhibit: str, predictor: str, points: Sequence[float]) -> pd.Series:
    scores = results.read_table(exhibit, predictor)["High"]
    return pd.Series(np.interp(points, scores.index, scores), points)


def _format_curve(curve: pd.Series) -> str:
    return format_list(f"{score:.2f} at {value}" for value, score in curve.items())


def _check_saturating_curve(curve: pd.Series, knee: float) -> tuple[bool, bool]:
    """Whether a curve clearly rises and then saturates at `knee`, and whether it clearly does not."""
    rise = curve.max() - curve.to_numpy()[0]
    drawdown, after_knee = (curve.cummax() - curve).max(), np.ptp(curve[curve.index >= knee])
    max_deviation = max(drawdown, after_knee)
    return max_deviation < rise / 5, max_deviation >= rise / 2


@register_rule("B1", HEADLINE_MEASURES)
def check_close_scores(results: Results) -> Finding:
    """Holds if the interval for accuracy at margins of 0.1 or more, less that at closer votes, lies above zero.
    Accuracy is averaged over the true classes.
    """
    row = _load_estimates(results).get_row("low_margin_cost")
    return Finding(
        "", f"Clear votes are more accurate by {format_points(row, brief=True)}", decide_sign(row, Sign.ABOVE)
    )


@register_rule("B2", HEADLINE_MEASURES)
def check_sets_widen(results: Results) -> Finding:
    """Holds if the interval for the share of wide sets at margins under 0.1, less that elsewhere, lies above zero."""
    row = _load_estimates(results).get_row("low_margin_widening")
    return Finding(
        "", f"Close votes get wide sets more often by {format_points(row, brief=True)}", decide_sign(row, Sign.ABOVE)
    )


@register_rule("B12", "predictor_changes", BROWARDS)
def check_exclusions(results: Results) -> Finding:
    """Holds if the interval for the gain in mean AUC from adding both lies above zero."""
    replicated, row = _load_auc_change(results, classifiers.ADD_WITHHELD)
    return Finding("", replicated, decide_sign(row, Sign.ABOVE))


@register_rule("B13", "predictor_changes", BROWARDS)
def check_caps(results: Results) -> Finding:
    """Holds if, with long tails capped at their 95th percentile, the interval rules out a loss of 0.01 in mean AUC."""
    replicated, row = _load_auc_change(results, classifiers.CAP_TAILS)
    return Finding("", replicated, decide_above(row, -0.01))


@register_rule("B18", "draws")
def check_equal_errors(results: Results) -> Finding:
    """Holds if equal draws bring the errors as close as the paper's are, and fails if even our tuned draw leaves them
    over twice as far apart. We tune for this very result, so success after tuning is inconclusive.
    """
    errors = results.read_table("draws", "sampling")["class_error"]
    equal, tuned = np.ptp(errors[confusion.BALANCED]), np.ptp(errors[confusion.TUNED])
    published_range = np.ptp(PAPER["table1"]["class_error"])
    replicated = f"The errors span {tuned:.3f} after tuning, and {equal:.3f} with equal draws"
    return Finding(
        f"span {published_range:.2f}",
        replicated,
        decide_verdict(holds=equal <= published_range, fails=tuned > 2 * published_range),
    )


@register_rule("B22", "shifts")
def check_holdout_shows_exchangeability(results: Results) -> Finding:
    """We impose a shift that costs some class over 5 points of coverage. Holds if over half of the loss still shows
    once old and new cases are mixed and split at random. A smaller shift is no test.
    """
    table = results.read_table("shifts", "shift")
    loss = (table["target"] - table["mean_coverage"]).groupby("shift").max().clip(lower=0)
    true_loss, apparent_loss = loss[exchangeability.CONDITIONAL_SHIFT], loss[exchangeability.RESPLIT_SHIFT]
    replicated = (
        f"A shift costs {100 * true_loss:.1f} points of coverage, of which a random split shows "
        f"{100 * apparent_loss:.1f}"
    )
    return Finding(
        "", replicated, to_verdict(apparent_loss > true_loss / 2) if true_loss > 0.05 else Verdict.INCONCLUSIVE
    )


@register_rule("B28", HEADLINE_MEASURES)
def check_small_gaps(results: Results) -> Finding:
    """Holds if the interval for the share of cases with a margin under 0.1 lies above one in ten, our reading of
    "many".
    """
    row = _load_estimates(results).get_row("low_margin_proportion")
    return Finding("", f"{format_proportion(row)} of votes are that close", decide_above(row, 0.1))


@register_rule("B30", "figure1_importance")
def check_age_first(results: Results) -> Finding:
    """Holds if age ranks first for the most serious class. Within a twentieth of the best other predictor, either way,
    it is too close to call.
    """
    ranked = _load_importance(results)
    age, best_other = ranked["age"], ranked.drop("age").max()
    replicated = f"Age ranks {ranked.index.get_loc('age') + 1} of {len(ranked)}"
    return Finding("first", replicated, decide_verdict(holds=age > 1.05 * best_other, fails=age < 0.95 * best_other))


@register_rule("B31", "figure1_importance", ["broward_history"])
def check_next_four(results: Results) -> Finding:
    """Holds if all four, with any incarceration for jail terms, are in the top five. Fails if at most two are."""
    expected = ["violent_priors", "incarcerated", "first_arrest_age", "recency"]
    top_count = _load_importance(results).head(5).index.isin(expected).sum()
    return Finding(
        "all four",
        f"{top_count} of the 4 are in the top five",
        decide_verdict(holds=top_count == 4, fails=top_count <= 2),
    )


@register_rule("B32", "figure1_importance", BROWARDS)
def check_minor_predictors(results: Results) -> Finding:
    """Each holds if it has under a quarter of the leading predictor's importance, and fails if it has over half."""
    importance = _load_importance(results)
    relative = importance[["sex", "violent_charge"]] / importance.max()
    replicated = "Sex has {:z.0%} of the leader's importance, and a violent charge {:z.0%}".format(*relative)
    return Finding(
        "", replicated, require_all(*(decide_verdict(holds=ratio < 0.25, fails=ratio > 0.5) for ratio in relative))
    )


@register_rule("B33", "figure1_importance", THREE_CLASSES)
def check_importance_by_class(results: Results) -> Finding:
    """Holds if two classes rank the predictors with a correlation under 0.5, and fails if all exceed 0.8."""
    lowest = results.read_table("figure1_importance", "predictor")[published.CLASSES].corr("spearman").min(axis=None)
    return Finding(
        "", f"The lowest rank correlation is {lowest:.2f}", decide_verdict(holds=lowest < 0.5, fails=lowest > 0.8)
    )


@register_rule("B34", "figure2_age", BROWARDS)
def check_age_curve(results: Results) -> Finding:
    """Holds if neither a rise along the way nor any movement after 50 comes to a fifth of the whole fall. Fails if one
    comes to half.
    """
    shape = FIGURES["age_curve"]
    curve = _interpolate_curve(results, "figure2_age", "age", [18, 25, 30, 40, shape["flat_after"], 65])
    holds, fails = _check_saturating_curve(-curve, shape["flat_after"])
    return Finding(f"{shape['from']} to {shape['to']}", _format_curve(curve), decide_verdict(holds=holds, fails=fails))


@register_rule("B36", "figure3_recency", ["broward_history"])
def check_recency_curve(results: Results) -> Finding:
    """Holds if the score peaks in a band that starts within two years, and is lowest in one that starts later."""
    shape, scores = FIGURES["recency_curve"], results.read_table("figure3_recency", "recency")["High"]
    recent = ["Under 0.5", "0.5 to 1", "1 to 3"]
    replicated = (
        f"Highest at {scores.idxmax()} years ({scores.max():.2f}); lowest at {scores.idxmin()} ({scores.min():.2f})"
    )
    agrees = scores.idxmax() in recent and scores.idxmin() not in recent
    return Finding(f"{shape['from']} to {shape['to']:.2f}", replicated, to_verdict(agrees))


@register_rule("B37", "figure3_priors", ["broward"])
def check_priors_curve(results: Results) -> Finding:
    """Holds if it rises more to 10 priors than from 10 to 20, and neither a fall along the way nor any movement after
    20 comes to a fifth of the whole rise. Fails if it rises less at first, or if one comes to half.
    """
    knee = FIGURES["priors_curve"]["flat_after"]
    curve = _interpolate_curve(results, "figure3_priors", "priors", [0, 5, 10, 15, knee, 30])
    is_concave = curve[10] - curve[0] > curve[knee] - curve[10]
    holds, fails = _check_saturating_curve(curve, knee)
    return Finding(
        f"flat after {knee}",
        _format_curve(curve),
        decide_verdict(holds=holds and is_concave, fails=fails or not is_concave),
    )


@register_rule("B42", HEADLINE_MEASURES)
def check_caseload(results: Results) -> Finding:
    """On a cohort, each rule holds if the interval for its load lies below the capacity. That is the paper's, scaled by
    how common the most serious class is.
    """
    estimates = _load_estimates(results)
    prevalence = estimates.get_value("base_rate", estimates.classes[0])
    capacity = published.CAPACITY * prevalence / published.CLASS_PROPORTIONS["High"]
    most, least = map(estimates.get_row, ["most_serious_caseload", "least_serious_caseload"])
    verdict = combine_verdicts(*(decide_below(caseload, capacity) for caseload in (most, least)))
    loads = f"{format_proportion(least)} and {format_proportion(most)}"
    return Finding("", f"The two loads are {loads}, against a scaled capacity of {capacity:.0%}", verdict)


@register_rule("B44", "base_rates")
def check_base_rates(results: Results) -> Finding:
    """Holds if the interval for their share of the most serious class lies above that for White people."""
    rates = results.read_table("base_rates", "grouping", "class", "group").loc["race", _get_most_serious_class(results)]
    nonwhite, white = rates.loc["Nonwhite"], rates.loc["White"]
    verdict = decide_verdict(holds=nonwhite["lower"] > white["upper"], fails=nonwhite["upper"] < white["lower"])
    return Finding("", f"{nonwhite['proportion']:.1%} against {white['proportion']:.1%}", verdict)


@register_rule("B48", HEADLINE_MEASURES, THREE_CLASSES)
def check_no_full_sets(results: Results) -> Finding:
    """Having none is encouraging if a weaker forest would have had some. These forests have higher errors than the
    paper's, so it holds if the interval for their share lies above zero.
    """
    row = _load_estimates(results).get_row("full_set_proportion")
    return Finding("none", f"{format_proportion(row)} of sets hold all three", decide_sign(row, Sign.ABOVE))


@register_rule("B50", HEADLINE_MEASURES, THREE_CLASSES)
def check_decisive(results: Results) -> Finding:
    """On a cohort with three classes, it holds if the interval for their share lies above one half."""
    row = _load_estimates(results).get_row("singleton_proportion")
    return Finding("", format_proportion(row), decide_above(row, 0.5))


@register_rule("B58", f"{MANY_SPLITS}#singleton_precision")
def check_high_gain(results: Results) -> Finding:
    """On a cohort, it holds if the interval for the gain of its most serious class lies above zero."""
    estimates = _load_estimates(results)
    gain, singleton, top_class = (
        estimates.get_row(measure, estimates.classes[0])
        for measure in ("gain_over_top_class", "singleton_precision", "top_class_precision")
    )
    replicated = f"{singleton['estimate']:.0%} against {top_class['estimate']:.0%}, a gain of "
    return Finding("", replicated + format_points(gain, brief=True), decide_gain(gain))


@register_rule("B59", "draws")
def check_inflation(results: Results) -> Finding:
    """Holds if the mean out-of-bag score for the most serious class is above the interval for that class's share."""
    label = _get_most_serious_class(results)
    score = results.read_table("draws", "sampling", "class").loc[(confusion.TUNED, label), "mean_score"]
    rate = results.read_table("classes", "class").loc[label]
    verdict = decide_verdict(holds=score > rate["upper"], fails=score < rate["lower"])
    return Finding("", f"The mean score is {score:.2f} and the share {rate['proportion']:.2f}", verdict)


@register_rule("B65", "coverage_over_splits")
def check_valid_coverage(results: Results) -> Finding:
    """Holds if, with the valid rank, no class's mean coverage over many splits is under the target by more than
    simulation error allows.
    """
    summary = results.read_table("coverage_over_splits", "class")
    replicated = f"From {summary['mean_coverage'].min():.1%} to {summary['mean_coverage'].max():.1%} by class"
    return Finding(f"at least {1 - published.ALPHA:.0%}", replicated, decide_guarantee(summary))


@register_rule("B66", f"{MANY_SPLITS}#accuracy_gaps")
def check_equal_accuracy(results: Results) -> Finding:
    """On a cohort, each of the paper's two measures holds if its intervals are within 6 points, the largest gap that
    the paper calls very similar. It fails if a gap clearly exceeds that, allowing for the number of sets.
    """
    bound = np.ptp(published.RESULTS.accuracy[["White", "Nonwhite"]].to_numpy(), axis=1).max()
    estimates = _load_estimates(results)
    by_set = estimates.select_rows("accuracy_gap", grouping="race").dropna(subset="lower").set_index("class")
    overall = estimates.get_row("coverage_gap", ANY_CLASS, "race")

    def compute_t_statistics(gaps: pd.DataFrame, null_gap: float = 0) -> pd.Series:
        standard_errors = (gaps["upper"] - gaps["lower"]) / 2 / stats.t.ppf(0.975, gaps["split_count"] - 1)
        return (gaps["estimate"].abs() - null_gap) / standard_errors

    def decide_similarity(gaps: pd.DataFrame) -> Verdict:
        exceeds_bound = compute_t_statistics(gaps, bound) > stats.t.isf(0.025 / len(gaps), gaps["split_count"] - 1)
        is_within_bound = (gaps[["lower", "upper"]].abs() < bound).all(axis=None)
        return decide_verdict(holds=is_within_bound, fails=exceeds_bound.any())

    clearest = compute_t_statistics(by_set).idxmax()
    set_verdict, overall_verdict = map(decide_similarity, (by_set, overall.to_frame().T.infer_objects()))
    replicated = (
        f"Nonwhite less White: the clearest gap in accuracy is {format_points(by_set.loc[clearest], brief=True)}, for "
        f"{{{clearest}}}. Overall coverage differs by {format_points(overall, brief=True)}. By set: {set_verdict}; "
        f"overall: {overall_verdict}"
    )
    return Finding("", replicated, combine_verdicts(set_verdict, overall_verdict))


@register_rule("B68", "specifications")
def check_other_classifiers(results: Results) -> Finding:
    """Holds if every classifier, the network included, covers each class to within simulation error, and the intervals
    for the gain of the most serious class lie above zero for logistic regression and boosting.
    """
    comparison = results.read_table("classifiers")
    lowest = comparison["min_class_coverage"].min()
    table = specifications.select_default_specification(results.read_table("specifications"), published.ALPHA)
    by_classifier = table[table["measure"] == "gain_over_top_class"].set_index("classifier")
    gains = [by_classifier.loc[name] for name in (classifiers.LOGISTIC, classifiers.BOOSTING)]
    replicated = (
        f"Coverage is at least {lowest:.1%}, and the gains are "
        f"{format_list(format_points(gain, brief=True) for gain in gains)}"
    )
    return Finding(
        "", replicated, require_all(decide_guarantee(comparison), *(decide_sign(gain, Sign.ABOVE) for gain in gains))
    )


@register_rule("B69", "gain_by_signal", ["simulated"])
def check_shrinking_gain(results: Results) -> Finding:
    """Holds if the gain falls with the signal over the whole series, by Kendall's test at 5%. Fails if it rises."""
    gain = results.read_table("gain_by_signal", "signal")["mean_gain"]
    trend = stats.kendalltau(gain.index, gain)
    is_significant = trend.pvalue < 0.05
    replicated = "From the weakest signal to the strongest, in points: " + " / ".join(
        f"{100 * value:+.1f}" for value in gain
    )
    return Finding(
        "",
        replicated,
        decide_verdict(holds=is_significant and trend.statistic < 0, fails=is_significant and trend.statistic > 0),
    )


@register_rule("B79", "out_of_time", DATED)
def check_exchangeability(results: Results) -> Finding:
    """Fails if, for some class, the shift test rejects at 5% that later cases score as calibration cases do. No test
    can show that they do.
    """
    p_values = results.read_table("out_of_time", "class")["shift_p_value"]
    lowest = f"{p_values.min():.3f}" if p_values.min() >= 0.001 else "under 0.001"
    replicated = f"The lowest adjusted p-value is {lowest}, for {p_values.idxmin()}"
    return Finding("", replicated, decide_verdict(holds=False, fails=p_values.min() < 0.05))


@register_rule("B81", "out_of_time", DATED)
def check_temporal_validity(results: Results) -> Finding:
    """One test, from the run's own seed. It fails if a class falls short by more than chance, overall or in one year.
    It holds if it waited for outcomes, which Broward's span is too short for, scored 95% of the later cases, which
    Iowa's new offence classes prevent, and rules out a loss of 10 points.
    """
    coverage = results.read_table("out_of_time", "class")["coverage"]
    by_seed = results.read_table("out_of_time_by_seed")
    first = by_seed.loc[by_seed["seed"].idxmin()]
    replicated = (
        f"The lowest coverage is {coverage.min():.1%}, for {coverage.idxmin()}. A class falls short from "
        f"{by_seed['is_undercovered'].sum()} of {len(by_seed)} seeds, which share their test people"
    )
    return Finding("", replicated, decide_verdict(holds=first["has_passed"], fails=first["is_undercovered"]))
