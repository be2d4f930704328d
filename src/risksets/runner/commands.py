"""The commands `run` and `diff`. Imports are lazy, so that `--help` and the other commands do not load the runner."""

from pathlib import Path
from typing import Annotated

import typer

from risksets import paths
from risksets.errors import InputError
lazy from risksets.runner.check import check_outputs
lazy from risksets.runner.diff_command import compare_versions
lazy from risksets.runner.plan import Selection, make_plan
lazy from risksets.runner.run import build_outputs, report_skipped_runs, resolve_output_directory
lazy from risksets.runner.sweep import make_sweep_plans, run_sweep

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only broward, broward_history, iowa, georgia, simulated or compas."),
    ] = None,
    notebook: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this notebook, by number or name, such as 03.")
    ] = None,
    study: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run on the data that this study file specifies.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write tables/, figures/ and site/ to DIR.")] = None,
    sweep: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="NAME VALUES", help="Run each value, as in alpha 0.1,0.25, and stack the tables."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Run up-to-date jobs too, and refit every model.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Rebuild without a cache, and compare the tables and notebooks.")
    ] = False,
    pdf: Annotated[bool, typer.Option("--pdf", help="Also print the article to site/article.pdf.")] = False,
) -> None:
    """Run the notebooks whose inputs changed, and rebuild their tables, figures and HTML pages.

    Set a notebook parameter with -p NAME VALUE (repeatable). With -p, --out defaults to output/.
    """
    # Typer does not support a repeatable option with two values.
    arguments = context.args
    if len(arguments) % 3 or set(arguments[::3]) - {"-p", "--parameter"}:
        raise InputError(f"Extra arguments must have the form -p NAME VALUE; got {' '.join(arguments)!r}. See --help.")
    if check and (sweep or pdf):
        raise InputError(f"--check cannot be combined with --sweep or --pdf; got --{'sweep' if sweep else 'pdf'}.")
    selection = Selection(only or [], notebook or [], study, dict(zip(arguments[1::3], arguments[2::3], strict=True)))
    if sweep:
        plans = make_sweep_plans(selection, *sweep)
        plan = next(iter(plans.values()))
        run_sweep(plans, sweep[0], resolve_output_directory(out, selection, is_sweep=True), force=force, pdf=pdf)
    else:
        plan = make_plan(selection)
        if not check:
            build_outputs(plan, resolve_output_directory(out, selection), force=force, pdf=pdf)
    has_succeeded = check_outputs(plan, out or paths.CHECKOUT) if check else bool(plan.jobs)
    report_skipped_runs(plan)
    raise typer.Exit(0 if has_succeeded else 1)


@app.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="An output directory, a checkout or a git revision.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same. Give . for the working tree.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write .html or .md, instead of printing.")] = None,
) -> None:
    """Show what changed: verdicts, headlines, tables, figures and notebooks. Exits with 1 on a difference."""
    try:
        has_differences = compare_versions(old, new, out)
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    raise typer.Exit(int(has_differences))
