"""fcpfl demo"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.cli.options import ConfigFile, Resume, Settings, Vocabulary, config_sources


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A new folder, if not one under runs/.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
    resume: Resume = False,
) -> None:
    """Train FCPFL on a small corpus of synthetic speech, which is made on first use."""
    from fcpfl_app.api import runs
    from fcpfl_app.cli import display, progress

    with progress.shown() as show:
        run = runs.demo(out, config_sources(config, settings, vocabulary), resume, show)
    display.show(run.results)
