"""fcpfl train"""

from typing import Annotated

import typer

from fcpfl_app.cli.options import ConfigFile, Manifest, Out, Resume, Settings


def train(
    context: typer.Context,
    manifest: Manifest,
    out: Out,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="The method, if not fcpfl.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Resume = False,
) -> None:
    """Train a recogniser on a manifest, simulating its sites on this machine."""
    from fcpfl_app.cli.launcher import configure, launch

    chosen = {} if method is None else {"method": method, "methods": ""}
    launch(configure(context.obj, manifest, out, config, settings, resume, chosen), context.obj)
