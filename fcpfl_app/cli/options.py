"""The options that every training command takes."""

from pathlib import Path
from typing import Annotated

import typer

Manifest = Annotated[
    Path,
    typer.Argument(metavar="MANIFEST", help="A CSV file with audio, speaker and text columns."),
]
Out = Annotated[Path, typer.Option("--out", metavar="RUN", help="A new folder for the run.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE.toml", help="Config keys from a file.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One config key. Repeatable.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Carry on from the run's last checkpoint.")]
