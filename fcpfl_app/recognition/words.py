"""A transcript's words, each with its time and the recogniser's confidence."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import regex

from fcpfl_app.speech.decoding import Hypothesis

_CHARACTER = regex.compile(r"[A-Za-z0-9']+|(?=\S)\X")  # with its marks. A Latin word stays whole.


@dataclass(frozen=True)
class Word:
    """One word of a transcript.

    Attributes:
        text: The word, or one character of a language that is written without spaces.
        start: Where it begins, in seconds.
        end: Where it ends, in seconds.
        confidence: The probability of its least certain letter or word piece, from 0 to 1. It
            ranks words by doubt, and is not the chance that the word is right.
    """

    text: str
    start: float
    end: float
    confidence: float


def _shared(texts: list[str], start: float, end: float, confidence: float) -> list[Word]:
    edges = np.linspace(start, end, len(texts) + 1).tolist()
    return [Word(t, a, b, confidence) for t, (a, b) in zip(texts, pairwise(edges), strict=False)]


def words_of(
    heard: Hypothesis,
    normalise: Callable[[str], str],
    start: float,
    end: float,
    spaced: bool = True,
) -> list[Word]:
    """One for each word of its text, for a piece that lies from `start` to `end` seconds.

    Normalising can join and part words, as "$5" becomes "five dollars". Those share their time.
    In a language that is not `spaced`, each character counts as a word.
    """
    split: Callable[[str], list[str]] = str.split if spaced else _CHARACTER.findall
    if not (wanted := split(heard.text)):
        return []
    if len(heard.times) != len(
        heard.written
    ):  # Whisper wrote more tokens than there are frames of sound
        return _shared(wanted, start, end, min(chance for _, chance in heard.written))
    written = [
        word
        for (text, chance), (low, high) in zip(heard.written, heard.times, strict=True)
        for word in _shared(
            split(normalise(text)) or [""], min(start + low, end), min(start + high, end), chance
        )
    ]
    found: list[Word] = []
    matcher = SequenceMatcher(None, [word.text for word in written], wanted, autojunk=False)
    for kind, first, after, low, high in matcher.get_opcodes():
        if kind == "equal":
            found += written[first:after]
        elif sources := written[first:after]:
            least = min(word.confidence for word in sources)
            found += _shared(wanted[low:high], sources[0].start, sources[-1].end, least)
        else:  # a word that normalising added, which takes part of its neighbour's time
            before = [found.pop()] if found else []
            near = before[0] if before else Word("", start, written[0].start, written[0].confidence)
            texts = [*(word.text for word in before), *wanted[low:high]]
            found += _shared(texts, near.start, near.end, near.confidence)
    return found
