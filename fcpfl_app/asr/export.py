"""The exported model: a folder of safetensors and JSON that needs nothing else."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from fcpfl_app.asr.backbone import Backbone, weight_files
from fcpfl_app.asr.spec import ModelSpec
from fcpfl_app.clustering.router import Router
from fcpfl_app.errors import InputError
from fcpfl_app.files import atomic_folder, read_versioned, write_atomically, write_versioned
from fcpfl_app.values import Value, Weights

FORMAT = 1
_COMMANDS = {"asr": "transcribe", "screening": "predict"}
C = TypeVar("C", bound=Value)


class Card(Value):
    method: str
    synthetic: bool
    model: ModelSpec
    router: Router
    # Which weights file serves each cluster: for everyone, or by site where the method differs.
    slots: list[int] | dict[str, list[int]]


def write_weights(path: Path, weights: Weights) -> None:
    write_atomically(path, save(weights))


def read_weights(path: Path) -> Weights:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged. Restore it from a copy.") from error


def weights_path(folder: Path, slot: int) -> Path:
    return folder / f"model-{slot}.safetensors"


def export(folder: Path, card: Card, backbone: Backbone, models: Iterable[Weights]) -> None:
    with atomic_folder(folder) as new:
        copy_backbone(backbone, new / "backbone")
        for slot, weights in enumerate(models):
            write_weights(weights_path(new, slot), weights)
        write_versioned(new / "model.json", FORMAT, card.model_dump(mode="json"))


def copy_backbone(backbone: Backbone, folder: Path) -> None:
    folder.mkdir()
    weights = weight_files(backbone.folder)
    if weights[0].suffix != ".safetensors":
        from fcpfl_app.asr.recogniser import load_network

        load_network(backbone).save_pretrained(folder)
        weights = []
    # By name: a user's model folder may hold other things too.
    for pattern in ("*config.json", "vocab.json", "*tokens*.json", "*.safetensors.index.json"):
        for path in backbone.folder.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    for path in weights:
        shutil.copyfile(path, folder / path.name)


def read_card(folder: Path) -> Card:
    return card_of(folder, Card, "asr")


def card_of(folder: Path, kind: type[C], task: str) -> C:
    path = folder / "model.json"
    if not path.is_file():
        inside = folder / "model"
        cure = f"Give {inside}." if inside.is_dir() else "Give the model folder of a finished run."
        raise InputError(f"{folder} is not an exported model. {cure}")
    content = read_versioned(path, FORMAT)
    if (found := content.get("task", "asr")) != task and found in _COMMANDS:
        raise InputError(f"{folder} is a model for {found}. Use fcpfl {_COMMANDS[found]}.")
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Restore it from a copy.") from error
