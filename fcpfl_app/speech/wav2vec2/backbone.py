"""A wav2vec2 model's letters and frame rate."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.alphabet import Alphabet
from fcpfl_app.speech.backbone import (
    CURE,
    CtcBackbone,
    FrameWord,
    frames_needed,
    read_extractor,
    read_json,
)
from fcpfl_app.speech.spec import ModelSpec

if TYPE_CHECKING:
    from fcpfl_app.speech.wav2vec2.recogniser import Wav2Vec2Recogniser

_MARGIN = 0.15  # seconds of silence that trimming leaves
_FASTEST_SPEECH = 20  # symbols a second
_NOT_SPEECH = re.compile(r"<.+>|\[.+\]")  # such as <s> and [UNK]
# The vocabulary of the models that were tuned on LibriSpeech, in its order.
LIBRISPEECH = ("<pad>", "<s>", "</s>", "<unk>", *"|ETAONIHSRDLUMWCFGYPBVK'XJQZ")


def _spoken(ids: dict[str, int], blank: int) -> set[str]:
    return {token for token, i in ids.items() if i != blank and not _NOT_SPEECH.fullmatch(token)}


@dataclass(frozen=True)
class Wav2Vec2Backbone(CtcBackbone):
    ids: dict[str, int]
    delimiter: str
    normalises_input: bool

    family = "wav2vec2"
    files = ("*config.json", "vocab.json", "*tokens*.json")

    @classmethod
    def of(
        cls,
        folder: Path,
        config: dict[str, Any],
        ids: dict[str, int],
        delimiter: str = "|",
        normalises_input: bool = True,
    ) -> Self:
        spoken = _spoken(ids, config["pad_token_id"]) - {delimiter}
        letters = frozenset(token for token in spoken if len(token) == 1)
        return cls(folder, config, Alphabet(letters), ids, delimiter, normalises_input)

    @classmethod
    def read(cls, folder: Path, config: dict[str, Any], name: str) -> Self:
        if config.get("add_adapter") or config.get("adapter_attn_dim"):
            raise InputError(
                f"{name} has adapter layers of its own, which fcpfl cannot train, {CURE}"
            )
        ids = read_json(folder / "vocab.json")
        delimiter = read_json(folder / "tokenizer_config.json").get("word_delimiter_token") or "|"
        if not isinstance(delimiter, str):
            delimiter = delimiter["content"]
        if delimiter not in ids:
            raise InputError(f"{name} does not write words letter by letter, {CURE}")
        extractor = read_extractor(folder, name)
        return cls.of(folder, config, ids, delimiter, extractor.get("do_normalize", True))

    def load(self, spec: ModelSpec, device: str) -> "Wav2Vec2Recogniser":
        from fcpfl_app.speech.wav2vec2.recogniser import Wav2Vec2Recogniser

        return Wav2Vec2Recogniser(self, spec, device)

    def knows(self, language: str) -> bool:
        if tuple(sorted(self.ids, key=self.ids.__getitem__)) == LIBRISPEECH:
            return languages.base(language) == languages.ENGLISH
        return super().knows(language)

    def speaking(self, language: str | None) -> Self:
        """A model that was stored with no language never wrote its tokens of several letters."""
        spoken = super().speaking(language)
        longer = _spoken(self.ids, self.blank) - self.alphabet.letters - {self.delimiter}
        groups = frozenset(longer if language else ())
        if groups == spoken.alphabet.groups:
            return spoken
        return replace(spoken, alphabet=replace(spoken.alphabet, groups=groups))

    @property
    def layers(self) -> int:
        return int(self.config["num_hidden_layers"])

    @property
    def embedding_width(self) -> int:
        return int(self.config["hidden_size"])

    @property
    def identity(self) -> list[Any]:
        return [self.config, self.ids, self.normalises_input]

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

    def encode(self, normalised: str) -> list[int]:
        symbols = self.alphabet.split(normalised)
        return [self.ids[self.delimiter if symbol == " " else symbol] for symbol in symbols]

    def fits(self, normalised: str, samples: int) -> bool:
        return frames_needed(self.alphabet.split(normalised)) <= self.frames(samples)

    def target(self, normalised: str, samples: int) -> list[int]:
        """With a word break at the end, or the model unlearns the break after a sentence."""
        tokens = self.encode(normalised)
        return tokens + self.encode(" ") if frames_needed(tokens) < self.frames(samples) else tokens

    def trim(
        self, samples: int, target: Sequence[int], speech: tuple[float, float] | None
    ) -> tuple[slice, float]:
        kept, step = range(self.frames(samples)), self.frame_seconds
        if speech:
            inner = kept[
                max(0, int((speech[0] - _MARGIN) / step)) : int((speech[1] + _MARGIN) / step)
            ]
            # Too little left for the text means that a loud noise was taken for the speech.
            if len(inner) >= max(frames_needed(target), len(target) / _FASTEST_SPEECH / step):
                kept = inner
        return slice(kept.start, kept.stop), len(kept) * step

    @cached_property
    def tokens(self) -> list[str]:
        written = {self.ids[token]: token for token in self.alphabet.letters | self.alphabet.groups}
        written[self.ids[self.delimiter]] = " "
        return [written.get(symbol, "") for symbol in range(self.symbols)]

    def words(self, path: Sequence[int], pause: int | None = None) -> list[FrameWord]:
        written, frame = list[FrameWord](), 0
        for token, run in groupby(path):
            length = len(list(run))
            is_pause = token == self.blank and pause is not None and length >= pause
            if symbol := " " if is_pause else self.tokens[token]:
                written.append(FrameWord(symbol, frame, frame + length - 1))
            frame += length
        spans = [
            list(span)
            for is_break, span in groupby(written, key=lambda item: item.text == " ")
            if not is_break
        ]
        return [
            FrameWord("".join(item.text for item in span), span[0].first_frame, span[-1].last_frame)
            for span in spans
        ]
