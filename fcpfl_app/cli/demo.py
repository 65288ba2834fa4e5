"""fcpfl demo"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.cli.options import ConfigFile, Resume, Settings


def demo(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A new folder, if not one under runs/.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    resume: Resume = False,
) -> None:
    """Train FCPFL on a small corpus of synthetic speech, which is made on first use."""
    from fcpfl_app.base.errors import InputError
    from fcpfl_app.coordinator.run_folder import unused
    from fcpfl_app.corpus.demo import demo_manifest
    from fcpfl_app.launch.launcher import configure, launch

    if resume and out is None:
        raise InputError("--resume needs the run's folder. Add --out RUN.")
    chosen = configure(
        context.obj, None, out or unused(Path("runs/demo")), config, settings, resume
    )
    print("Preparing the demo corpus (synthetic speech)", file=sys.stderr)
    print(f"Its manifest is {demo_manifest()}", file=sys.stderr)
    launch(chosen, context.obj)
