"""How to decode. Free of torch, so that it travels and validates anywhere."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from fcpfl_app.base.values import Value

BUILT_IN: Final = "built-in"
MAX_PHRASES = 10_000
MAX_PHRASE_LENGTH = 200
# Pairs of lm_weight and word_bonus, the default first. Few, since a dev set can be 100 words.
CANDIDATES = (
    (0.3, 0.0),
    (0.15, -0.5),  # single words, which have no context and are easily split in two
    (0.5, 0.5),
    (0.8, 1.5),  # a weak recogniser, or a language model that fits the speech closely
    (0.0, 0.0),  # no language model
)

Digest = Annotated[str, Field(max_length=64, pattern=r"^[0-9a-f]{64}$")]
Phrase = Annotated[str, Field(min_length=1, max_length=MAX_PHRASE_LENGTH)]


class DecoderSpec(Value):
    kind: Literal["greedy", "beam"] = "greedy"
    language_model: Literal["built-in"] | Digest | None = None
    lm_weight: Annotated[float, Field(ge=0, le=10)] = CANDIDATES[0][0]
    word_bonus: Annotated[float, Field(ge=-20, le=20)] = CANDIDATES[0][1]
    beam_width: Annotated[int, Field(ge=1, le=1000)] = 32
    vocabulary: Annotated[tuple[Phrase, ...], Field(max_length=MAX_PHRASES)] = ()

    @model_validator(mode="after")
    def _greedy_takes_nothing(self) -> Self:
        if self.kind == "greedy" and (self.language_model or self.vocabulary):
            raise ValueError("a language model or a vocabulary needs beam search")
        return self

    @property
    def own_digest(self) -> str | None:
        """The SHA-256 of the user's file, if the language model is the user's."""
        return None if self.language_model == BUILT_IN else self.language_model

    @property
    def language_model_kind(self) -> Literal["built-in", "own"] | None:
        return "own" if self.own_digest else BUILT_IN if self.language_model else None

    @property
    def described(self) -> dict[str, object]:
        """The fields of `Decoding`, which holds none of the user's words."""
        weighed = self.language_model is not None
        return {
            "kind": self.kind,
            "language_model": self.language_model_kind,
            "lm_weight": self.lm_weight if weighed else None,
            "word_bonus": self.word_bonus if weighed else None,
            "vocabulary": len(self.vocabulary),
        }

    def candidates(self) -> list[Self]:
        """The decoders to choose from on dev data, this one first."""
        pairs = [(self.lm_weight, self.word_bonus), *(CANDIDATES if self.language_model else ())]
        return [
            self.model_copy(update={"lm_weight": weight, "word_bonus": bonus})
            for weight, bonus in dict.fromkeys(pairs)
        ]
