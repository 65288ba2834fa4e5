"""A pre-trained sentence encoder, for what a transcript means."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import content_hash
from fcpfl_app.base.values import Floats
from fcpfl_app.speech import hub
from fcpfl_app.speech.backbone import read_json, read_tokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"  # Apache-2.0, for English
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_MOST_TOKENS = 128


@dataclass(frozen=True)
class SentenceModel:
    folder: Path

    @cached_property
    def digest(self) -> str:
        hashes = (content_hash(self.folder / name) for name in _FILES)
        return hashlib.sha256("".join(hashes).encode()).hexdigest()

    @property
    def width(self) -> int:
        return int(read_json(self.folder / "config.json")["hidden_size"])

    def copy_to(self, folder: Path) -> None:
        folder.mkdir()
        for name in _FILES:
            shutil.copyfile(self.folder / name, folder / name)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from fcpfl_app.speech.loading import load_encoder  # it loads torch

        tokenizer = read_tokenizer(self.folder)
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MOST_TOKENS)
        return tokenizer, load_encoder(self.folder)

    def embed(self, sentences: Sequence[str]) -> Floats:
        """The mean of the sentences' unit vectors, each of which is its tokens' mean state."""
        import torch

        (tokenizer, network), total = self._loaded, np.zeros(self.width)
        for sentence in sentences:
            with torch.inference_mode():
                states = network(torch.tensor([tokenizer.encode(sentence).ids])).last_hidden_state
            vector = states[0].mean(0).numpy()
            total += vector / np.linalg.norm(vector)
        return total / max(1, len(sentences))


def find(name: str, *, download: bool = True) -> SentenceModel:
    """`name` is a folder, or a model's name on the hub."""
    folder = Path(name).expanduser()
    return in_folder(folder if folder.is_dir() else hub.folder_with(name, _FILES, download))


def in_folder(folder: Path) -> SentenceModel:
    for file in _FILES:
        if not (folder / file).is_file():
            raise InputError(f"The sentence model {folder} has no {file}. Copy the whole folder.")
    return SentenceModel(folder.absolute())
