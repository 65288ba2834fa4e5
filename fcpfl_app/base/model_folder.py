"""What the exported models of both tasks have in common."""

from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned
from fcpfl_app.base.values import Value

FORMAT = 2
_CARD = "model.json"
# transformers loads this folder, so its name says that it is not the result.
BACKBONE, _EARLIER_BACKBONE = "untrained-backbone", "backbone"
_COMMANDS = {"asr": "transcribe", "screening": "predict"}
C = TypeVar("C", bound=Value)


def weights_path(folder: Path, number: int) -> Path:
    return folder / f"model-{number}.safetensors"


def is_exported(folder: Path) -> bool:
    return (folder / _CARD).is_file()


def backbone_in(folder: Path) -> Path:
    earlier = folder / _EARLIER_BACKBONE
    return earlier if earlier.is_dir() else folder / BACKBONE


def followed(path: Path) -> Path:
    """A script may still ask for a model's backbone by its earlier name."""
    moved = path.name == _EARLIER_BACKBONE and is_exported(path.parent)
    return backbone_in(path.parent) if moved else path


def _read_card(folder: Path) -> tuple[int, dict[str, Any]]:
    if not is_exported(folder):
        inside = folder / "model"
        cure = f"Give {inside}." if inside.is_dir() else "Give the model folder of a finished run."
        raise InputError(f"{folder} is not an exported model. {cure}")
    content = read_versioned(folder / _CARD, FORMAT, {1: lambda old: old | {"format": 1}})
    return content.pop("format", FORMAT), content


def format_of(folder: Path) -> int:
    return _read_card(folder)[0]


def task_of(folder: Path) -> Literal["asr", "screening"]:
    """The task of an exported model. Raises InputError if the folder holds none."""
    return "screening" if _read_card(folder)[1].get("task") == "screening" else "asr"


def card_of(folder: Path, kind: type[C], task: str) -> C:
    content = _read_card(folder)[1]
    if (found := content.get("task", "asr")) != task and found in _COMMANDS:
        raise InputError(f"{folder} is a model for {found}. Use fcpfl {_COMMANDS[found]}.")
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{folder / _CARD} is damaged. Restore it from a copy.") from error


MODEL, OWN_MODEL = "model", "own-model"  # the second is a site's, and stays there
EXPORT = "export.json"  # in a folder for other programs
NOTICE = "PATIENT-DATA.txt"
