"""The analyst's commands. Imports are lazy, so that each command loads only the libraries that it uses."""

import logging
import shutil
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from risksets.agency.output import check_output_path, write_atomically
from risksets.data.limits import MAX_TREES
from risksets.errors import InputError
from risksets.paths import PACKAGE
lazy from risksets.agency import batch_summary, evaluation, forecasts, new_cases, notice, writers
lazy from risksets.agency.calibration import recalibrate_model
lazy from risksets.agency.calibration_summary import format_calibration_summary
lazy from risksets.agency.fitting import build_model
lazy from risksets.agency.model import is_model_file, load_model, save_model
lazy from risksets.agency.outcomes import format_exclusions, read_outcomes
lazy from risksets.agency.study_template import format_study_template
lazy from risksets.data.exclusions import count_exclusions_by_group
lazy from risksets.data.loading import load_study
lazy from risksets.data.readers.parquet import PARQUET_SUFFIXES
lazy from risksets.data.readers.workbooks import WORKBOOK_SUFFIXES
lazy from risksets.data.study import read_study
lazy from risksets.reporting.cohort import format_calibration_notes
lazy from risksets.reporting.model_identity import format_identity

app = typer.Typer()

# Plain assignments: Typer ignores the metadata of a `type` alias, and with it the help and the date format.
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model saved by fit.")]
CasesArgument = Annotated[
    Path, typer.Argument(metavar="CASES", help="New cases, as CSV, Excel, Parquet, Stata, SPSS or SAS.")
]
RuleOption = Annotated[
    Literal["most-serious", "least-serious", "capacity"] | None,
    typer.Option(help="Try another decision rule than the model's own, which the study's `resolve` sets."),
]
ConfirmNewCasesOption = Annotated[
    bool,
    typer.Option("--confirm-new-cases", help="State that these cases are new, where no id or date can show it."),
]
OutcomesArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="Cases with outcomes, with the study's columns.")
]
DataEndOption = Annotated[
    datetime | None,
    typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The last day that these records cover, as 2026-12-31."),
]
DecimalOption = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, if a CSV file leaves a number like 1,234 unclear.")
]


@app.command()
def example(directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the files.")]) -> None:
    """Copy a synthetic study, its data and some new cases into a directory."""
    files = sorted((PACKAGE / "example").iterdir())
    if existing_names := [file.name for file in files if (directory / file.name).exists()]:
        raise InputError(f"{directory} already has {', '.join(existing_names)}. Choose another directory.")
    directory.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, directory / file.name)
    typer.echo(f"Wrote {', '.join(file.name for file in files)} in {directory}.")


@app.command()
def init(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Past cases, as CSV, Excel, Parquet, Stata, SPSS or SAS.")
    ],
) -> None:
    """Describe your columns, in a study file for you to save and complete."""
    # TOML is UTF-8 in every locale.
    typer.echo(format_study_template(data).encode(errors="surrogateescape"), nl=False)


@app.command()
def fit(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A study file.")],
    model: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the model.")],
    trees: Annotated[int, typer.Option(min=1, max=MAX_TREES, help="Trees in the forest.")] = 500,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides the split and the fit.")] = 0,
    scores: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write each labelled case's split, outcome and held-out scores."),
    ] = None,
) -> None:
    """Check a study's data, fit and calibrate its model, and save it."""
    input_paths = [study, *filter(None, [read_study(study).data])]
    _check_model_output_path(model, input_paths)
    if scores:
        check_output_path("--scores", scores, input_paths, "a risksets scores file", writers.is_scores_file)
        writers.check_format(scores, 0, "--scores")
    typer.echo("Reading and checking the data", err=True)
    cohort = load_study(study, seed)
    if scores:
        writers.check_format(scores, len(cohort.cases), "--scores")
    split_sizes = ", ".join(f"{count:,} {split}" for split, count in cohort.split.value_counts(sort=False).items())
    typer.echo(f"{len(cohort.cases):,} cases: {split_sizes}.")
    for line in format_exclusions(cohort.excluded_counts):
        typer.echo(line)
    if len(exclusions := count_exclusions_by_group(cohort, cohort.excluded_cases)):
        by_group = (
            f"{row.excluded_count:,} with {cohort.get_title(row.grouping)} “{row.group}”"
            for row in exclusions.itertuples()
            if row.excluded_count
        )
        typer.echo(f"Left out, by group: {', '.join(by_group)}.")
    for note in cohort.notes:
        typer.echo(note)
    for note in format_calibration_notes(cohort, cohort.study.alphas):
        typer.echo(note)
    is_forest = cohort.study.model == "forest"
    typer.echo("Growing forests until the classes' errors are alike" if is_forest else "Fitting the model", err=True)
    logging.basicConfig(format="  %(message)s")
    logging.getLogger("risksets.estimators.forest.fitting").setLevel(logging.INFO)
    fitted_model, assessment = build_model(cohort, trees, seed)
    save_model(fitted_model, model)
    typer.echo(format_calibration_summary(assessment, "holdout"))
    typer.echo("These cases are a random holdout. Only a test on later cases is evidence about the future.")
    if scores:
        writers.write_forecasts(forecasts.tabulate_scores(fitted_model, cohort), scores)
    typer.echo(format_identity(fitted_model.identity))
    typer.echo(f"Wrote {model}{f' and {scores}' if scores else ''}.")


@app.command()
def forecast(
    model: ModelArgument,
    cases: CasesArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the forecasts: .csv, .xlsx or .parquet.")],
    resolve: RuleOption = None,
    decimal: DecimalOption = None,
) -> None:
    """Forecast new cases: one row each, with its set, assigned class, scores and status."""
    check_output_path("--out", out, [model, cases], "a risksets forecast file", writers.is_forecast_file)
    fitted_model = load_model(model)
    rule = fitted_model.get_rule(resolve)
    batch = new_cases.read_batch(cases, fitted_model.manifest, decimal)
    writers.check_format(out, len(batch.ids))
    result = forecasts.forecast_batch(fitted_model, batch, rule)
    writers.write_forecasts(result.table, out)
    typer.echo(f"{batch_summary.format_batch_summary(fitted_model, batch, result, rule)}\nWrote {out}.")
    if not (batch.status == new_cases.STATUS_OK).any():
        raise InputError(f"No case could be scored in {cases.name}. The status column of {out} gives the reasons.")


@app.command()
def explain(
    model: ModelArgument,
    cases: CasesArgument,
    case_id: Annotated[str, typer.Option("--id", metavar="ID", help="The case's id, as in its forecast.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the notice: .html.")],
    resolve: RuleOption = None,
    decimal: DecimalOption = None,
) -> None:
    """Write one person's notice: a printable page that explains their forecast."""
    check_output_path("--out", out, [model, cases], "a notice", notice.is_notice_file)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must end in .html; got {out.name}. For a PDF, print the notice from a browser.")

    def write_page(page: str) -> None:
        with write_atomically(out) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8")

    if out.exists():  # Overwrite it first, so that an error below cannot leave the previous person's notice.
        write_page(notice.render_no_forecast(case_id))
    fitted_model = load_model(model)
    rule = fitted_model.get_rule(resolve)
    batch = new_cases.read_batch(cases, fitted_model.manifest, decimal)
    row_index = notice.find_row_index(batch, case_id)
    if batch.get_row_faults(row_index):
        write_page(notice.render_unscored_notice(fitted_model, batch, row_index))
        status = batch.status.iloc[row_index]
        raise InputError(f"Case {case_id!r} has no forecast ({status}). Wrote {out}, which says why.")
    write_page(notice.render_notice(fitted_model, batch, row_index, rule))
    typer.echo(f"Wrote {out}.")


@app.command()
def evaluate(
    model: ModelArgument,
    data: OutcomesArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the results: .html or .csv.")],
    data_end: DataEndOption = None,
    resolve: RuleOption = None,
    decimal: DecimalOption = None,
    confirm_new_cases: ConfirmNewCasesOption = False,
) -> None:
    """Test a saved model on cases with outcomes. Exits with 1 if a class is covered less than chance allows."""
    check_output_path("--out", out, [model, data], "an evaluation", evaluation.is_evaluation_file)
    if out.suffix.lower() not in evaluation.FORMATTERS:
        raise InputError(f"--out must end in .html or .csv; got {out.name}.")
    fitted_model = load_model(model)
    rule = fitted_model.get_rule(resolve)
    outcomes = read_outcomes(
        data, fitted_model, ["training", "calibration"], data_end, decimal, is_confirmed_new=confirm_new_cases
    )
    result = evaluation.Evaluation(fitted_model, outcomes, rule)
    with write_atomically(out) as temporary_path:
        temporary_path.write_text(evaluation.FORMATTERS[out.suffix.lower()](result), encoding="utf-8", newline="\n")
    typer.echo(f"{result.format_summary()}\nWrote {out}.")
    if result.undercovered_classes:
        typer.echo(f"Coverage is below what chance allows for {', '.join(result.undercovered_classes)}.", err=True)
        raise typer.Exit(1)


@app.command()
def calibrate(
    model: ModelArgument,
    data: OutcomesArgument,
    new_model: Annotated[Path, typer.Option("--model", metavar="FILE", help="Where to save the new model.")],
    data_end: DataEndOption = None,
    decimal: DecimalOption = None,
    confirm_new_cases: ConfirmNewCasesOption = False,
) -> None:
    """Save the same scores with new thresholds, set on cases that the model was not trained on."""
    _check_model_output_path(new_model, [model, data])
    fitted_model = load_model(model)
    outcomes = read_outcomes(
        data, fitted_model, ["training"], data_end, decimal, is_confirmed_new=confirm_new_cases, has_baseline=False
    )
    recalibrated_model, assessment = recalibrate_model(fitted_model, outcomes)
    save_model(recalibrated_model, new_model)
    notes = format_calibration_notes(outcomes.cohort, fitted_model.manifest.study.alphas)
    typer.echo("\n".join([outcomes.format_summary(), *notes, format_calibration_summary(assessment, "calibration")]))
    typer.echo(format_identity(recalibrated_model.identity))
    typer.echo(f"These cases set the thresholds, so only `evaluate` on others is a test.\nWrote {new_model}.")


def _check_model_output_path(path: Path, input_paths: list[Path]) -> None:
    check_output_path("--model", path, input_paths, "a risksets model", is_model_file)
    if path.suffix.lower() in (".csv", ".tsv", ".toml", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES):
        raise InputError(
            f"--model must not have the extension of a data or study file; got {path.name}. Use a name such as "
            f"{path.stem}.model."
        )
