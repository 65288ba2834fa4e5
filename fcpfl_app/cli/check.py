"""fcpfl check"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.base.errors import InputError
from fcpfl_app.cli.options import ConfigFile, Settings, config_sources


def check(
    manifest: Annotated[Path, typer.Argument(metavar="MANIFEST", help="CSV, TSV, xlsx or JSONL.")],
    as_json: Annotated[bool, typer.Option("--json", help="One object, for scripts.")] = False,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="asr or screening, if not the columns' own.")
    ] = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Judge the rows as this real site would.")
    ] = None,
    min_speakers: Annotated[
        int, typer.Option(metavar="N", min=1, help="With --site: the policy's min-speakers.")
    ] = 3,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Count a manifest's speech, and list the rows that cannot be used. It changes nothing."""
    from fcpfl_app import api
    from fcpfl_app.cli import check_summary, progress

    with progress.bar() as show:
        result = api.check(
            manifest,
            task=task,
            site=site,
            min_speakers=min_speakers,
            config=config_sources(config, settings),
            progress=show,
        )
    check_summary.show(result, as_json=as_json)
    if result.problems:
        raise InputError(f"Training would refuse this manifest. {result.problems[0]}")
