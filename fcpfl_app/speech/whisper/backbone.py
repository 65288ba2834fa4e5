"""A Whisper model's languages, its prompt, and its tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tokenizers import Tokenizer

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.alphabet import AnyLetters
from fcpfl_app.speech.backbone import CURE, Backbone, read_extractor, read_json, read_tokenizer
from fcpfl_app.speech.spec import ModelSpec

if TYPE_CHECKING:
    from fcpfl_app.speech.whisper.recogniser import WhisperRecogniser

HOP = 160  # samples in one step of the spectrogram
STEPS_IN_FRAME = 2  # the encoder's frames are twice as long
_START, _END, _NO_TIMES = "<|startoftranscript|>", "<|endoftext|>", "<|notimestamps|>"
_TRANSCRIBE = "<|transcribe|>"
_MULTILINGUAL_TOKENS = 51865  # the English models have fewer
_WHISPER_CODES = {"nb": "no"}
_FASTEST_SPEECH, _SLACK = 30, 20  # characters a second, and a few more


def sayable(text: str, samples: int) -> bool:
    return len(text) <= _SLACK + _FASTEST_SPEECH * samples / RATE


@dataclass(frozen=True)
class WhisperBackbone(Backbone):
    tokenizer: Tokenizer
    extractor: dict[str, Any]
    generation: dict[str, Any]

    family = "whisper"
    loader = "WhisperForConditionalGeneration"
    files = ("*config.json", "tokenizer.json", "*tokens*.json", "vocab.json", "merges.txt")

    @classmethod
    def read(cls, folder: Path, config: dict[str, Any], name: str) -> Self:
        tokenizer, extractor = read_tokenizer(folder), read_extractor(folder, name)
        if None in map(tokenizer.token_to_id, (_START, _END, _NO_TIMES, _TRANSCRIBE)):
            raise InputError(f"The tokenizer of {name} is not Whisper's, {CURE}")
        generation = read_json(folder / "generation_config.json")
        alphabet = AnyLetters(frozenset(), languages.ENGLISH)
        return cls(folder, config, alphabet, tokenizer, extractor, generation)

    def load(self, spec: ModelSpec, device: str) -> "WhisperRecogniser":
        from fcpfl_app.speech.whisper.recogniser import WhisperRecogniser

        return WhisperRecogniser(self, spec, device)

    @cached_property
    def _language_tokens(self) -> dict[str, int]:
        """By standard code. An English model has none, though its tokenizer lists them."""
        large = self.config["vocab_size"] >= _MULTILINGUAL_TOKENS
        if not self.generation.get("is_multilingual", large):
            return {}
        return {
            languages.base(code[1]): number
            for number, token in self.tokenizer.get_added_tokens_decoder().items()
            if (code := re.fullmatch(r"<\|([a-z]{2,3})\|>", token.content))
        }

    def knows(self, language: str) -> bool:
        return _code(language) in (self._language_tokens or {languages.ENGLISH})

    def speaking(self, language: str | None) -> Self:
        """Whisper is always told a language, so that it never guesses one from impaired speech."""
        if language and self._language_tokens and not self.knows(language):
            raise InputError(
                f"Whisper does not know the language {languages.standard(language)!r}, so "
                "correct language or choose a wav2vec2 model that was trained on it."
            )
        return super().speaking(language or languages.ENGLISH)

    @property
    def spoken(self) -> str:
        return self.language or languages.ENGLISH

    def _number(self, token: str) -> int:
        number = self.tokenizer.token_to_id(token)
        assert number is not None, "`read` has checked the tokenizer"
        return number

    @property
    def prompt(self) -> list[int]:
        """The tokens that come before the text."""
        start, transcribe, no_times = map(self._number, (_START, _TRANSCRIBE, _NO_TIMES))
        if not self._language_tokens:
            return [start, no_times]
        return [start, self._language_tokens[_code(self.spoken)], transcribe, no_times]

    @property
    def end(self) -> int:
        """It ends the text, and pads it too. The tokens after it are not text."""
        return self._number(_END)

    @property
    def no_speech(self) -> int:
        return self.prompt[-1] - 1  # its name differs between releases

    @property
    def most_tokens(self) -> int:
        return int(self.config["max_target_positions"]) - len(self.prompt)

    @property
    def alignment_heads(self) -> list[tuple[int, int]]:
        """The decoder's layers and heads whose attention follows the speech."""
        layers, heads = self.config["decoder_layers"], self.config["decoder_attention_heads"]
        upper = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
        # A distilled model may list heads of the layers that it lost.
        listed = self.generation.get("alignment_heads") or ()
        return [(layer, head) for layer, head in listed if layer < layers] or upper

    @property
    def window(self) -> int:
        """The steps that the encoder takes, however short the speech."""
        return int(self.config["max_source_positions"]) * STEPS_IN_FRAME

    @property
    def longest_training_seconds(self) -> float:
        return self.window * HOP / RATE

    @property
    def layers(self) -> int:
        return int(self.config["encoder_layers"])

    @property
    def embedding_width(self) -> int:
        return int(self.config["d_model"])

    @property
    def identity(self) -> list[Any]:
        return [
            self.config,
            self.extractor,
            self.generation,
            sorted(self.tokenizer.get_vocab().items()),
        ]

    def fits(self, normalised: str, samples: int) -> bool:
        return (
            samples <= self.window * HOP
            and sayable(normalised, samples)
            and len(self.target(normalised, samples)) <= self.most_tokens
        )

    def target(self, normalised: str, samples: int) -> list[int]:
        """With the end of the text, or the model would unlearn to stop."""
        text = " " * languages.has_spaces(self.language) + normalised
        return [*self.tokenizer.encode(text, add_special_tokens=False).ids, self.end]

    def trim(
        self, samples: int, target: Sequence[int], speech: tuple[float, float] | None
    ) -> tuple[slice, float]:
        """Any utterance costs a whole window, so trimming would save nothing."""
        return slice(None), self.longest_training_seconds

    def text(self, tokens: Sequence[int]) -> str:
        end = self.end
        return str(self.tokenizer.decode([token for token in tokens if token < end]))


def _code(language: str) -> str:
    return _WHISPER_CODES.get(base := languages.base(language), base)
