"""fcpfl screen"""

import typer

from fcpfl_app.cli.options import ConfigFile, Manifest, Out, Resume, Settings, SuperLink


def screen(
    context: typer.Context,
    out: Out,
    manifest: Manifest = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Resume = False,
    superlink: SuperLink = None,
) -> None:
    """Classify recordings by label, with centralised, local, federated and personalised models."""
    from fcpfl_app.launch.launcher import configure, launch, need_data

    need_data(manifest, superlink)
    chosen = configure(context.obj, manifest, out, config, settings, resume, {"task": "screening"})
    launch(chosen, context.obj, superlink)
