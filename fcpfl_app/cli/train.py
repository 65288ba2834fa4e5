"""fcpfl train"""

from typing import Annotated

import typer

from fcpfl_app.cli.options import (
    ConfigFile,
    Manifest,
    Out,
    RayCluster,
    Resume,
    Settings,
    SuperLink,
    Vocabulary,
    config_sources,
)


def train(
    out: Out,
    manifest: Manifest = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="The method, if not fcpfl.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
    resume: Resume = False,
    superlink: SuperLink = None,
    ray_cluster: RayCluster = None,
) -> None:
    """Train a recogniser on real sites, or on a manifest whose sites are simulated here."""
    from fcpfl_app import api
    from fcpfl_app.cli import display, progress

    with progress.shown() as show:
        run = api.train(
            manifest,
            out=out,
            method=method,
            config=config_sources(config, settings, vocabulary),
            resume=resume,
            superlink=superlink,
            ray_cluster=ray_cluster,
            progress=show,
        )
    display.show(run.results)
