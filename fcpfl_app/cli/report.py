"""fcpfl report"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.writable import check_writable


def report(run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]) -> None:
    """Rebuild a run's report.html and CSV tables from its results.json."""
    from fcpfl_app.metrics.results import RESULTS, read_results
    from fcpfl_app.report.page import write_report

    if not (run / RESULTS).is_file():
        raise InputError(f"{run} has no {RESULTS}. Give the folder of a run that has finished.")
    check_writable(run, cure="Use a copy of the folder")
    try:
        print(write_report(run, read_results(run)))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{run / RESULTS} is incomplete ({error!r}). Resume the run to write it again."
        ) from error
