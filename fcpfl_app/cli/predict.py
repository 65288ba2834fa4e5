"""fcpfl predict"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.cli.options import Device, ModelFolder, each_recording


def predict(
    model: ModelFolder,
    audio: Annotated[
        list[str], typer.Argument(metavar="AUDIO...", help="Recordings of one voice.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="One object per line.")] = False,
    device: Device = "auto",
) -> None:
    """Give each label's probability from an exported model. For research, not for diagnosis."""
    from fcpfl_app import api
    from fcpfl_app.base.model_folder import card_of
    from fcpfl_app.screening.export import Card
    from fcpfl_app.screening.names import needs_backbone

    if needs_backbone(card_of(model, Card, "screening").features):  # the others do without torch
        from fcpfl_app.speech import hardware

        hardware.tune_memory()
    classifier = api.load(model, device=device)
    synthetic = classifier.synthetic
    print("For research only: this is not a diagnosis.", file=sys.stderr)
    if synthetic:
        print("This model was trained on synthetic speech.", file=sys.stderr)

    def line(name: str) -> str:
        prediction = classifier.predict(Path(name))
        label, chances = prediction.label, prediction.probabilities
        if as_json:
            found = {"label": label, "probabilities": chances, "synthetic_model": synthetic}
            return json.dumps({"audio": name, **found})
        return "\t".join([name, label, ", ".join(f"{k} {p:.3f}" for k, p in chances.items())])

    each_recording(audio, line)
