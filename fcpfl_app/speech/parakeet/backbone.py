"""A Parakeet CTC model's word pieces and frame rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tokenizers import Tokenizer

from fcpfl_app.corpus import languages
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.alphabet import Alphabet
from fcpfl_app.speech.backbone import (
    CtcBackbone,
    FrameWord,
    frames_needed,
    read_extractor,
    read_tokenizer,
)
from fcpfl_app.speech.spec import ModelSpec

if TYPE_CHECKING:
    from fcpfl_app.speech.parakeet.recogniser import ParakeetRecogniser

_WORD_START = "\u2581"
_MARGIN = 0.15  # seconds of silence that trimming leaves
_FASTEST_SPEECH = 8  # word pieces a second
_FEWEST_STEPS = 2  # the features are divided by their spread, which one step does not have


@dataclass(frozen=True)
class ParakeetBackbone(CtcBackbone):
    tokenizer: Tokenizer
    extractor: dict[str, Any]

    family = "parakeet"
    files = ("*config.json", "tokenizer.json", "*tokens*.json")

    @classmethod
    def read(cls, folder: Path, config: dict[str, Any], name: str) -> Self:
        tokenizer, extractor = read_tokenizer(folder), read_extractor(folder, name)
        letters = frozenset("".join(_pieces(tokenizer).values())) - {" "}
        return cls(folder, config, Alphabet(letters), tokenizer, extractor)

    def load(self, spec: ModelSpec, device: str) -> "ParakeetRecogniser":
        from fcpfl_app.speech.parakeet.recogniser import ParakeetRecogniser

        return ParakeetRecogniser(self, spec, device)

    def knows(self, language: str) -> bool:
        """Word pieces without one accent are English ones."""
        if self.default_language:
            return languages.base(language) == self.default_language
        return super().knows(language)

    @property
    def layers(self) -> int:
        return int(self.config["encoder_config"]["num_hidden_layers"])

    @property
    def embedding_width(self) -> int:
        return int(self.config["encoder_config"]["hidden_size"])

    @property
    def identity(self) -> list[Any]:
        return [self.config, self.tokens, self.extractor]

    @cached_property
    def tokens(self) -> list[str]:
        pieces = _pieces(self.tokenizer)
        return [pieces.get(symbol, "") for symbol in range(self.symbols)]

    @property
    def _hop(self) -> int:
        """Samples in one step of the spectrogram."""
        return int(self.extractor.get("hop_length", 160))

    @property
    def _subsampling(self) -> int:
        return int(self.config["encoder_config"]["subsampling_factor"])

    @property
    def fewest_samples(self) -> int:
        return _FEWEST_STEPS * self._hop

    @property
    def frame_seconds(self) -> float:
        return self._hop * self._subsampling / RATE

    def _steps(self, samples: int) -> int:
        return max(samples // self._hop, _FEWEST_STEPS)

    def frames_of(self, steps: int) -> int:
        return -(-steps // self._subsampling)

    def fits(self, normalised: str, samples: int) -> bool:
        needed = frames_needed(self.target(normalised, samples))
        return needed <= self.frames_of(self._steps(samples))

    def target(self, normalised: str, samples: int) -> list[int]:
        return list(self.tokenizer.encode(normalised, add_special_tokens=False).ids)

    def trim(
        self, samples: int, target: Sequence[int], speech: tuple[float, float] | None
    ) -> tuple[slice, float]:
        kept, step = range(self._steps(samples)), self._hop / RATE
        if speech:
            inner = kept[
                max(0, int((speech[0] - _MARGIN) / step)) : int((speech[1] + _MARGIN) / step)
            ]
            # Too little left for the text means that a loud noise was taken for the speech.
            fits = self.frames_of(len(inner)) >= max(1, frames_needed(target))
            if fits and len(inner) * step >= len(target) / _FASTEST_SPEECH:
                kept = inner
        return slice(kept.start, kept.stop), len(kept) * step

    def words(self, path: Sequence[int], pause: int | None = None) -> list[FrameWord]:
        words, frame, parted = list[FrameWord](), 0, True
        for symbol, run in groupby(path):
            length, piece = len(list(run)), self.tokens[symbol]
            is_pause = symbol == self.blank and pause is not None and length >= pause
            parted = parted or is_pause or piece.startswith(" ")
            if text := piece.strip():
                begun = FrameWord("", frame, frame) if parted else words.pop()
                words.append(FrameWord(begun.text + text, begun.first_frame, frame + length - 1))
                parted = False
            frame += length
        return words


def _pieces(tokenizer: Tokenizer) -> dict[int, str]:
    """Those that are speech, which the blank and <unk> are not."""
    special = {i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    return {
        symbol: piece.replace(_WORD_START, " ")
        for piece, symbol in tokenizer.get_vocab().items()
        if symbol not in special
    }
