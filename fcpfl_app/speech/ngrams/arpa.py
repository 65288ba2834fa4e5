"""ARPA, the text format of n-gram models."""

import io
import math
import re
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech.ngrams.table import Section

_MARK = re.compile(r"^\s?(\\data\\|\\\d+-grams:|ngram +\d+ *=|-\d+\.\d+\t\S)", re.MULTILINE)
_COUNT = re.compile(r"ngram (\d{1,2}) ?= ?(\d{1,12})")
_FIELD = re.compile(r"[^ \t\n]+")  # a no-break space can be part of a word
_NEVER = -99.0  # what the format writes for the logarithm of zero

Lines = Iterator[tuple[int, list[str]]]


def is_arpa(text: str) -> bool:
    """True for a part of such a file too, which must not pass for sentences."""
    return _MARK.search(text.replace("\r", "\n")) is not None


def of_sentences(sentences: Iterable[str]) -> str:
    """A trigram model that leaves half of its probability to what the sentences lack."""
    from pocketsphinx.lm import ArpaBoLM

    model, written = ArpaBoLM(text="\n".join(sentences), add_start=True), io.StringIO()
    model.compute()
    model.write(written)
    return written.getvalue()


def read(text: str, name: object) -> tuple[list[str], list[Section]]:
    """Raises InputError, naming `name` and the line, if the model is not whole."""
    try:
        return _read(_lines(text))
    except ValueError as error:
        raise InputError(
            f"{name} is a damaged ARPA language model: {error}, so copy or build it again."
        ) from error


def _lines(text: str) -> Lines:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if fields := _FIELD.findall(line):
            yield number, fields


def _next(lines: Lines) -> tuple[int, str]:
    for number, fields in lines:
        return number, " ".join(fields)
    raise ValueError("it stops before its \\end\\ line")


def _read(lines: Lines) -> tuple[list[str], list[Section]]:
    if not any(fields == ["\\data\\"] for _, fields in lines):
        raise ValueError("it has no \\data\\ line")
    counts, (number, line) = list[int](), _next(lines)
    while (found := _COUNT.fullmatch(line)) and int(found[1]) == len(counts) + 1:
        counts.append(int(found[2]))
        number, line = _next(lines)
    if not counts or not counts[0]:
        raise ValueError("it does not say how many words it has")
    words, sections = dict[str, int](), []
    for order, count in enumerate(counts, 1):
        if line != f"\\{order}-grams:":
            raise ValueError(f"line {number} should be \\{order}-grams:")
        sections.append(_section(lines, order, count, words))
        number, line = _next(lines)
    if line != "\\end\\":
        raise ValueError(f"line {number} should be \\end\\")
    for number, _ in lines:
        raise ValueError(f"line {number} comes after \\end\\")
    return list(words), sections


def _section(lines: Lines, order: int, count: int, words: dict[str, int]) -> Section:
    grams, probabilities, backoffs = array("i"), array("f"), array("f")
    for _, (number, fields) in zip(range(count), lines, strict=False):
        try:
            probability = max(float(fields[0]), _NEVER)
            (backoff,) = [max(float(field), _NEVER) for field in fields[order + 1 :]] or [0.0]
        except ValueError:
            probability = backoff = math.nan
        # Written so that NaN fails. Some tools round a certain word's logarithm up.
        if not (len(fields) > order and probability < 0.01 and backoff < -_NEVER):
            raise ValueError(f"line {number} is not one of its {count} {order}-grams")
        if order == 1:
            words.setdefault(fields[1], len(words))
        try:
            grams.extend(map(words.__getitem__, fields[1 : order + 1]))
        except KeyError:
            raise ValueError(f"line {number} has a word that is not among its 1-grams") from None
        probabilities.append(probability)
        backoffs.append(backoff)
    return Section(
        np.asarray(grams).reshape(-1, order), np.asarray(probabilities), np.asarray(backoffs)
    )
