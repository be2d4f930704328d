"""Formats the main findings. Each begins with the verdict of its claim, or of its rule in `answers`."""

from typing import NamedTuple

import pandas as pd

from risksets.claims import across_cohorts, answers, carry_over, implied_counts
from risksets.claims.carry_over import CASELOAD, CASELOAD_RATIO, COVERAGE, DECISIVENESS, GAIN, INSTABILITY, RACIAL_GAP
from risksets.claims.post_rules import decide_reproduction
from risksets.claims.results import COHORT_TITLES, THE_PAPER, Results
from risksets.claims.summary import decide_claim, format_verdict_counts
from risksets.claims.verdicts import Verdict, combine_verdicts, format_answer
from risksets.compas import gaps
from risksets.compas import rows as post_rows
from risksets.compas.summaries import IN_POST
from risksets.data.builtin.cohorts import FELONY_HIGH
from risksets.data.messages import format_list
from risksets.evaluation.significance import Sign
from risksets.experiments import gap_decomposition, ordered_sets, repeat_subjects
from risksets.experiments.classifiers import FOREST
from risksets.replication import published
from risksets.reporting.formatting import format_estimate

_LOW_CLASS_TEXT = "people who are not re-arrested (in Iowa, not returned to prison)"
_TARGET_TEXT = f"{1 - published.ALPHA:.0%}"
_THREE_CLASS_TITLES = [COHORT_TITLES[name] for name in across_cohorts.THREE_CLASS_COHORTS]


class Headline(NamedTuple):
    question: str
    result: str
    #: The notebook, and the anchor of its exhibit, that show the numbers in `result`.
    notebook: str
    exhibit: str


def _format_range(values: pd.Series, unit: str = "%", scale: float = 100) -> str:
    lowest, highest = (f"{scale * value:z.0f}" for value in (values.min(), values.max()))
    sign = "%" if unit == "%" else ""
    return (f"{lowest}{sign} to {highest}" if lowest != highest else lowest) + unit


class Findings:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.table = carry_over.tabulate_carry_over(results).set_index(["topic", "measure", "cohort"]).sort_index()

    def build_headlines(self) -> dict[str, Headline]:
        """Each question with its answer, by the anchor of its exhibit."""
        questions = {
            "14_across_cohorts": {
                "guarantee": ("Does the coverage guarantee hold?", self.format_guarantee),
                "gain": ("Is a set of High alone right more often than the top class?", self.format_gain),
                "stability": ("Does a set of one class avoid the coin flip?", self.format_stability),
                "decisiveness": ("Do most sets name one class?", self.format_decisiveness),
                "caseload": ("Does the caseload fit?", self.format_caseload),
                "later_cases": ("Does the guarantee last?", self.format_temporal_validity),
                "racial_gap": ("Is coverage equal across races?", self.format_racial_gap),
                "gap_decomposition": ("What carries the gap between Nonwhite and White people?", self.format_gap_parts),
                "repeat_subjects": ("Could people who return flatter a random split?", self.format_repeat_subjects),
                "remedies": ("Can it be done better?", self.format_mitigations),
                "filled_sets": ("Does filling sets help?", self.format_filled_sets),
                "specification_gain": ("Does the gain depend on what counts as High?", self.format_felony_gain),
                "certified": ("Who can be promised a right forecast?", self.format_certified),
            },
            "17_published_exhibits": {
                "published_consistency": ("Can the paper's tables all be true?", self.format_consistency),
                "implied_coverage": ("Do its own tables show that gap?", self.format_implied_coverage),
                "appendix_rule": ("Is the appendix's rule right?", self.format_appendix),
            },
            "10_post_as_published": {"agreement": ("Does the post reproduce?", self.format_post)},
            "12_post_questions": {
                "score_gap": (
                    "Do age and priors explain most of the racial gap in COMPAS scores?",
                    self.format_score_gap,
                ),
                "horizon_gaps": ("Does age matter only because the young have longer to offend?", self.format_horizon),
            },
        }
        return {
            anchor: Headline(question, format_result(), notebook, anchor)
            for notebook, by_anchor in questions.items()
            for anchor, (question, format_result) in by_anchor.items()
        }

    def format_overall(self) -> str:
        """The article's answer."""
        predicates = {
            Verdict.HOLDS: "carries over",
            Verdict.FAILS: "does not carry over",
            Verdict.MIXED: "is seen in some data only",
        }
        paper_ids, post_ids = ["B58", "B50"], ["P28", "P30"]
        gain, decisiveness = (
            predicates.get(decide_claim(claim_id, self.results, THE_PAPER), "is unsettled") for claim_id in paper_ids
        )
        gap, age = (
            "is unsettled" if verdict == Verdict.INCONCLUSIVE else verdict
            for verdict in (decide_claim(claim_id, self.results) for claim_id in post_ids)
        )
        return (
            f"{self._format_answer(*paper_ids, *post_ids)}. On other data, the paper's gain in accuracy {gain}, and "
            f"its decisiveness {decisiveness}. The post's claim that age and priors carry most of the racial gap "
            f"{gap}, and its account of why age matters {age}."
        )

    def list_brief_findings(self) -> list[str]:
        """The findings for a first screen."""
        ledger = self.results.read_table("claims")
        post_claims = ledger[(ledger["source"] == "post") & (ledger["weight"] == "central")]
        agreement = self.results.select_cohort("compas").read_table("agreement")
        post_count = agreement.loc[agreement["location"] == IN_POST, "value_count"].sum()
        return [
            f"In four public cohorts, a forecast of High alone is right {self._format_measure(GAIN, 'Relative gain')} "
            f"more often than an ordinary forecast, but still only {self._format_measure(GAIN, 'Accuracy')} of the "
            "time. As the paper says, a set of one class is seldom overturned.",
            f"There, the paper's cautious rule classes {self._format_measure(CASELOAD, 'Most serious')} of people as "
            f"High, and ordinary forecasts {self._format_measure(CASELOAD, 'Top class')}.",
            f"Among people who prove Low, the sets leave out Low {self._format_gap('Black, Low')} points more often "
            "for Black than for White people. Ordinary forecasts have a gap of "
            f"{self._format_gap('Black, Low, top class')}.",
            f"Of {post_count} numbers in the post and {agreement['value_count'].sum() - post_count} in its code, "
            f"{agreement['agreement_count'].sum()} reproduce. Of its central claims, "
            f"{format_verdict_counts(post_claims)}.",
        ]

    def format_guarantee(self) -> str:
        by_class = self.table.loc[COVERAGE].loc[published.CLASSES]
        high = by_class.loc["High"]
        return (
            f"{self._format_answer('B65')}. Each class is covered {_format_range(by_class['estimate'])} of the time, "
            f"which only checks our code: random scores give {self._format_measure(COVERAGE, 'With random scores')}. "
            f"In single splits, High ranges from {high['lower'].min():.0%} to {high['upper'].max():.0%}."
        )

    def format_gain(self) -> str:
        estimates = carry_over.load_estimates(self.results).values()
        signs = {cohort.get_row("gain_over_abstaining", cohort.classes[0])["sign"] for cohort in estimates}
        abstaining = "does less well in some cohort" if Sign.ABOVE in signs else "does as well"
        return (
            f"{self._format_answer('B58')}, {self._format_measure(GAIN, 'Relative gain')} more often (the paper found "
            f"{published.RESULTS.text['high_accuracy_gain']:.0%}). High alone is "
            f"right {self._format_measure(GAIN, 'Accuracy')} of the time, and finds "
            f"{self._format_measure(GAIN, 'High cases found')} of High cases, where the top class finds "
            f"{self._format_measure(GAIN, 'Found by the top class')}. Simply declining close votes {abstaining}."
        )

    def format_felony_gain(self) -> str:
        table = across_cohorts.select_curve(across_cohorts.load_specifications(self.results), "gain_over_top_class")
        is_default = (table["classifier"] == FOREST) & (table["alpha"] == published.ALPHA)
        rows = table[is_default & table["choices"].str.contains(FELONY_HIGH)]
        return (
            "With only violent felonies as High, which is nearer the paper's class, the gain in Broward County is "
            f"{_format_range(rows['estimate'], ' points')}. It is beyond chance in "
            f"{(rows['sign'] == Sign.ABOVE).sum()} of {len(rows)} specifications."
        )

    def format_stability(self) -> str:
        singletons, top_classes = (
            self.table.loc[INSTABILITY, f"New sample: {name}"] for name in ("singletons", "top classes")
        )
        verdicts = (answers.decide_stability(row, top_classes.loc[title]) for title, row in singletons.iterrows())
        return (
            f"{format_answer(combine_verdicts(*verdicts))}. With another training sample, "
            f"{_format_range(singletons['estimate'])} of such sets lose their class, while "
            f"{_format_range(top_classes['estimate'])} of top classes change. Much of that is selection: of as many "
            f"clear votes, {self._format_measure(INSTABILITY, 'New sample: widest leads')} change. Sets also widen or "
            f"narrow, so {self._format_measure(INSTABILITY, 'New sample: assigned classes')} of assigned classes "
            "change."
        )

    def format_decisiveness(self) -> str:
        singletons, noise, errors = (
            _format_range(self.table.loc[(DECISIVENESS, measure), "estimate"][_THREE_CLASS_TITLES])
            for measure in ("Sets of one class", "With random scores", "Mean class error")
        )
        paper_error = self.table.loc[(DECISIVENESS, "Mean class error"), "paper_value"].max()
        return (
            f"{self._format_answer('B50')}. In the paper {published.RESULTS.singleton_proportion:.0%} do. With three "
            f"classes we find {singletons}, and random scores give {noise}. Its class error is {paper_error:.0%} and "
            f"ours {errors}, for reasons that we cannot check."
        )

    def format_caseload(self) -> str:
        ratios = self.table.loc[CASELOAD_RATIO, "Most serious"]
        return (
            f"{self._format_answer('B42')}. The paper's agency has room for {published.CAPACITY:.0%}. Taking each "
            f"set's most serious class puts {published.RESULTS.high_caseload:.0%} in High there, "
            f"{ratios['paper_value'].max():.0f} times the true share. We find "
            f"{self._format_measure(CASELOAD, 'Most serious')}, or {_format_range(ratios['estimate'], ' times', 1)}; "
            f"the top class gives {self._format_measure(CASELOAD, 'Top class')}."
        )

    def format_temporal_validity(self) -> str:
        table = across_cohorts.tabulate_later_cases(self.results).set_index("cohort")
        shifted = table.index[table["shift_p_value"] < 0.05].unique()
        iowa, broward = (table.loc[COHORT_TITLES[name], "coverage"] for name in ("iowa", "broward"))
        unscored_count = self.results.select_cohort("iowa").read_table("later_not_scored").iloc[:, -1].sum()
        return (
            f"{self._format_answer('B81')}. A test rejects exchangeability in {format_list(shifted) or 'no cohort'}. "
            f"Years later, Iowa's classes are covered {_format_range(iowa)} of the time, leaving out "
            f"{unscored_count:,} cases that cannot be scored. Broward County's are covered "
            f"{_format_range(broward)} within months. A random holdout cannot show this either way."
        )

    def format_racial_gap(self) -> str:
        tests = across_cohorts.stack_tables(self.results, "coverage_gaps")
        tests = tests[tests["grouping"].str.endswith("race")]
        high_gaps = self.table.loc[RACIAL_GAP, "Black, High"]
        verdict = combine_verdicts(*(answers.decide_equal_coverage(rows) for _, rows in tests.groupby("cohort")))
        return (
            f"{format_answer(verdict)}, nor does the paper promise it. Among {_LOW_CLASS_TEXT}, Black people have Low "
            f"in their set {self._format_gap('Black, Low')} points less often than White people. The top class already "
            f"has a gap of {self._format_gap('Black, Low, top class')}. Among the truly High, Black people have High "
            f"in theirs {self._format_measure(RACIAL_GAP, 'Black, High', ' points')} more often, clearly so in "
            f"{(high_gaps['lower'] > 0).sum()} of {len(high_gaps)} cohorts."
        )

    def format_gap_parts(self) -> str:
        table = across_cohorts.tabulate_gap_parts(self.results).set_index(["part", "cohort"]).sort_index()
        raw, age, record, offence, remaining = (
            _format_range(-table.loc[part, "estimate"], "")
            for part in (
                gap_decomposition.RAW_GAP,
                gap_decomposition.AGE,
                gap_decomposition.RECORD,
                gap_decomposition.OTHER,
                gap_decomposition.REMAINING,
            )
        )
        by_forest = table.loc[across_cohorts.FOREST_PART].loc[lambda rows: rows["sign"] == Sign.BELOW, "estimate"]
        forest_text = format_list(f"{-100 * part:.0f} points in {title}" for title, part in by_forest.items())
        return (
            f"Of {raw} points, age carries {age}, the prior record (where there is one) {record}, and the offence and "
            f"other facts {offence}. "
            f"Given all predictors, {remaining} remain, as expected of a race-blind model; that excuses nothing. An "
            f"additive model clearly narrows the gap {f'by {forest_text}' if forest_text else 'in no cohort'}."
        )

    def format_repeat_subjects(self) -> str:
        table = across_cohorts.stack_tables(self.results, "repeat_subjects", repeat_subjects.COHORTS)
        rows = table[
            (table["split_method"] == repeat_subjects.DIFFERENCE) & (table["measure"] == "new_subject_coverage")
        ]
        rows = rows.set_index(["return_model", "cohort"])
        errors = table.loc[(table["split_method"] == repeat_subjects.BY_CASE) & (table["measure"] == "class_error")]
        min_error = errors.loc[errors["return_model"] == repeat_subjects.EXACT_COPY, "estimate"].min()
        realistic, exact = rows.loc[repeat_subjects.REALISTIC], rows.loc[repeat_subjects.EXACT_COPY]
        verdicts = (answers.decide_hidden_loss(row, exact.loc[title]) for title, row in realistic.iterrows())
        return (
            f"{format_answer(combine_verdicts(*verdicts))}. If half of people have a second case, splitting by case "
            f"and not by person costs new people {_format_range(-exact['estimate'], ' points')} of coverage with exact "
            f"copies, while the holdout looks better: its class error falls as low as {min_error:.0%}. With realistic "
            f"changes the cost is {_format_range(-realistic['estimate'], '')}, and beyond chance in "
            f"{(realistic['upper'] < 0).sum()} of {len(realistic)} cohorts. This is a possibility, and no evidence "
            "about the paper's data."
        )

    def format_mitigations(self) -> str:
        table = across_cohorts.tabulate_mitigations(self.results)
        return (
            f"{format_answer(answers.decide_mitigations(table['meets_goals']))}. With an additive model, all-new data "
            f"change {_format_range(table['additive_set_changes'])} of sets, not "
            f"{_format_range(table['forest_set_changes'])}. Calibrated on recorded race, one rule covers each group at "
            f"least {table['min_cover_coverage'].min():.0%} of the time, but its load is "
            f"{_format_range(table['cover_caseload'])}, not {_format_range(table['forest_caseload'])}."
        )

    def format_filled_sets(self) -> str:
        table = across_cohorts.stack_tables(self.results, "filled_sets", across_cohorts.THREE_CLASS_COHORTS)
        coverage = table[table["measure"] == "coverage_of:Moderate"].set_index(["set_method", "cohort"])["estimate"]
        issued, filled, by_score = (
            _format_range(coverage[method])
            for method in (ordered_sets.ORIGINAL, ordered_sets.FILLED, ordered_sets.BY_SCORE)
        )
        return (
            f"The coverage of Moderate is {filled} with it, and {issued} without. Sets that are as large, but widened "
            f"by score, reach {by_score}."
        )

    def format_certified(self) -> str:
        table = across_cohorts.tabulate_certified(self.results)
        return (
            f"With an accuracy of {_TARGET_TEXT} guaranteed, the additive model can give Low to "
            f"{_format_range(table['assigned:Low'])} of people, depending on the cohort, and High to "
            f"{_format_range(table['assigned:High'])}."
        )

    def format_consistency(self) -> str:
        table = self.results.select_cohort(THE_PAPER).read_table(implied_counts.CONSISTENCY)
        return implied_counts.format_consistency(table)

    def format_implied_coverage(self) -> str:
        table = self.results.select_cohort(THE_PAPER).read_table(implied_counts.IMPLIED_COVERAGE)
        return implied_counts.format_implied_coverage(table)

    def format_appendix(self) -> str:
        table = self.results.select_cohort(THE_PAPER).read_table(published.APPENDIX_RULE, "calibration_count")
        max_loss = table.loc[published.CALIBRATION_COUNTS.min(), "max_coverage_loss"]
        return (
            f"{self._format_answer('B75')}. It rounds a rank the wrong way, so with 20 calibration cases in a class "
            f"it covers {table.loc[20, 'appendix_rule_coverage']:.0%}. At the paper's own size that costs at most "
            f"{100 * max_loss:.2f} points."
        )

    def format_post(self) -> str:
        compas = self.results.select_cohort("compas")
        agreement, endpoints = compas.read_table("agreement"), compas.read_table("search_ends")
        post_count = agreement.loc[agreement["location"] == IN_POST, "value_count"].sum()
        return (
            f"{format_answer(decide_reproduction(agreement))}. Of {agreement['value_count'].sum()} values "
            f"({post_count} in the post, the rest in its author's notebook), {agreement['agreement_count'].sum()} come "
            "back to the last digit, though we found one forest's settings by trial. Of its counterfactuals, "
            f"{endpoints['is_possible'].sum() or 'none'} describe a possible person."
        )

    def format_score_gap(self) -> str:
        parts = self.results.select_cohort("compas").read_table("gap_decomposition", "part")
        return (
            f"{self._format_answer('P28')}. They account for {gaps.compute_explained_proportion(parts):.0%} of a gap "
            f"of {parts.loc[gaps.RAW_GAP, 'estimate']:.2f} points. After all the inputs, "
            f"{format_estimate(parts.loc[gaps.REMAINING])} remains. That shows neither that COMPAS uses race nor, as "
            "the post supposes, that its data are biased."
        )

    def format_horizon(self) -> str:
        rates = self.results.select_cohort("compas").read_table("horizon_gaps", "days").loc[post_rows.TWO_YEARS]
        return (
            f"{self._format_answer('P30')}. Within a fixed two years, {rates['youngest_rate']:.1%} of the youngest "
            f"defendants are re-arrested, and {rates['oldest_rate']:.1%} of the oldest."
        )

    def _format_answer(self, *claim_ids: str) -> str:
        return format_answer(combine_verdicts(*(decide_claim(claim_id, self.results) for claim_id in claim_ids)))

    def _format_measure(self, topic: str, measure: str, unit: str = "%") -> str:
        """The range of one measure over the real cohorts."""
        return _format_range(self.table.loc[(topic, measure), "estimate"], unit)

    def _format_gap(self, measure: str) -> str:
        """The range of a gap in coverage, as points by which the group trails."""
        return _format_range(-self.table.loc[(RACIAL_GAP, measure), "estimate"], "")
