"""What the exported models of both tasks have in common."""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned
from fcpfl_app.base.values import Value

FORMAT = 1
_COMMANDS = {"asr": "transcribe", "screening": "predict"}
C = TypeVar("C", bound=Value)


def weights_path(folder: Path, slot: int) -> Path:
    return folder / f"model-{slot}.safetensors"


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


MODEL = "model"
