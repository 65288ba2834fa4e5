"""fcpfl report"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder
from fcpfl_app.base.writable import check_free, check_writable
from fcpfl_app.cli.options import print_note


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="A run folder, or several to compare.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder. Several runs need one.")
    ] = None,
) -> None:
    """Rebuild a run's report, tables and figures, or set several runs side by side."""
    from fcpfl_app.metrics.results import load_results
    from fcpfl_app.report import side_by_side
    from fcpfl_app.report.page import write_report

    results = dict(zip(side_by_side.names_of(runs), map(load_results, runs), strict=True))
    first = next(iter(results.values()))
    if out is None:
        if len(runs) > 1:
            raise InputError("Several runs get a page of their own. Add --out with a new folder.")
        check_writable(runs[0], cure="Add --out with a new folder")
        print(write_report(runs[0], first, print_note))
        return
    check_free(out)
    with atomic_folder(out) as new:
        if len(runs) > 1:
            side_by_side.write(new, results)
        else:
            write_report(new, first)
    print(out / "report.html")
