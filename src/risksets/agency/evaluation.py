"""`risksets evaluate`: the checks and tables for a saved model on cases that did not train or calibrate it."""

from pathlib import Path

import numpy as np
import pandas as pd

from risksets.agency.batch_summary import find_batch_shifts
from risksets.agency.forecasts import encode_predictors, get_set_names
from risksets.agency.model import Model
from risksets.agency.outcomes import Outcomes
from risksets.agency.validation_views import Validation
from risksets.data.disclosure import SUPPRESSION_NOTE
from risksets.data.exclusions import count_exclusions_by_group
from risksets.data.study import DecisionRule
from risksets.evaluation import checks, coverage
from risksets.evaluation.assessment import OVERALL, Assessment
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.drift import Shift
from risksets.reporting import tables
from risksets.reporting.checks import format_checks, format_verdict
from risksets.reporting.cohort import format_period
from risksets.reporting.model_identity import format_identity
from risksets.reporting.pages import render_template
lazy from risksets.reporting.narrow_tables import stack_wide_tables

_CSV_HEADER = "Grouping,Group,Class,Cases,Covered,Target,Coverage,Band from,Band to,Against the band\n"
_TITLE_PREFIX = "Evaluation of the model "


class Evaluation:
    def __init__(self, model: Model, outcomes: Outcomes, rule: DecisionRule) -> None:
        self.model = model
        self.outcomes = outcomes
        manifest = model.manifest
        cohort = outcomes.cohort
        test = outcomes.samples
        calibrated_rule = CalibratedRule(rule, model.thresholds, manifest.capacity_threshold)
        calibration_counts = np.array(manifest.calibration_classes)
        self.assessment = Assessment(cohort, test, calibrated_rule, calibration_counts, manifest.study.alphas)
        self.undercovered_classes = coverage.find_undercovered_classes(self.assessment.by_class)
        error = outcomes.baseline_error
        results = [
            checks.check_data(len(test), outcomes.unscored_count, []),
            checks.check_discrimination(test),
            *([checks.check_baseline(test, cohort)] if cohort.study.baseline else []),
            *([checks.BaselineCheck(checks.UnknownReason.UNREADABLE_BASELINE, {}, error)] if error else []),
            checks.check_coverage(self.assessment),
            checks.check_drift(self._find_shifts()),
            checks.check_groups(self.assessment, test, model.thresholds),
            checks.check_caseload(self.assessment, model.describe_degeneracy(rule)),
        ]
        self.checks = format_checks(results, cohort)

    def _find_shifts(self) -> list[Shift]:
        manifest = self.model.manifest
        columns = encode_predictors(self.outcomes.cohort.X("calibration"), manifest).T
        input_counts = {
            name: predictor.count_by_bin(column)
            for (name, predictor), column in zip(manifest.predictors.items(), columns, strict=True)
        }
        set_names = pd.Series(get_set_names(self.assessment.sets, manifest.study.classes))
        return find_batch_shifts(manifest, input_counts, set_names)

    def format_summary(self) -> str:
        lines = [
            f"{check.name}: {check.status}. {check.reason}{check.next_step and f' Next: {check.next_step}'}"
            for check in self.checks
        ]
        return "\n".join([format_identity(self.model.identity), self.outcomes.format_summary(), *lines])

    def format_csv(self) -> str:
        return tables.format_csv(self.assessment.tabulate_by_group(), 3)

    def format_html(self) -> str:
        cohort = self.outcomes.cohort
        assessment = self.assessment
        frames = {
            "by_class": assessment.by_class,
            "by_set": assessment.tabulate_by_set(),
            "by_assigned": assessment.tabulate_by_assigned(),
            "by_group": assessment.tabulate_by_group().drop(OVERALL, level=0) if cohort.groupings else pd.DataFrame(),
            "assigned_by_group": assessment.tabulate_assigned_by_group(),
            "excluded": pd.Series(cohort.excluded_counts, dtype=int).rename_axis("reason").to_frame("rows"),
            "unscored": count_exclusions_by_group(cohort, cohort.excluded_cases),
        }
        validation = Validation(assessment, assessment.test)
        views = {
            stem: [
                (caption, tables.format_html(table, 3, cohort.study.labels))
                for table, caption in validation.build_views(stem)
            ]
            for stem in validation.tables
        }
        page = render_template(
            "evaluation.html",
            title=_TITLE_PREFIX + self.model.identity.fingerprint,
            identity=format_identity(self.model.identity),
            views=views,
            cohort_name=cohort.name,
            period=format_period(cohort),
            rule=assessment.rule.name,
            suppression_note=SUPPRESSION_NOTE,
            verdict=format_verdict(self.checks),
            checks=self.checks,
            tables={
                name: tables.format_html(frame, 3, cohort.study.labels) for name, frame in frames.items() if len(frame)
            },
        )
        return stack_wide_tables(page)


FORMATTERS = {".csv": Evaluation.format_csv, ".html": Evaluation.format_html, ".htm": Evaluation.format_html}


def is_evaluation_file(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1000)
    return head.startswith(_CSV_HEADER.encode()) or f"<title>{_TITLE_PREFIX}".encode() in head
