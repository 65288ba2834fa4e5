"""fcpfl compare"""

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


def compare(
    out: Out,
    manifest: Manifest = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="These methods, and not all of them.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
    resume: Resume = False,
    superlink: SuperLink = None,
    ray_cluster: RayCluster = None,
) -> None:
    """Train several methods on the same splits, seeds and budget, and compare them."""
    from fcpfl_app import api
    from fcpfl_app.cli import display, progress

    with progress.shown() as show:
        run = api.compare(
            manifest,
            out=out,
            methods=methods,
            config=config_sources(config, settings, vocabulary),
            resume=resume,
            superlink=superlink,
            ray_cluster=ray_cluster,
            progress=show,
        )
    display.show(run.results)
