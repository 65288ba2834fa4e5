"""The exported model: a folder of safetensors and JSON that needs nothing else."""

from collections.abc import Iterable
from pathlib import Path

from fcpfl_app.base.files import atomic_folder, write_versioned
from fcpfl_app.base.model_folder import FORMAT, card_of, weights_path
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.base.weights import write_weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.speech.backbone import Backbone, copy_backbone
from fcpfl_app.speech.spec import ModelSpec


class Card(Value):
    method: str
    synthetic: bool
    model: ModelSpec
    router: Router
    # Which weights file serves each cluster: for everyone, or by site where the method differs.
    slots: list[int] | dict[str, list[int]]


def export(folder: Path, card: Card, backbone: Backbone, models: Iterable[Weights]) -> None:
    with atomic_folder(folder) as new:
        copy_backbone(backbone, new / "backbone")
        for slot, weights in enumerate(models):
            write_weights(weights_path(new, slot), weights)
        write_versioned(new / "model.json", FORMAT, card.model_dump(mode="json"))


def read_card(folder: Path) -> Card:
    return card_of(folder, Card, "asr")
