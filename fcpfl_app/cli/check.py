"""fcpfl check"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.base.errors import InputError
from fcpfl_app.cli.options import ConfigFile, Settings


def check(
    context: typer.Context,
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
    from fcpfl_app.base.choices import check_choice
    from fcpfl_app.config.layers import parse_setting, read_layer, resolve

    if task is not None:
        check_choice("task", task, ("asr", "screening"))
    layers = [read_layer(config) if config else {}, dict(map(parse_setting, settings or []))]
    resolved = resolve(layers, context.obj)
    if task is None and any("task" in layer for layer in layers):
        task = resolved.task
    from fcpfl_app.cli import check_summary
    from fcpfl_app.site.checking import findings

    place = findings.Site(site, min_speakers) if site else None
    found = findings.examine(manifest, task, resolved, place)
    check_summary.show(found, as_json=as_json)
    if found.problems:
        raise InputError(f"Training would refuse this manifest. {found.problems[0]}")
