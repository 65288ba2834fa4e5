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
from fcpfl_app.corpus.importers.chat_words import BULLET
from fcpfl_app.corpus.manifest.times import Span

_LINE = re.compile(r"([@*%])([^:]*):?\s*(.*)")
_TIMES = re.compile(r"(?:^|_)(\d+)_(\d+)-?$")  # old files put the media's name first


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


@dataclass
class Transcript:
    media: str = ""
    people: dict[str, Person] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)


def read(path: Path) -> Transcript:
    transcript = Transcript()
    gem: list[str] = []  # @G lasts until the next one
    begun: list[str] = []  # @Bg lasts until its @Eg
    for number, kind, name, rest in _lines(path):
        if kind == "*":
            transcript.turns.append(Turn(number, name, rest, _span(rest), (*gem, *begun)))
        elif kind == "%":
            continue
        elif name == "G":
            gem = [rest]
        elif name == "Bg":
            begun.append(rest)
        elif name == "Eg":
            begun = [other for other in begun if rest not in ("", other)]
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


def _span(text: str) -> Span | None:
    marks = [times for bullet in BULLET.findall(text) if (times := _TIMES.search(bullet))]
    return (int(marks[0][1]) / 1000, int(marks[-1][2]) / 1000) if marks else None
