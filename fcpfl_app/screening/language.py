"""Measures of what was said, and of how the recogniser heard it."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import marks

LEXICAL = (
    "words", "type-token-ratio", "moving-type-token-ratio", "words-used-once", "brunet-index",
    "word-length", "fillers", "repeated-words", "repeated-pairs", "utterance-length",
    "utterance-length-std",
)  # fmt: skip
RECOGNITION = (
    "confidence-mean", "confidence-std", "confidence-low", "doubtful-symbols", "words-heard",
    "word-rate", "symbol-rate", "word-duration", "word-duration-std", "word-gap-mean",
    "word-gap-std", "word-gap-max", "word-gap-share", "word-pauses",
)  # fmt: skip
# "er" is left out because it is a German word. So is "um", but English cannot do without it.
_FILLER = regex.compile(r"u+h+m*|u+m+|e+r+m+|e+h+m*|a+h+|h+m+|m{2,}|mhm|\u00e4+h+m*|euh")
_UTTERANCE_END = regex.compile(r"\p{Sentence_Terminal}+(?!\d)")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}']*")
_WINDOW = 20  # words
_PAUSE_SECONDS, _UTTERANCE_GAP_SECONDS = 0.25, 0.75


class Heard(NamedTuple):
    words: list[str]
    times: Floats  # each word's start and end, in seconds
    confidences: Floats  # the probability of each symbol that was written

    @property
    def gaps(self) -> Floats:
        return np.maximum(self.times[1:, 0] - self.times[:-1, 1], 0)

    @property
    def text(self) -> str:
        """A long pause ends an utterance, since the words come without punctuation."""
        ends = [*(self.gaps >= _UTTERANCE_GAP_SECONDS), True]
        if len(ends) != len(self.words):  # a number that is spelt out has one time
            return " ".join(self.words)
        return " ".join(word + "." * int(end) for word, end in zip(self.words, ends, strict=True))


def utterances(text: str) -> list[list[str]]:
    """Each one's words, without transcribers' marks such as [laughs]."""
    plain = text.replace("\u2019", "'").replace("\n", ". ")
    found = map(_WORD.findall, _UTTERANCE_END.split(marks.without(plain).casefold()))
    return [words for words in found if words]


def lexical(said: Sequence[list[str]]) -> Floats:
    """Fillers are counted and then left out, so that "the uh the" is a repetition."""
    spoken = sum(map(len, said))
    kept = [[word for word in words if not _FILLER.fullmatch(word)] for words in said]
    words, lengths = [word for own in kept for word in own], [len(own) for own in kept] or [0]
    count, types = max(1, len(words)), Counter(words)
    windows = [words[at : at + _WINDOW] for at in range(max(1, count - _WINDOW + 1))]
    pairs = list(pairwise(words))
    return np.array(
        [
            math.log1p(len(words)),
            len(types) / count,
            np.mean([len(set(window)) for window in windows]) / min(count, _WINDOW),
            sum(uses == 1 for uses in types.values()) / count,
            count ** (max(1, len(types)) ** -0.165),
            sum(map(len, words)) / count,
            (spoken - len(words)) / max(1, spoken),
            sum(first == second for first, second in pairs) / count,
            sum(first == again for first, again in zip(pairs, pairs[2:], strict=False)) / count,
            *(np.mean(lengths), np.std(lengths)),
        ]
    )


def recognition(heard: Heard) -> Floats:
    """Where no word was heard, the confidence and the rates are zero."""
    count = len(heard.times)
    sure, gaps, lengths = (
        values if len(values) else np.zeros(1)
        for values in (heard.confidences, heard.gaps, np.diff(heard.times).ravel())
    )
    span = max(heard.times[-1, 1] - heard.times[0, 0] if count else 0, _PAUSE_SECONDS)
    return np.array(
        [
            *(sure.mean(), sure.std(), np.quantile(sure, 0.1), np.mean(sure < 0.9)),
            *(math.log1p(count), count / span, len(heard.confidences) / span),
            *(lengths.mean(), lengths.std(), gaps.mean(), gaps.std(), gaps.max()),
            *(gaps.sum() / span, np.mean(gaps >= _PAUSE_SECONDS)),
        ]
    )
