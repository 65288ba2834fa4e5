"""The half of a recogniser family that needs no torch: a pre-trained model's files and text.

A family is a subclass of `Backbone` and one of `Recogniser`, listed in `families.py`.
"""

import hashlib
import json
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import content_hash
from fcpfl_app.corpus import languages, text
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.alphabet import Alphabet
from fcpfl_app.speech.spec import ModelSpec

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from fcpfl_app.speech.recogniser import Recogniser

WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
CURE = "so choose a whole Parakeet CTC, Whisper or wav2vec2 CTC model, by name or folder."


@dataclass(frozen=True)
class Backbone(ABC):
    folder: Path
    config: dict[str, Any]
    alphabet: Alphabet

    family: ClassVar[str]  # "wav2vec2", "parakeet" or "whisper"
    loader: ClassVar[str]  # the name of the transformers class that loads the weights
    files: ClassVar[tuple[str, ...]]  # patterns of those that a copy needs beside the weights

    @classmethod
    @abstractmethod
    def read(cls, folder: Path, config: dict[str, Any], name: str) -> Self:
        """Raises InputError, naming `name`, for a model that the family cannot train."""

    @abstractmethod
    def load(self, spec: ModelSpec, device: str) -> "Recogniser": ...

    @property
    def language(self) -> str | None:
        return self.alphabet.language

    @property
    def default_language(self) -> str | None:
        """None if its letters are another language's, since its files do not say which."""
        return languages.ENGLISH if text.are_english(self.alphabet.letters) else None

    def knows(self, language: str) -> bool:
        return language == languages.UNNAMED or self.alphabet.has_script_of(language)

    def speaking(self, language: str | None) -> Self:
        """The same model, for speech in that language. InputError if it does not know it."""
        if language is not None and not self.knows(language := languages.standard(language)):
            raise InputError(
                f"This {self.family} model does not know the language {language!r}, so correct "
                "language or choose a model that does, such as openai/whisper-small, which knows "
                "about a hundred."
            )
        if language == self.language:
            return self
        return replace(self, alphabet=replace(self.alphabet, language=language))

    def scoring_text(self, transcript: str) -> str:
        """The words that are scored. Given a language, they are the same for every backbone."""
        if self.language is None:
            return self.alphabet.normalise(transcript)
        return text.scoring_text(transcript, self.language)

    @property
    def longest_training_seconds(self) -> float:
        return math.inf

    @property
    @abstractmethod
    def layers(self) -> int:
        """How many layers `frozen-layers` counts."""

    @property
    @abstractmethod
    def embedding_width(self) -> int: ...

    @property
    @abstractmethod
    def identity(self) -> list[Any]:
        """All but the weights that decides what the model computes, as JSON values."""

    @abstractmethod
    def fits(self, normalised: str, samples: int) -> bool:
        """Whether the model could write that text for so much audio."""

    @abstractmethod
    def target(self, normalised: str, samples: int) -> list[int]:
        """The tokens that the model is trained to write."""

    def trim(
        self, samples: int, target: Sequence[int], speech: tuple[float, float] | None
    ) -> tuple[slice, float]:
        """The frozen states to train on, and their seconds. `speech` is its start and end."""
        return slice(None), samples / RATE

    @cached_property
    def digest(self) -> str:
        """Identifies the model by content, since one name can mean different weights."""
        digest = hashlib.sha256(json.dumps(self.identity).encode())
        for path in weight_files(self.folder):
            digest.update(content_hash(path).encode())
        return digest.hexdigest()


class FrameWord(NamedTuple):
    text: str
    first_frame: int
    last_frame: int


class CtcBackbone(Backbone):
    """A model that gives posteriors for each frame, which can be mixed and decoded apart."""

    loader = "AutoModelForCTC"

    @property
    def blank(self) -> int:
        return int(self.config["pad_token_id"])

    @property
    def symbols(self) -> int:
        return int(self.config["vocab_size"])

    @property
    @abstractmethod
    def tokens(self) -> list[str]:
        """Each symbol's text. A space is a word boundary, and what is not speech is empty."""

    @property
    @abstractmethod
    def frame_seconds(self) -> float: ...

    @abstractmethod
    def words(self, path: Sequence[int], pause: int | None = None) -> list[FrameWord]:
        """The words of one symbol a frame. A run of `pause` blanks separates words too."""


def frames_needed(target: Sequence[object]) -> int:
    """CTC needs a frame per symbol, and a blank between equal neighbours."""
    return len(target) + sum(a == b for a, b in pairwise(target))


def weight_files(folder: Path) -> list[Path]:
    return next((found for kind in WEIGHT_FILES if (found := sorted(folder.glob(kind)))), [])


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or unreadable, {CURE}") from error


def read_extractor(folder: Path, name: str) -> dict[str, Any]:
    """The feature extractor's settings."""
    # transformers 5 saves a processor's extractor inside processor_config.json.
    nested = folder / "processor_config.json"
    inner = read_json(nested).get("feature_extractor") if nested.exists() else None
    extractor = dict(inner or read_json(folder / "preprocessor_config.json"))
    if extractor.get("sampling_rate", RATE) != RATE:
        raise InputError(f"{name} does not take {RATE} Hz audio, {CURE}")
    return extractor


def read_tokenizer(folder: Path) -> "Tokenizer":
    from tokenizers import Tokenizer

    path = folder / "tokenizer.json"
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises plain exceptions
        raise InputError(f"{path} is missing or unreadable, {CURE}") from error


def copy_backbone(backbone: Backbone, folder: Path) -> None:
    folder.mkdir()
    weights = weight_files(backbone.folder)
    if weights[0].suffix != ".safetensors":
        from fcpfl_app.speech.loading import convert

        convert(backbone, folder)
        weights = []
    # By name: a user's model folder may hold other things too.
    for pattern in (*backbone.files, "*.safetensors.index.json"):
        for path in backbone.folder.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    for path in weights:
        shutil.copyfile(path, folder / path.name)
