"""The tiers of a TextGrid, in each of the forms that Praat saves.

praatio is not used: it searches the text for keywords, so a label can confuse it, and it ignores
the declared sizes, so it takes a file that was cut short for a whole one.
"""

import math
import re
import struct
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import textfile
from fcpfl_app.corpus.importers.tiers import Interval
from fcpfl_app.corpus.manifest.times import Span

_BINARY = b"ooBinaryFile\x08TextGrid"
_CHRONOLOGICAL = "Praat chronological TextGrid text file"
# To Praat, a text file is its numbers, "texts" and <flags>. All else is commentary.
_COMMENTARY = r"(?:[\s=:\x1a]++|![^\n]*+|\[[^\[\]\n]*+\]|[^\W\d][\w?]*+)*+"
_PRAATS = re.compile(rf'{_COMMENTARY}(?:("(?:[^"]|"")*+"(?![^\s!\x1a]))|([^\s!\x1a]++)|\Z)')
# Scripts often forget to double the quotation marks in a label, which then ends with its line.
_SCRIPTS = re.compile(rf'{_COMMENTARY}(?:("[^\n]*"(?=[ \t]*+(?:\n|\Z)))|([^\s!\x1a]++)|\Z)')
_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?", re.ASCII)
# Praat's way to type letters in ASCII: \e' is é.
_ACCENTS = {"'": "\u0301", "`": "\u0300", "^": "\u0302", '"': "\u0308", "~": "\u0303"}
_ACCENTS |= {",": "\u0327", "<": "\u030c", ";": "\u0328"}
_LETTERS = {"ss": "ß", "ae": "æ", "Ae": "Æ", "o/": "ø", "O/": "Ø", "ao": "å", "Ao": "Å", "l/": "ł"}
_LETTERS |= {"L/": "Ł", "% ": "%", "# ": "#", "_ ": "_", "^ ": "^"}
_TRIGRAPH = re.compile(r"\\(..)")


@dataclass(frozen=True)
class Grid:
    span: Span
    tiers: dict[str, list[Interval]]  # the labelled intervals of each interval tier


class _Tier(NamedTuple):
    name: str
    of_intervals: bool  # or else of points
    end: float
    entries: list[Interval]


class _Values(Protocol):
    """A file's values in turn. ValueError if the next is of another kind, EOFError at the end."""

    def time(self) -> float: ...
    def count(self) -> int: ...
    def text(self) -> str: ...
    def kind(self) -> str: ...
    def exists(self) -> bool: ...
    def ended(self) -> bool: ...


class _Text:
    def __init__(self, text: str, token: re.Pattern[str]) -> None:
        self._text, self._token, self._at = text, token, 0

    @property
    def line(self) -> int:
        return self._text.count("\n", 0, self._at) + 1

    def _peek(self) -> re.Match[str]:
        match = self._token.match(self._text, self._at)
        assert match, "whatever is not commentary is a value"
        return match

    def _next(self) -> tuple[str, str]:
        match = self._peek()
        if not match.lastindex:
            raise EOFError
        self._at = match.end()
        return match[1] or "", match[2] or ""

    def time(self) -> float:
        if not _NUMBER.fullmatch(bare := self._next()[1]) or not math.isfinite(float(bare)):
            raise ValueError("a number such as 1.25 is needed")
        return float(bare)

    def count(self) -> int:
        if (value := self.time()) < 0 or not value.is_integer():
            raise ValueError("a whole number is needed")
        return int(value)

    def text(self) -> str:
        quoted, bare = self._next()
        if bare.startswith('"') and self._text.find('"', self._at - len(bare) + 1) < 0:
            raise EOFError
        if not quoted:
            raise ValueError("a text between quotation marks is needed")
        return quoted[1:-1].replace('""', '"')

    kind = text

    def exists(self) -> bool:
        if (flag := self._next()[1]) not in ("<exists>", "<absent>"):
            raise ValueError("<exists> is needed")
        return flag == "<exists>"

    def ended(self) -> bool:
        return not self._peek().lastindex


class _Binary:
    def __init__(self, raw: bytes) -> None:
        self._raw, self._at = raw, len(_BINARY)

    def _take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._raw):
            raise EOFError
        return self._raw[self._at - size : self._at]

    def time(self) -> float:
        if not math.isfinite(value := float(struct.unpack(">d", self._take(8))[0])):
            raise ValueError("a time is not a number")
        return value

    def count(self) -> int:
        return int.from_bytes(self._take(4))

    def text(self) -> str:
        if (length := int.from_bytes(self._take(2))) != 0xFFFF:
            return self._take(length).decode("latin-1")
        # The length is in characters, of which some take two units of UTF-16.
        units = (self._take(2) for _ in range(int.from_bytes(self._take(2))))
        whole = (unit + self._take(2) if 0xD8 <= unit[0] < 0xDC else unit for unit in units)
        return b"".join(whole).decode("utf-16-be")

    def kind(self) -> str:
        return self._take(self._take(1)[0]).decode("latin-1")

    def exists(self) -> bool:
        return self._take(1) != b"\0"

    def ended(self) -> bool:
        return self._at == len(self._raw)


def read(path: Path) -> Grid:
    raw = textfile.read_bytes(path)
    try:
        if raw.startswith(_BINARY):
            return _grid(_Binary(raw))
        return _of_text("\n".join(textfile.split_lines(textfile.decode(raw, path)[0])))
    except EOFError as error:
        raise InputError(
            f"{path} is cut short: it holds fewer tiers or intervals than it declares. "
            "Copy it again from its source."
        ) from error
    except ValueError as error:
        raise InputError(
            f"{path} is not a readable TextGrid: {error}. Correct it, or save it again in Praat."
        ) from error


def _of_text(text: str) -> Grid:
    problems = []
    for token in (_PRAATS, _SCRIPTS):
        values = _Text(text.lstrip("\ufeff"), token)
        try:
            return _any_form(values)
        except ValueError as error:
            problems.append(f"at line {values.line}, {error}")
    raise ValueError(problems[0])


def _any_form(values: _Text) -> Grid:
    form = "" if values.ended() else values.text()
    if form == _CHRONOLOGICAL:
        return _chronological(values)
    if not form.startswith("ooTextFile") or values.text().split()[:1] != ["TextGrid"]:
        raise ValueError("it does not say that it is one")
    return _grid(values)


def _grid(values: _Values) -> Grid:
    span, tiers = (values.time(), values.time()), []
    for _ in range(values.count() if values.exists() else 0):
        tiers.append(tier := _empty_tier(values))
        tier.entries.extend(_entry(values, tier.of_intervals) for _ in range(values.count()))
    if not values.ended():
        raise ValueError("it holds more tiers or intervals than it declares")
    return Grid(span, dict(_labelled(tiers)))


def _chronological(values: _Values) -> Grid:
    span = values.time(), values.time()
    tiers = [_empty_tier(values) for _ in range(values.count())]
    while not values.ended():
        if not 1 <= (number := values.count()) <= len(tiers):
            raise ValueError(f"there is no tier {number}")
        tier = tiers[number - 1]
        tier.entries.append(_entry(values, tier.of_intervals))
    # This form declares no sizes, but Praat writes the empty intervals too, up to a tier's end.
    for tier in tiers:
        if tier.of_intervals and not (tier.entries and tier.entries[-1].end > tier.end - 0.001):
            raise EOFError
    return Grid(span, dict(_labelled(tiers)))


def _empty_tier(values: _Values) -> _Tier:
    if (kind := values.kind()) not in ("IntervalTier", "TextTier", "PointTier"):
        raise ValueError("IntervalTier or TextTier is needed")
    name, _, end = values.text(), values.time(), values.time()
    return _Tier(name, kind == "IntervalTier", end, [])


def _entry(values: _Values, of_intervals: bool) -> Interval:
    start = values.time()
    return Interval(start, values.time() if of_intervals else start, values.text())


def _labelled(tiers: list[_Tier]) -> Iterator[tuple[str, list[Interval]]]:
    taken = set()
    for number, (name, _, _, entries) in enumerate((t for t in tiers if t.of_intervals), 1):
        while name in taken:
            name += f" {number}"
        taken.add(name)
        labelled = (entry for entry in sorted(entries) if entry.text.strip())
        yield name, [entry._replace(text=_TRIGRAPH.sub(_letter, entry.text)) for entry in labelled]


def _letter(trigraph: re.Match[str]) -> str:
    first, second = trigraph[1][0], trigraph[1][1]
    accented = unicodedata.normalize("NFC", first + _ACCENTS.get(second, "?"))
    return accented if len(accented) == 1 else _LETTERS.get(trigraph[1], trigraph[0])
