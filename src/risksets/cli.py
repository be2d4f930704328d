"""The `risksets` command."""

import gc
import signal
import sys

import typer

from risksets.agency import commands as agency_commands
from risksets.errors import InputError, NotebookExecutionError
from risksets.runner import commands as runner_commands

app = typer.Typer(
    help="Replicate two studies of criminal-justice risk scores, or apply the method to your own file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


app.add_typer(runner_commands.app)
app.add_typer(agency_commands.app)


def main() -> None:
    # Raise KeyboardInterrupt on both signals so that cleanup runs, including in a shell script's background job.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    # Garbage collection during imports and shutdown would otherwise take much of a short command's run time.
    gc.set_threshold(100_000)
    # If it can, jsonschema imports this validator of IRIs, which takes a second. The notebook schema has no IRI.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        app()
    except (InputError, NotebookExecutionError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()
