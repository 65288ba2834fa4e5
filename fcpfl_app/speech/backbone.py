"""Finding a pre-trained model and reading its description, without importing torch."""

import hashlib
import json
import math
import re
import shutil
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import content_hash
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.alphabet import Alphabet

ARCHITECTURES = ("wav2vec2", "data2vec-audio", "hubert", "wavlm")
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_CURE = "Set backbone to a Hugging Face CTC model of the wav2vec2 family, by name or folder."


@dataclass(frozen=True)
class Backbone:
    folder: Path
    config: dict[str, Any]
    alphabet: Alphabet
    normalises_input: bool

    @property
    def layers(self) -> int:
        return int(self.config["num_hidden_layers"])

    @property
    def frame_seconds(self) -> float:
        return float(math.prod(self.config["conv_stride"]) / RATE)

    @property
    def receptive_field(self) -> int:
        """The fewest samples that give a frame."""
        samples = 1
        for kernel, stride in reversed(self._convolutions):
            samples = (samples - 1) * stride + kernel
        return samples

    def frames(self, samples: int) -> int:
        length = max(samples, self.receptive_field)
        for kernel, stride in self._convolutions:
            length = (length - kernel) // stride + 1
        return length

    @property
    def _convolutions(self) -> list[tuple[int, int]]:
        return list(zip(self.config["conv_kernel"], self.config["conv_stride"], strict=True))

    @cached_property
    def digest(self) -> str:
        """Identifies the model by content, since one name can mean different weights."""
        digest = hashlib.sha256(
            json.dumps([self.config, self.alphabet.ids, self.normalises_input]).encode()
        )
        for path in weight_files(self.folder):
            digest.update(content_hash(path).encode())
        return digest.hexdigest()


def weight_files(folder: Path) -> list[Path]:
    return next((found for kind in _WEIGHT_FILES if (found := sorted(folder.glob(kind)))), [])


def find(name: str, *, download: bool = True) -> Backbone:
    """A folder, or a model hub name, which is downloaded only if it is not on this machine."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _from_hub(name, download)
    config = _json(folder / "config.json")
    if config.get("model_type") not in ARCHITECTURES:
        raise InputError(f"{name} is a {config.get('model_type')} model. {_CURE}")
    if config.get("add_adapter") or config.get("adapter_attn_dim"):
        raise InputError(f"{name} has adapter layers of its own, which fcpfl cannot train. {_CURE}")
    if not weight_files(folder):
        raise InputError(f"{folder} holds no model.safetensors. {_CURE}")
    vocabulary = _json(folder / "vocab.json")
    tokenizer = _json(folder / "tokenizer_config.json")
    delimiter = tokenizer.get("word_delimiter_token") or "|"
    if not isinstance(delimiter, str):
        delimiter = delimiter["content"]
    if delimiter not in vocabulary:
        raise InputError(f"{name} does not write words letter by letter. {_CURE}")
    extractor = _extractor(folder)
    if extractor.get("sampling_rate", RATE) != RATE:
        raise InputError(f"{name} does not take {RATE} Hz audio. {_CURE}")
    alphabet = Alphabet(vocabulary, config["pad_token_id"], delimiter)
    return Backbone(folder, config, alphabet, extractor.get("do_normalize", True))


def _extractor(folder: Path) -> dict[str, Any]:
    # transformers 5 saves a processor's extractor inside processor_config.json.
    nested = folder / "processor_config.json"
    if nested.exists() and (extractor := _json(nested).get("feature_extractor")):
        return dict(extractor)
    return _json(folder / "preprocessor_config.json")


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or unreadable. {_CURE}") from error


def _complete(folder: Path) -> bool:
    """Other tools, and downloads that were cut short, leave only some of a model's files."""
    weights = weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    described = ("vocab.json", "tokenizer_config.json", "*processor_config.json")
    return len(weights) >= (int(shards[1]) if shards else 1) and all(
        any(folder.glob(pattern)) for pattern in described
    )


def _from_hub(name: str, download: bool) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and _complete(Path(cached).parent):
            return Path(cached).parent
        fetch = partial(snapshot_download, name, local_files_only=not download)
        folder = Path(str(fetch(allow_patterns=["*.json"])))
        for kind in _WEIGHT_FILES:
            if not _complete(folder):
                fetch(allow_patterns=[kind])
    except Exception as error:  # the hub client raises OS, value and HTTP errors of many kinds
        raise InputError(
            f"The backbone {name!r} is not a folder and could not be downloaded "
            f"({type(error).__name__}). Check the name and the connection, or give a folder."
        ) from error
    return folder


def copy_backbone(backbone: Backbone, folder: Path) -> None:
    folder.mkdir()
    weights = weight_files(backbone.folder)
    if weights[0].suffix != ".safetensors":
        from fcpfl_app.speech.recogniser import load_network

        load_network(backbone).save_pretrained(folder)
        weights = []
    # By name: a user's model folder may hold other things too.
    for pattern in ("*config.json", "vocab.json", "*tokens*.json", "*.safetensors.index.json"):
        for path in backbone.folder.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    for path in weights:
        shutil.copyfile(path, folder / path.name)
