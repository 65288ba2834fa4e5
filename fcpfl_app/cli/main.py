"""The `fcpfl` entry point. Commands import what is heavy only when they run."""

import io
import os
import sys
from typing import Annotated

import typer

from fcpfl_app import __version__
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.writable import explain
from fcpfl_app.cli import (
    adapt,
    audit,
    check,
    compare,
    demo,
    deploy,
    evaluate,
    export,
    importing,
    predict,
    report,
    screen,
    sweep,
    train,
    transcribe,
    withdraw,
)

# Rich tracebacks print local variables, which could be a patient's words.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    check.check,
    train.train,
    compare.compare,
    sweep.sweep,
    screen.screen,
    report.report,
    evaluate.evaluate,
    transcribe.transcribe,
    adapt.adapt,
    export.export,
    predict.predict,
    audit.audit,
    withdraw.withdraw,
):
    app.command()(command)
app.command("import")(importing.import_)
app.add_typer(deploy.app, name="deploy")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fcpfl {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Train speech recognisers and classifiers on patients' speech without sharing it."""


def main() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a name with an accent, under an ASCII locale
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, RunError, OSError) as error:
        print(f"Error: {explain(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
