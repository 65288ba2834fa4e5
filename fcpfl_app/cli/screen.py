"""fcpfl screen"""

from fcpfl_app.cli.options import (
    ConfigFile,
    Manifest,
    Out,
    RayCluster,
    Resume,
    Settings,
    SuperLink,
    config_sources,
)


def screen(
    out: Out,
    manifest: Manifest = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Resume = False,
    superlink: SuperLink = None,
    ray_cluster: RayCluster = None,
) -> None:
    """Classify recordings by label, with centralised, local, federated and personalised models."""
    from fcpfl_app import api
    from fcpfl_app.cli import display, progress

    with progress.shown() as show:
        run = api.screen(
            manifest,
            out=out,
            config=config_sources(config, settings),
            resume=resume,
            superlink=superlink,
            ray_cluster=ray_cluster,
            progress=show,
        )
    display.show(run.results)
