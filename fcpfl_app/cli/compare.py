"""fcpfl compare"""

from typing import Annotated

import typer

from fcpfl_app.cli.options import ConfigFile, Manifest, Out, Resume, Settings, SuperLink


def compare(
    context: typer.Context,
    out: Out,
    manifest: Manifest = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="These methods, and not all of them.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Resume = False,
    superlink: SuperLink = None,
) -> None:
    """Train several methods on the same splits, seeds and budget, and compare them."""
    from fcpfl_app.launch.launcher import configure, launch, need_data

    need_data(manifest, superlink)
    chosen = {} if methods is None else {"methods": methods}
    # cpfl is not in the paper's table. It is the hard twin that sweeps set beside fcpfl.
    skipped = ("cpfl", "centralised") if superlink else ("cpfl",)
    usual = {"methods": ",".join(name for name in context.obj if name not in skipped)}
    launch(
        configure(context.obj, manifest, out, config, settings, resume, chosen, usual),
        context.obj,
        superlink,
    )
