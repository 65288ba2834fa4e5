"""fcpfl transcribe"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.cli.options import Device, ModelFolder, each_recording


def transcribe(
    model: ModelFolder,
    audio: Annotated[
        list[str], typer.Argument(metavar="AUDIO...", help="Recordings of any length.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="One object per line, with cluster memberships.")
    ] = False,
    device: Device = "auto",
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model, if each site has its own.")
    ] = None,
) -> None:
    """Transcribe recordings with an exported model."""
    from fcpfl_app import api
    from fcpfl_app.recognition.export import read_card

    synthetic = read_card(model).synthetic  # it also refuses a classifier
    from fcpfl_app.speech import hardware  # it imports torch, so after the quick check

    hardware.tune_memory()
    recogniser = api.load(model, device=device, site=site)
    if synthetic:
        print("This model was trained on synthetic speech.", file=sys.stderr)

    def line(name: str) -> str:
        transcript = recogniser.transcribe(Path(name))
        if as_json:
            return json.dumps({"audio": name, **asdict(transcript), "synthetic_model": synthetic})
        return f"{name}\t{transcript.text}" if len(audio) > 1 else transcript.text

    each_recording(audio, line)
