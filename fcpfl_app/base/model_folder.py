"""What the exported models of both tasks have in common."""

from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned
from fcpfl_app.base.values import Value

FORMAT = 1
_CARD = "model.json"
_COMMANDS = {"asr": "transcribe", "screening": "predict"}
C = TypeVar("C", bound=Value)


def weights_path(folder: Path, number: int) -> Path:
    return folder / f"model-{number}.safetensors"


def _card_content(folder: Path) -> dict[str, Any]:
    path = folder / _CARD
    if not path.is_file():
        inside = folder / "model"
        cure = f"Give {inside}." if inside.is_dir() else "Give the model folder of a finished run."
        raise InputError(f"{folder} is not an exported model. {cure}")
    return read_versioned(path, FORMAT)


def task_of(folder: Path) -> Literal["asr", "screening"]:
    """The task of an exported model. Raises InputError if the folder holds none."""
    return "screening" if _card_content(folder).get("task") == "screening" else "asr"


def card_of(folder: Path, kind: type[C], task: str) -> C:
    content = _card_content(folder)
    if (found := content.get("task", "asr")) != task and found in _COMMANDS:
        raise InputError(f"{folder} is a model for {found}. Use fcpfl {_COMMANDS[found]}.")
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{folder / _CARD} is damaged. Restore it from a copy.") from error


MODEL = "model"
