"""The English trigram model that comes with pocketsphinx, whose own ARPA writer fails on it."""

import math
import struct
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.speech.ngrams.table import Section

_MAGIC = b"Trie Language Model\x03"
_LEVELS = 2**16  # a bigram's or trigram's value is an index into a table of this many
_LOG10_OF_BASE = math.log10(1.0001)


def english_model() -> Path:
    return Path(
        str(distribution("pocketsphinx").locate_file("pocketsphinx/model/en-us/en-us.lm.bin"))
    )


def read(content: bytes) -> tuple[list[str], list[Section]]:
    """The file is a trie that leads from an n-gram's last word back to its first."""
    counts = struct.unpack_from("<3I", content, len(_MAGIC))
    at = len(_MAGIC) + 16
    levels = np.frombuffer(content, "<f4", 3 * _LEVELS, at).reshape(3, _LEVELS)
    at += levels.nbytes
    # Each level of the trie ends with a spare record, which closes the last range of children.
    ones = np.frombuffer(content, "<f4, <f4, <u4", counts[0] + 1, at)
    at += ones.nbytes
    word_bits = counts[0].bit_length()
    twos, at = _records(content, at, counts[1] + 1, [word_bits, 16, 16, counts[2].bit_length()])
    threes, at = _records(content, at, counts[2] + 1, [word_bits, 16])
    words = content[at + 4 :].decode().split("\0")[: counts[0]]

    # The header counts more n-grams than the trie holds, so the ranges decide.
    unigrams = np.arange(counts[0])[:, None]
    bigrams = _extended(unigrams, ones["f2"], twos[0])
    trigrams = _extended(bigrams, twos[3], threes[0])
    values = [
        (unigrams, ones["f0"], ones["f1"]),
        (bigrams, levels[0][twos[2]], levels[1][twos[1]]),
        (trigrams, levels[2][threes[1]], np.zeros(len(trigrams), np.float32)),
    ]
    return words, [
        Section(grams, *(column[: len(grams)] * _LOG10_OF_BASE for column in columns))
        for grams, *columns in values
    ]


def _records(
    content: bytes, at: int, count: int, widths: list[int]
) -> tuple[list[NDArray[np.int32]], int]:
    """The fields of records that are packed bit by bit, and where the next array starts."""
    size = (count * sum(widths) + 7) // 8
    windows = np.ndarray((size,), "<u4", content, at, strides=(1,))
    bit, fields = np.arange(count) * sum(widths), []
    for width in widths:
        fields.append(((windows[bit // 8] >> bit % 8) % 2**width).astype(np.int32))
        bit += width
    return fields, at + size + 8


def _extended(
    endings: NDArray[np.integer], ranges: NDArray[np.integer], earlier: NDArray[np.integer]
) -> NDArray[np.integer]:
    repeated = endings.repeat(np.diff(ranges[: len(endings) + 1]), axis=0)
    return np.column_stack([earlier[: len(repeated)], repeated])
