"""Implements `risksets run --sweep`: one run for each value of a parameter, and each table stacked over the values."""

from collections import defaultdict
from pathlib import Path

from risksets.errors import InputError
from risksets.runner.csv_tables import CsvTable, read_csv_table, write_csv_rows
from risksets.runner.manifest import read_output_manifest
from risksets.runner.plan import Plan, Selection, make_plan
from risksets.runner.run import build_outputs
from risksets.runner.workspace import open_workspace

SWEEP_DIRECTORY = "sweep"
MAX_SWEEP_VALUES = 100


def make_sweep_plans(selection: Selection, name: str, values_text: str) -> dict[str, Plan]:
    """A plan for each of the comma-separated values, by the value's canonical text. All are validated first."""
    texts = [text.strip() for text in values_text.split(",")]
    if name in selection.parameters:
        raise InputError(f"--sweep and -p must name different parameters; got {name} in both.")
    if len(texts) > MAX_SWEEP_VALUES:
        raise InputError(f"--sweep takes at most {MAX_SWEEP_VALUES} values; got {len(texts)}.")
    plans = [make_plan(selection._replace(parameters={**selection.parameters, name: text})) for text in texts]
    return {str(plan.parameters[name]): plan for plan in plans}


def run_sweep(plans: dict[str, Plan], name: str, output_directory: Path, *, force: bool, pdf: bool) -> None:
    tables: dict[str, dict[str, CsvTable]] = defaultdict(dict)
    for value, plan in plans.items():
        directory = output_directory / f"{name}={value}"
        build_outputs(plan, directory, force=force, pdf=pdf, cache_root=output_directory)
        for record in read_output_manifest(directory).jobs.values():  # Those of earlier sweeps too.
            for file in record.outputs:
                if file.startswith("tables/") and (directory / file).is_file():
                    tables[file.removeprefix("tables/")][value] = read_csv_table(directory / file)
    if not tables:
        return
    with open_workspace(output_directory, plan.input_paths) as workspace:
        for file, by_value in tables.items():
            write_csv_rows(workspace.stage_file(f"{SWEEP_DIRECTORY}/{file}"), stack_tables(name, by_value))
        workspace.publish_files(file for file in workspace.manifest.files if file.startswith(f"{SWEEP_DIRECTORY}/"))
    print(f"Stacked {len(tables)} tables in {output_directory / SWEEP_DIRECTORY}")


def stack_tables(name: str, tables: dict[str, CsvTable]) -> list[list[str]]:
    """A header and the rows of all `tables`, after a first column `name`. Their columns can differ with its value."""
    columns = list(dict.fromkeys(column for table in tables.values() for column in table.columns))
    rows = [[value, *row] for value, table in tables.items() for row in table.select_columns(columns)]
    return [[name, *(heading for heading, _ in columns)], *rows]
