"""A back-off n-gram model as sorted arrays, which open at once and are shared between processes."""

import math
import mmap
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats
from fcpfl_app.speech.ngrams.words import starting_with

START, UNKNOWN = "<s>", "<unk>"
# An n-gram's key is a 64-bit hash of its words' numbers, as in KenLM.
_MULTIPLIER = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1
_HEADER = 4  # numbers of 8 bytes: the order, the words, the n-grams and the file's length


class Section(NamedTuple):
    """The n-grams of one order, with logarithms to base 10, as an ARPA file has them."""

    words: NDArray[np.integer[Any]]  # n-grams x order, as places in the list of words
    probabilities: Floats
    backoffs: Floats


def pack(words: Sequence[str], sections: Sequence[Section]) -> bytes:
    """A table's file. Words lose their case, and the likeliest of equal n-grams stays."""
    lower = [unicodedata.normalize("NFC", word).casefold() for word in words]
    known = sorted(set(lower))
    places = {word: place for place, word in enumerate(known)}
    numbers = np.array([places[word] for word in lower], np.uint64)
    keys = np.concatenate([_keys(numbers[section.words]) for section in sections])
    probabilities = np.concatenate([section.probabilities for section in sections])
    backoffs = np.concatenate([section.backoffs for section in sections])
    order = np.lexsort((-probabilities, keys))
    kept = order[np.append(True, keys[order][1:] != keys[order][:-1])]
    body = [
        keys[kept].tobytes(),
        (probabilities[kept] * math.log(10)).astype(np.float32).tobytes(),
        (backoffs[kept] * math.log(10)).astype(np.float32).tobytes(),
        "\n".join(known).encode(),
    ]
    header = [len(sections), len(known), len(kept), 8 * _HEADER + sum(map(len, body))]
    return b"".join([np.array(header, np.uint64).tobytes(), *body])


def _keys(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    keys = np.zeros(len(numbers), np.uint64)
    for column in numbers.T:
        keys = keys * np.uint64(_MULTIPLIER) + column + np.uint64(1)
    return keys


def is_whole(path: Path) -> bool:
    if not path.exists():
        return False
    return list(np.fromfile(path, np.uint64, _HEADER)[_HEADER - 1 :]) == [path.stat().st_size]


class Table:
    """Its logarithms are natural ones. It never changes, so threads can share it."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self.order, words, count, _ = content[: 8 * _HEADER].cast("Q")
        body = content[8 * _HEADER :]
        self._keys = body[: 8 * count].cast("Q")
        self._probabilities = body[8 * count : 12 * count].cast("f")
        self._backoffs = body[12 * count : 16 * count].cast("f")
        self.words = str(body[16 * count :], "utf-8").split("\n")  # sorted
        self.numbers = {word: number for number, word in enumerate(self.words)}
        # A single word's key is its number plus one, so these come first.
        self.unigrams: Floats = np.asarray(self._probabilities[:words])

    def log_probability(self, earlier: Sequence[str], word: str) -> float:
        """Of a word after others, and minus infinity if the model lacks the word."""
        if (number := self.numbers.get(word)) is None:
            return -math.inf
        history = list[int]()
        for before in earlier[max(0, len(earlier) + 1 - self.order) :]:
            known = self.numbers.get(before, self.numbers.get(UNKNOWN))
            history = [] if known is None else [*history, known]
        return self._backed_off(history, number)

    def likeliest_starting(self, prefix: str) -> float:
        """The logarithm of the commonest word that starts so."""
        found = self.unigrams[starting_with(prefix, self.words)]
        return float(found.max()) if len(found) else -math.inf

    def _backed_off(self, history: list[int], word: int) -> float:
        backoff = 0.0
        for first in range(len(history)):
            context = 0
            for number in history[first:]:
                context = (context * _MULTIPLIER + number + 1) & _MASK
            if (at := self._find((context * _MULTIPLIER + word + 1) & _MASK)) is not None:
                return backoff + self._probabilities[at]
            if (at := self._find(context)) is not None:
                backoff += self._backoffs[at]
        return backoff + self._probabilities[word]

    def _find(self, key: int) -> int | None:
        at = bisect_left(self._keys, key)
        return at if at < len(self._keys) and self._keys[at] == key else None
