"""The recogniser families, and finding a pre-trained model of any of them."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.model_folder import backbone_in, followed
from fcpfl_app.speech import hub
from fcpfl_app.speech.backbone import CURE, Backbone, read_json, weight_files

_WAV2VEC2 = "fcpfl_app.speech.wav2vec2.backbone:Wav2Vec2Backbone"
# By transformers' model type. A family is imported only when a model of it is used.
FAMILIES = dict.fromkeys(("wav2vec2", "data2vec-audio", "hubert", "wavlm"), _WAV2VEC2) | {
    "parakeet_ctc": "fcpfl_app.speech.parakeet.backbone:ParakeetBackbone",
    "whisper": "fcpfl_app.speech.whisper.backbone:WhisperBackbone",
}


def _config(folder: Path, name: str) -> dict[str, Any]:
    config = read_json(folder / "config.json")
    if (model_type := str(config.get("model_type"))) not in FAMILIES:
        raise InputError(
            f"{name} is a {model_type} model, which fcpfl does not support, so choose a "
            "Parakeet CTC model, a Whisper model or a CTC model of the wav2vec2 family."
        )
    return config


def find(name: str, *, download: bool = True) -> Backbone:
    """`name` is a folder, or a model's name on the hub."""
    folder = followed(Path(name).expanduser())
    if not folder.is_dir():
        folder = hub.folder_of(name, download, lambda folder: _config(folder, name))
    config = _config(folder, name)
    if not weight_files(folder):
        raise InputError(f"{folder} holds no model.safetensors, {CURE}")
    family: type[Backbone] = resolve_name(FAMILIES[config["model_type"]])
    return family.read(folder, config, name)


def exported_with(model: Path) -> Backbone:
    """The copy inside an exported model's folder."""
    if not (folder := backbone_in(model)).is_dir():
        raise InputError(f"{folder} is missing. Copy the whole model folder.")
    return find(str(folder.absolute()))  # it may be read after a change of folder
