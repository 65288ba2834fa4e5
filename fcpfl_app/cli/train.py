"""fcpfl train"""

from typing import Annotated

import typer

from fcpfl_app.cli.options import ConfigFile, Manifest, Out, Resume, Settings, SuperLink


def train(
    context: typer.Context,
    out: Out,
    manifest: Manifest = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="The method, if not fcpfl.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Resume = False,
    superlink: SuperLink = None,
) -> None:
    """Train a recogniser on real sites, or on a manifest whose sites are simulated here."""
    from fcpfl_app.launch.launcher import configure, launch, need_data

    need_data(manifest, superlink)
    chosen = {} if method is None else {"method": method, "methods": ""}
    launch(
        configure(context.obj, manifest, out, config, settings, resume, chosen),
        context.obj,
        superlink,
    )
