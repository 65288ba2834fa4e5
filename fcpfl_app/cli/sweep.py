"""fcpfl sweep"""

from typing import Annotated

import typer

from fcpfl_app.cli.options import ConfigFile, Manifest, Out, Resume, Settings, SuperLink

_USUAL_METHODS = {"clusters": "fcpfl,cpfl", "features": "fcpfl,cpfl", "proximal-mu": "fedprox"}


def sweep(
    context: typer.Context,
    out: Out,
    over: Annotated[str, typer.Option(metavar="KEY=V1,V2", help="A config key and its values.")],
    manifest: Manifest = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="The methods to train at each value.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Resume = False,
    superlink: SuperLink = None,
) -> None:
    """Train at each value of one config key. Clusters and features get hard beside soft."""
    from fcpfl_app.config.layers import parse_sweep
    from fcpfl_app.launch.launcher import configure, launch, located, need_data

    need_data(manifest, superlink)
    key, values = parse_sweep(over)
    if key == "backbone":
        over = f"backbone={','.join(map(located, values))}"
    chosen = {"sweep": over} | ({} if methods is None else {"methods": methods})
    usual = {"methods": _USUAL_METHODS[key]} if key in _USUAL_METHODS else {}
    launch(
        configure(context.obj, manifest, out, config, settings, resume, chosen, usual),
        context.obj,
        superlink,
    )
