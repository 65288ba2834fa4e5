"""fcpfl sweep"""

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


def sweep(
    out: Out,
    over: Annotated[str, typer.Option(metavar="KEY=V1,V2", help="A config key and its values.")],
    manifest: Manifest = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="The methods to train at each value.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
    resume: Resume = False,
    superlink: SuperLink = None,
    ray_cluster: RayCluster = None,
) -> None:
    """Train at each value of one config key. Clusters and features get hard beside soft."""
    from fcpfl_app import api
    from fcpfl_app.cli import display, progress

    with progress.shown() as show:
        run = api.sweep(
            manifest,
            out=out,
            over=over,
            methods=methods,
            config=config_sources(config, settings, vocabulary),
            resume=resume,
            superlink=superlink,
            ray_cluster=ray_cluster,
            progress=show,
        )
    display.show(run.results)
