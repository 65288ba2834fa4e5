"""fcpfl transcribe"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.cli.options import (
    ConfigFile,
    Device,
    Patient,
    Recogniser,
    Settings,
    Site,
    Vocabulary,
    config_sources,
    each_recording,
    print_note,
)


def transcribe(
    model: Recogniser,
    audio: Annotated[
        list[str], typer.Argument(metavar="AUDIO...", help="Recordings of any length.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="One object per line, with cluster memberships.")
    ] = False,
    device: Device = "auto",
    site: Site = None,
    patient: Patient = None,
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
) -> None:
    """Transcribe recordings with an exported model or a stock one."""
    from fcpfl_app import api
    from fcpfl_app.api.recognisers import Source
    from fcpfl_app.recognition.export import read_card

    sources = config_sources(config, settings, vocabulary)
    if folder := Source.of(model).exported:
        read_card(folder)  # it refuses a classifier
    from fcpfl_app.speech import hardware  # it imports torch, so after the quick checks

    hardware.tune_memory()
    recogniser = api.load(
        model, device=device, site=site, patient=patient, config=sources, progress=print_note
    )
    synthetic = recogniser.synthetic
    if synthetic:
        print("This model was trained on synthetic speech.", file=sys.stderr)

    def line(name: str) -> str:
        transcript = recogniser.transcribe(Path(name))
        if as_json:
            return json.dumps({"audio": name, **asdict(transcript), "synthetic_model": synthetic})
        return f"{name}\t{transcript.text}" if len(audio) > 1 else transcript.text

    each_recording(audio, line)
