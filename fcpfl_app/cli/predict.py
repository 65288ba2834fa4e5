"""fcpfl predict"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fcpfl_app.cli.options import Device, ModelFolder, each_recording

if TYPE_CHECKING:
    from fcpfl_app.api import Prediction


def predict(
    model: ModelFolder,
    audio: Annotated[
        list[str],
        typer.Argument(metavar="AUDIO...", help="Recordings of one voice each, or transcripts."),
    ],
    person: Annotated[
        bool, typer.Option("--person", help="They are all one person's, so give one answer.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="One object per line.")] = False,
    device: Device = "auto",
) -> None:
    """Give each label's probability, or a score, from a model. For research, not for diagnosis."""
    from fcpfl_app import api
    from fcpfl_app.base.model_folder import card_of
    from fcpfl_app.screening.export import Card

    if (card := card_of(model, Card, "screening")).needs_backbone:  # the others do without torch
        from fcpfl_app.speech import hardware

        hardware.tune_memory()
    classifier, told = api.load(model, device=device), set[str]()
    print("For research only: this is not a diagnosis.", file=sys.stderr)
    if card.synthetic:
        print("This model was trained on synthetic speech.", file=sys.stderr)
    if card.labels and not as_json:
        print(_ABOUT[bool(card.calibration)], file=sys.stderr)

    def line(name: str) -> str:
        found = classifier.predict_person(map(Path, audio if person else [name]))
        for warning in (warning for warning in found.warnings if warning not in told):
            print(f"Warning: {warning}", file=sys.stderr)
        told.update(found.warnings)
        if as_json:
            about = {"audio": audio if person else name, "synthetic_model": card.synthetic}
            return json.dumps(about | asdict(found))
        cells = [card.target, f"{found.score:.2f}"] if card.target else _of_labels(found)
        return "\t".join([name, *cells, *["UNLIKE THE TRAINING DATA"] * found.unlike_training])

    each_recording([f"{len(audio)} together"] if person else audio, line)


_ABOUT = {
    True: "The probabilities are calibrated for people like the training speakers. The label gives "
    "rare diagnoses extra weight, so it need not be the likeliest.",
    False: "This model's probabilities are not calibrated.",
}


def _of_labels(found: "Prediction") -> list[str]:
    chances = found.calibrated or found.probabilities
    return [found.label, ", ".join(f"{label} {chance:.3f}" for label, chance in chances.items())]
