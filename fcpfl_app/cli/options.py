"""What several commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.base.errors import InputError

Manifest = Annotated[
    Path | None,
    typer.Argument(
        metavar="[MANIFEST]",
        help="A table of recordings. With --superlink, the coordinator's own, if it has any.",
    ),
]
Out = Annotated[Path, typer.Option("--out", metavar="RUN", help="A new folder for the run.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE.toml", help="Config keys from a file.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One config key. Repeatable.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Carry on from the run's last checkpoint.")]
SuperLink = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Run on real sites: a federation's folder, or a Flower connection."
    ),
]
RayCluster = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Simulate on a Ray cluster that is running.")
]
ModelFolder = Annotated[Path, typer.Argument(metavar="RUN/model", help="An exported model.")]
Recogniser = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="An exported model, a transformers folder or a Hugging Face name."
    ),
]
Site = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose model, if each site has its own.")
]
Patient = Annotated[
    str | None, typer.Option(metavar="ID", help="Whose part to use, in a site's own model.")
]
Vocabulary = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Words or phrases to favour, one on each line.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu or cuda.")]


def config_sources(
    file: Path | None, settings: list[str] | None, vocabulary: Path | None = None
) -> list[Path | dict[str, object]]:
    """--config, --set and --vocabulary, as the API's `config`."""
    from fcpfl_app.config.layers import parse_setting

    keys = dict(map(parse_setting, settings or []))
    if vocabulary:
        keys["vocabulary"] = str(
            vocabulary.expanduser().absolute()
        )  # even one that is named "none"
    return [*([file] if file else []), keys]


def print_note(event: object) -> None:
    print(event, file=sys.stderr)


def each_recording(names: list[str], line: Callable[[str], str]) -> None:
    """One bad file should not cost the rest."""
    failed = False
    for name in names:
        try:
            print(line(name), flush=True)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            failed = True
    if failed:
        raise typer.Exit(2)
