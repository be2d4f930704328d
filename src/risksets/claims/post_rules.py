"""The post's claims that its data decide, each with its rule. Their wording is in post.toml."""

from collections.abc import Callable

import pandas as pd

from risksets.claims.ledger import Finding, Rule, read_claims
from risksets.claims.results import Results
from risksets.claims.verdicts import (
    Verdict,
    combine_verdicts,
    decide_above,
    decide_below,
    decide_sign,
    decide_verdict,
    require_all,
    to_reproduction_verdict,
    to_verdict,
)
from risksets.compas import attributions, descriptions, gaps, outcomes, published, published_code, sensitivity
from risksets.compas.rows import AGE, AGE_GROUPS, BLACK, JUVENILE_FELONIES, PRIORS, SCORE, WHITE
from risksets.compas.summaries import compare_with_published
from risksets.compas.surrogates import format_level_name
from risksets.data.published import POST
from risksets.evaluation.significance import Sign
from risksets.paths import PACKAGE
from risksets.reporting.columns import get_label
from risksets.reporting.formatting import format_estimate

CLAIMS = read_claims(PACKAGE / "claims" / "post.toml")


def register_rule(claim_id: str, exhibit: str) -> Callable[[Rule], Rule]:
    return CLAIMS[claim_id].register_check(["compas"], exhibit)


def decide_reproduction(agreement: pd.DataFrame) -> Verdict:
    """Whether the post's published values reproduce. `agreement` is the result of `summaries.count_agreements`."""
    agreement_count = agreement["agreement_count"].sum()
    if agreement_count == agreement["value_count"].sum():
        return Verdict.REPRODUCED
    return Verdict.MIXED if agreement_count else Verdict.FAILS


def _has_agreement(replicated: pd.Series, published_values: dict[str, float], digits: int) -> bool:
    return bool(compare_with_published(replicated, published_values, digits)["agrees"].all())


def _check_ranking(results: Results, first: str, second: str, lead_name: str) -> Finding:
    published_values = POST["importance"]
    replicated = results.read_table("importance", "encoded_column")["replicated"]
    lead = results.read_table("importance_leads", "lead").loc[lead_name]
    verdict = to_reproduction_verdict(_has_agreement(replicated, published_values, 6))
    if verdict == Verdict.REPRODUCED and decide_sign(lead, Sign.ABOVE) != Verdict.HOLDS:
        verdict = Verdict.NOT_ROBUST
    return Finding(
        f"{published_values[first]:.6f} against {published_values[second]:.6f}",
        f"{replicated[first]:.6f} against {replicated[second]:.6f}; lead in permutation importance "
        f"{format_estimate(lead, brief=True)}",
        verdict,
    )


@register_rule("P2", "error_rates")
def check_error_rates(results: Results) -> Finding:
    """Reproduced if the four error rates on ProPublica's file equal the published ones to four decimals."""
    replicated = results.read_table("error_rates", "rows", "error_kind", "race")["rate"][outcomes.PROPUBLICA_FILE]
    published_values = POST["propublica"]

    def format_rates(rates: pd.Series | dict) -> str:
        return "; ".join(
            f"{error.lower()} {rates[error][BLACK]:.2%} against {rates[error][WHITE]:.2%}" for error in published_values
        )

    all_agree = all(_has_agreement(replicated[error], rates, 4) for error, rates in published_values.items())
    return Finding(format_rates(published_values), format_rates(replicated), to_reproduction_verdict(all_agree))


@register_rule("P5", "hand_written_forest")
def check_untuned_forest(results: Results) -> Finding:
    """The sentence is about forests in general. Holds if untuned library trees have a lower error than no model."""
    errors = results.read_table("hand_written_forest", "model")["mean_absolute_error"]
    custom_error = errors[published_code.CUSTOM_FOREST]
    library_error = errors[published_code.LIBRARY_ALL_COLUMNS]
    baseline_error = errors[published_code.MEAN_BASELINE]
    return Finding(
        f"mean absolute error {POST['hand_written_error']['mean_absolute']:.2f}",
        f"Library trees have an error of {library_error:.2f}, against {baseline_error:.2f} for no model. The "
        f"hand-written forest that the post prints has {custom_error:.2f}, but produced none of its results",
        to_verdict(library_error < baseline_error),
    )


@register_rule("P9", "printed_search")
def check_gradient_search(results: Results) -> Finding:
    """Holds if, on either forest, it brings most high scorers to their target as possible people."""
    runs = results.read_table("printed_search", "forest")
    replicated = "; ".join(
        f"{forest}: of {run['subject_count']}, {run['unmoved_count']} never move, {run['reached_count']} "
        f"reach the target and {run['reached_possible_count']} do so as possible people"
        for forest, run in runs.iterrows()
    )
    return Finding("", replicated, to_verdict((runs["reached_possible_count"] > runs["subject_count"] / 2).any()))


@register_rule("P10", "printed_locks")
def check_locked_inputs(results: Results) -> Finding:
    """Holds if no locked column moves for anyone while other columns do. If nothing moves, the lock is untested."""
    runs = results.read_table("printed_locks")
    locked_count = runs["locked_moved_count"].sum()
    unlocked_count = runs["unlocked_moved_count"].sum()
    replicated = (
        f"In {runs['subject_count'].sum()} searches a locked column moved in {locked_count} and another in "
        f"{unlocked_count}. A category must be locked by naming each of its columns"
    )
    return Finding(
        "", replicated, decide_verdict(holds=unlocked_count > 0 and locked_count == 0, fails=locked_count > 0)
    )


@register_rule("P13", "raw_differences")
def check_higher_scores(results: Results) -> Finding:
    """Holds if the intervals for both groups' mean score, less the Caucasian mean, lie above zero."""
    table = results.read_table("raw_differences", "quantity")
    score_gaps = [table.loc[descriptions.SCORE_GAP], table.loc[descriptions.NATIVE_SCORE_GAP]]
    replicated = " and ".join(format_estimate(gap, brief=True) for gap in score_gaps)
    verdict = require_all(*(decide_sign(gap, Sign.ABOVE) for gap in score_gaps))
    return Finding("", f"{replicated} points above Caucasian defendants; a gap alone does not show bias", verdict)


@register_rule("P14", "importance_leads")
def check_age_over_priors(results: Results) -> Finding:
    """Reproduced if the importance table agrees to six decimals. Not robust unless the interval for age's lead in
    permutation importance, on the clean surrogate, also lies above zero.
    """
    return _check_ranking(results, AGE, PRIORS, attributions.AGE_OVER_PRIORS)


@register_rule("P15", "importance_leads")
def check_race_over_juvenile_felonies(results: Results) -> Finding:
    """Reproduced if the importance table agrees to six decimals. Not robust unless the interval for race's lead in
    permutation importance, on the clean surrogate, also lies above zero.
    """
    return _check_ranking(results, format_level_name("race", BLACK), JUVENILE_FELONIES, attributions.RACE_OVER_JUVENILE)


@register_rule("P16", "example_profiles")
def check_example(results: Results) -> Finding:
    """Reproduced if the first test row with a score above 7 has the published age, sex, race and record."""
    profile = results.read_table("example_profiles", "input")[published.PERSON_1]
    published_values = POST["example"]
    row_names = [*published_values, get_label(SCORE), published.FOREST_A, published.FOREST_B]
    return Finding(
        "; ".join(f"{name} {value}" for name, value in published_values.items()),
        "; ".join(f"{name} {profile[name]}" for name in row_names),
        to_reproduction_verdict(all(str(profile[name]) == str(value) for name, value in published_values.items())),
    )


@register_rule("P17", "published_searches")
def check_invalid_counterfactual(results: Results) -> Finding:
    """Reproduced if every end value of the first counterfactual table agrees to three decimals."""
    replicated = results.read_table("published_searches", "search", "encoded_column").loc[published.AGE_LOCKED_SEARCH]
    published_values = {column: end for column, (_, end) in POST["searches"][published.AGE_LOCKED_SEARCH].items()}
    priors = replicated.loc[PRIORS]
    return Finding(
        f"standardised priors end at {published_values[PRIORS]:.3f}",
        f"They end at {priors['end']:.3f}, which is {priors['decoded_end']:.1f} priors",
        to_reproduction_verdict(_has_agreement(replicated["end"], published_values, 3)),
    )


@register_rule("P18", "importance_leads")
def check_race_over_degree(results: Results) -> Finding:
    """Holds if the interval for race's lead in permutation importance, on the clean surrogate, lies above zero."""
    lead = results.read_table("importance_leads", "lead").loc[attributions.RACE_OVER_DEGREE]
    replicated = (
        f"lead {format_estimate(lead, brief=True)} squared points; the post infers this from step sizes, which are not "
        "effects"
    )
    return Finding("", replicated, decide_sign(lead, Sign.ABOVE))


@register_rule("P19", "one_change")
def check_race_effect(results: Results) -> Finding:
    """Holds if the interval for the clean surrogate's mean change, from African-American to Caucasian, is below 0."""
    effects = results.read_table("one_change", "change")
    change = effects.loc[sensitivity.BLACK_TO_WHITE]
    replicated = (
        f"It moves by {format_estimate(change, brief=True)} points. That is the surrogate, and does not show that "
        "COMPAS uses race"
    )
    return Finding("", replicated, decide_race_effect(effects))


def decide_race_effect(effects: pd.DataFrame) -> Verdict:
    """The verdict on P19. `effects` has an interval for each change in `sensitivity.apply_changes`."""
    return decide_sign(effects.loc[sensitivity.BLACK_TO_WHITE], Sign.BELOW)


@register_rule("P20", "published_searches")
def check_twins(results: Results) -> Finding:
    """A search agrees if it takes at least half a prior from the African-American twin and not from the other. It is
    mixed if only one of the post's search and our exact search does.
    """
    priors = results.read_table("published_searches", "encoded_column", "search").loc[PRIORS]
    decreases = priors["decoded_start"] - priors["decoded_end"]
    black_decrease = decreases[published.TWIN_SEARCHES[BLACK]]
    white_decrease = decreases.get(published.TWIN_SEARCHES[WHITE], 0.0)
    exact = -results.read_table("examples_redone", "search")["priors_change"]
    exact_black, exact_white = (exact[published.TWIN_SEARCHES[race]] for race in (BLACK, WHITE))
    replicated = (
        f"the post's search takes {black_decrease:.1f} priors from the African-American twin and {white_decrease:.1f} "
        f"from the Caucasian one; an exact search takes {exact_black:z.0f} and {exact_white:z.0f}"
    )
    verdicts = to_verdict(black_decrease >= 0.5 > white_decrease), to_verdict(exact_black >= 0.5 > exact_white)
    return Finding("", replicated, combine_verdicts(*verdicts))


@register_rule("P21", "one_change")
def check_ageing(results: Results) -> Finding:
    """Holds if ten more years lower the clean surrogate's score for Caucasian defendants, and lower it by less than
    a quarter of a point for African-American defendants. Both are judged by their intervals.
    """
    changes = results.read_table("one_change", "change")
    black_row = changes.loc[sensitivity.TEN_YEARS_OLDER[BLACK]]
    white_row = changes.loc[sensitivity.TEN_YEARS_OLDER[WHITE]]
    replicated = f"{BLACK} {format_estimate(black_row, brief=True)}; {WHITE} {format_estimate(white_row, brief=True)}"
    return Finding("", replicated, require_all(decide_above(black_row, -0.25), decide_sign(white_row, Sign.BELOW)))


@register_rule("P22", "shap_summary")
def check_shap_directions(results: Results) -> Finding:
    """Reproduced if SHAP values rise with priors and fall with age, each with a rank correlation beyond 0.5."""
    correlations = results.read_table("shap_summary", "encoded_column")["rank_correlation"]
    replicated = f"rank correlations {correlations[PRIORS]:.2f} for priors and {correlations[AGE]:.2f} for age"
    return Finding("", replicated, to_reproduction_verdict(correlations[PRIORS] > 0.5 and correlations[AGE] < -0.5))


@register_rule("P23", "shap_summary")
def check_shap_caucasian(results: Results) -> Finding:
    """Reproduced if the Caucasian column's SHAP values fall with it, with a rank correlation beyond 0.5."""
    correlations = results.read_table("shap_summary", "encoded_column")["rank_correlation"]
    by_race = {race: correlations[format_level_name("race", race)] for race in (WHITE, "Hispanic", "Other")}
    replicated = ", ".join(f"{race} {correlation:.2f}" for race, correlation in by_race.items())
    note = "African-American has no column, so it is the baseline for all three"
    return Finding("", f"rank correlations: {replicated}; {note}", to_reproduction_verdict(by_race[WHITE] < -0.5))


@register_rule("P24", "one_change")
def check_juvenile_record(results: Results) -> Finding:
    """Holds if, for people with a juvenile felony, erasing the juvenile record lowers the clean surrogate's score
    by less than half a point, judged by its interval.
    """
    change = results.read_table("one_change", "change").loc[sensitivity.JUVENILE_ERASED]
    replicated = (
        f"erasing it changes the score by {format_estimate(change, brief=True)} for the {change['subject_count']:.0f} "
        "people concerned"
    )
    return Finding("", replicated, decide_above(change, -0.5))


@register_rule("P25", "age_by_race")
def check_age_distribution(results: Results) -> Finding:
    """Holds if the two youngest of the four age groups are the two largest among African-American defendants."""
    counts = results.read_table("age_by_race", "race").loc[BLACK, AGE_GROUPS]
    replicated = ", ".join(f"{group}: {count:.0f}" for group, count in counts.items())
    note = "these count people screened, and are not the crime rates that the post takes them for"
    return Finding("", f"{replicated}; {note}", to_verdict(set(counts.nlargest(2).index) == {"18-25", "26-35"}))


@register_rule("P26", "raw_differences")
def check_priors_gap(results: Results) -> Finding:
    """Holds if the interval for African-American less Caucasian mean priors lies above zero."""
    gap = results.read_table("raw_differences", "quantity").loc[descriptions.PRIORS_GAP]
    return Finding("", f"a gap of {format_estimate(gap, brief=True)} priors", decide_sign(gap, Sign.ABOVE))


@register_rule("P27", "raw_differences")
def check_young_majority(results: Results) -> Finding:
    """Holds if the interval for their share of those aged 25 or under lies above one half."""
    proportion = results.read_table("raw_differences", "quantity").loc[descriptions.BLACK_PROPORTION_OF_YOUNGEST]
    return Finding("", f"a share of {format_estimate(proportion, brief=True)}", decide_above(proportion, 0.5))


@register_rule("P28", "gap_decomposition")
def check_gap_explained(results: Results) -> Finding:
    """The post says that they are crucial, not that they are everything. Holds if the interval for what they leave
    lies below half of the gap.
    """
    parts = results.read_table("gap_decomposition", "part")
    raw_gap = parts.loc[gaps.RAW_GAP, "estimate"]
    replicated = (
        f"They account for {gaps.compute_explained_proportion(parts):.0%} of a gap of {raw_gap:.2f} points, and leave "
        f"{format_estimate(parts.loc[gaps.RESIDUAL_GAP], brief=True)}. That does not test the post's explanation, "
        "biased data"
    )
    return Finding("", replicated, decide_gap_explained(parts))


def decide_gap_explained(parts: pd.DataFrame) -> Verdict:
    """The verdict on P28. `parts` is the result of `gaps.decompose_racial_gap`."""
    return decide_below(parts.loc[gaps.RESIDUAL_GAP], parts.loc[gaps.RAW_GAP, "estimate"] / 2)


@register_rule("P30", "horizon_gaps")
def check_horizon(results: Results) -> Finding:
    """Does not hold if, at every fixed horizon, the interval for the youngest group's re-arrest rate less the
    oldest group's lies above zero. Holds if every interval lies below two percentage points.
    """
    table = results.read_table("horizon_gaps", "days")
    replicated = "; ".join(
        f"{days} days {format_estimate(gap, 'age_gap', '.3f', brief=True)}" for days, gap in table.iterrows()
    )
    return Finding("", f"youngest less oldest re-arrest rate: {replicated}", decide_horizon(table))


def decide_horizon(age_gaps: pd.DataFrame) -> Verdict:
    """The verdict on P30. `age_gaps` has one row for each horizon."""
    rows = age_gaps.to_dict("records")
    return decide_verdict(
        holds=all(decide_below(row, 0.02) == Verdict.HOLDS for row in rows),
        fails=all(decide_sign(row, Sign.ABOVE) == Verdict.HOLDS for row in rows),
    )
