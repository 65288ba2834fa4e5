"""fcpfl transcribe"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.errors import InputError


def transcribe(
    model: Annotated[Path, typer.Argument(metavar="RUN/model", help="An exported model.")],
    audio: Annotated[
        list[str], typer.Argument(metavar="AUDIO...", help="Recordings of any length.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="One object per line, with cluster memberships.")
    ] = False,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu or cuda.")] = "auto",
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model, if each site has its own.")
    ] = None,
) -> None:
    """Transcribe recordings with an exported model."""
    from fcpfl_app.asr.export import read_card
    from fcpfl_app.config import check_choice

    check_choice("device", device, ("auto", "cpu", "cuda"))
    synthetic = read_card(model).synthetic
    from fcpfl_app.asr.transcriber import Transcriber  # slow, so after the quick checks

    transcriber = Transcriber(model, device, site)
    if synthetic:
        print("This model was trained on synthetic speech.", file=sys.stderr)
    failed = False
    for name in audio:
        try:
            transcript = transcriber.transcribe(Path(name))
        except InputError as error:  # one bad file should not cost the rest
            print(f"Error: {error}", file=sys.stderr)
            failed = True
            continue
        if as_json:
            line = json.dumps({"audio": name, **asdict(transcript), "synthetic_model": synthetic})
        else:
            line = f"{name}\t{transcript.text}" if len(audio) > 1 else transcript.text
        print(line, flush=True)
    if failed:
        raise typer.Exit(2)
