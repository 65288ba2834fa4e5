"""fcpfl report"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.base.writable import check_writable


def report(run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]) -> None:
    """Rebuild a run's report.html and CSV tables from its results.json."""
    from fcpfl_app.metrics.results import load_results
    from fcpfl_app.report.page import write_report

    results = load_results(run)
    check_writable(run, cure="Use a copy of the folder")
    print(write_report(run, results))
