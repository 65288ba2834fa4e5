"""The headers and turns of a CHAT file.

pylangacq is not used: it drops a gem that comes before the first turn, keeps only a turn's first
time mark, and gives no line numbers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import textfile
from fcpfl_app.corpus.importers import chat_words
from fcpfl_app.corpus.manifest.times import Span

_LINE = re.compile(r"([@*%])([^:]*):?\s*(.*)")
_TIMES = re.compile(r"(?:^|_)(\d{1,12})_(\d{1,12})-?$")  # old files put the media's name first
_SHOWN_BULLET = re.compile(r"[\u2022\u00b7](\d+_\d+)[\u2022\u00b7]")  # as copied from CLAN's window
_MOST_OPEN_GEMS = 100


@dataclass(frozen=True)
class Person:
    role: str = ""
    age: str = ""
    sex: str = ""
    group: str = ""


@dataclass(frozen=True)
class Turn:
    line: int
    speaker: str
    text: str
    span: Span | None
    gems: tuple[str, ...]  # the tasks that it lies in
    language: str = ""


@dataclass
class Transcript:
    media: str = ""
    language: str = ""  # the first of its @Languages, which unmarked speech is in
    people: dict[str, Person] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)


def read(path: Path) -> Transcript:
    transcript = Transcript()
    gem: list[str] = []  # @G lasts until the next one
    begun: list[str] = []  # @Bg lasts until its @Eg
    language = ""
    for number, kind, name, rest in _lines(path):
        if kind == "*":
            text = _SHOWN_BULLET.sub("\x15\\1\x15", rest)
            span = (timed[0][0], timed[-1][1]) if (timed := spans(text)) else None
            spoken_in = chat_words.language(text) or language
            transcript.turns.append(Turn(number, name, text, span, (*gem, *begun), spoken_in))
        elif kind == "%":
            continue
        elif name == "G":
            gem = [rest]
        elif name == "Bg":
            begun = [*(other for other in begun if other != rest), rest]
            if len(begun) > _MOST_OPEN_GEMS:
                raise InputError(f"{path}, line {number}: too many @Bg are open. Add their @Eg.")
        elif name == "Eg":
            begun = [other for other in begun if rest not in ("", other)]
        elif name in ("Languages", "Language", "New Language"):
            language = re.split(r"[,\s]", rest)[0]
            transcript.language = transcript.language or language
        elif name == "Media":
            transcript.media = rest.partition(",")[0].strip()
        elif name == "ID":
            _, _, code, age, sex, group, _, role, *_ = map(str.strip, (rest + "|" * 8).split("|"))
            years = re.match(r"\d*", age)
            transcript.people[code] = Person(role, years[0] if years else "", sex, group)
    if not transcript.turns:
        raise InputError(f"{path} has no line such as *PAR:. Check that it is a CHAT file.")
    return transcript


def _lines(path: Path) -> Iterator[tuple[int, str, str, str]]:
    whole: list[tuple[int, list[str]]] = []
    for number, line in enumerate(textfile.read_lines(path), 1):
        # An editor may have turned a continuation's tab into spaces, or dropped it.
        if line.startswith(("@", "*", "%")):
            whole.append((number, [line]))
        elif whole:
            whole[-1][1].append(line.strip())
    for number, parts in whole:
        if match := _LINE.fullmatch(" ".join(parts).strip()):
            yield number, match[1], match[2].strip(), match[3]


def spans(text: str) -> list[Span]:
    """The times of each of a turn's time marks."""
    found = map(_TIMES.search, chat_words.BULLET.findall(text))
    return [(int(times[1]) / 1000, int(times[2]) / 1000) for times in found if times]


def after_times(text: str) -> str:
    """What follows a turn's last time mark. A mark covers the words before it."""
    ends = (mark.end() for mark in chat_words.BULLET.finditer(text) if _TIMES.search(mark[1]))
    return text[max(ends, default=0) :]
