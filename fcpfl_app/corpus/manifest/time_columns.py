"""Which columns give a row's start and end, and in what unit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest import times

Role = Literal["start", "end", "duration"]
Record = Mapping[str, str]
_CLOCKS = ("hhmmssms", "hhmmss", "hms", "mmss")
_UNITS = {  # without spaces or punctuation, as ELAN's "ss.msec" and "hh:mm:ss.ms" are here
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds", "ssmsec"), 1.0),
    **dict.fromkeys(_CLOCKS, 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "milliseconds"), 0.001),
}
# Their length depends on a rate, or they may as well be a time of day.
_UNREAD_UNITS = ("sample", "samples", "frame", "frames", "minutes", "pal", "ntsc", "pal50")
_NAME = re.compile(
    r"(start|begin|onset|offset|end|stop|duration|dur|[tx]min|[tx]max)(?:time)?(?:in)?"
    rf"({'|'.join([*_UNITS, *_UNREAD_UNITS])})"
)
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("start", "begin", "onset", "offset", "tmin", "xmin"), "start"),
    **dict.fromkeys(("end", "stop", "tmax", "xmax"), "end"),
    **dict.fromkeys(("duration", "dur"), "duration"),
}
_SUGGESTIVE = re.compile(
    r"(?<![a-z])(t|seg|segment|utt|utterance|clip|audio|speech|word|time)?"
    r"(start|begin|beg|onset|offset|end|stop|finish)(?![a-z])|"
    r"(?<![a-z])(t[012]|[bse]time|timestamps?|timecode|interval)(?![a-z])|"
    r"(start|begin|end|stop)(time|sec|ms)|^(from|to)(?![a-z])|(?<![a-z])(from|to)$|"
    r"^(time|times|in|out)(\W*\(?(s|ms|sec|seconds)\)?)?$|"
    r" - (msec|ss\.msec|hh:mm:ss\.ms)$"  # ELAN's, in whatever language its menus are
)
_LENGTH = re.compile(r"duration|length|(?<![a-z])(dur|len)(?![a-z])")
_CALENDAR = re.compile(r"(?<![a-z])(age|date|year|yr|month|week|day)s?(?![a-z])")
_TIME_LIKE = re.compile(r"[\[(]?[0-9]*[.,:]?[0-9]+([.,:;][0-9]+)*( ?m?s)?([-, ]+[0-9.:]+)?[\])]?")
_AGREEMENT_SECONDS = 0.05  # a frame of video, to which ELAN rounds some of its columns


@dataclass(frozen=True)
class Column:
    name: str
    word: str  # the name without its unit
    unit: str
    role: Role

    @property
    def scale(self) -> float | None:
        return _UNITS.get(self.unit)


@dataclass(frozen=True)
class Times:
    start: float | None = None
    end: float | None = None
    # From the start and end columns alone, where other columns changed them.
    typed: tuple[float | None, float | None] | None = None
    length: float | None = None  # a duration with no time to count from


def read(
    places: Sequence[str], records: Sequence[Record], separator: str
) -> tuple[list[Times], list[str]]:
    """Each row's times, and a warning for each column that looks like times and is not used.

    `places` name the rows. In `records`, the start and end columns go by those names.
    """
    columns = _columns(records)
    meant = [column for column in columns if _is_read(column, columns)]
    _refuse_doubtful(places, records, meant)
    usable = [column for column in meant if column.scale and not _is_overruled(column, records)]
    chosen = [_choose(record, usable) for record in records]
    # NeMo leaves out the offset of a part that starts at 0.
    parts = any(own.keys() == {"start", "duration"} for own in chosen)
    found = [_times(*row, parts) for row in zip(places, records, chosen, strict=True)]
    cells = [
        (place, record[column.name])
        for place, record, own in zip(places, records, chosen, strict=True)
        for column in own.values()
        if parts or own.keys() != {"duration"}
    ]
    times.check_decimal_marks(cells, separator)
    return found, list(_unused(records, columns, chosen, found))


def _columns(records: Sequence[Record]) -> list[Column]:
    """The best come first: the start and end columns, and then seconds before milliseconds."""
    found = []
    for name in records[0]:
        named = _NAME.fullmatch(re.sub(r"[\W_]", "", name))
        if named and (name in ("start", "end") or _is_filled(records, name, named[1])):
            found.append(Column(name, named[1], named[2], _ROLES[named[1]]))
    if any(column.word == "onset" for column in found):  # then offset is its opposite
        found = [Column(c.name, c.word, c.unit, "end") if c.word == "offset" else c for c in found]
    return sorted(found, key=lambda c: (c.name not in ("start", "end"), -(c.scale or 0)))


def _is_filled(records: Sequence[Record], name: str, word: str) -> bool:
    """An offset of "1m30s" must be refused, but a duration of "5 years" is the illness's."""
    if word in ("onset", "duration", "dur"):
        return _holds_times(records, name)
    return any(re.search("[0-9]", record[name]) for record in records)


def _holds_times(records: Sequence[Record], name: str) -> bool:
    cells = {record[name] for record in records}
    return any(_TIME_LIKE.fullmatch(cell) or times.parsed(cell) is not None for cell in cells)


def _is_read(column: Column, columns: Sequence[Column]) -> bool:
    """In a clinical table, an onset and a duration are the illness's, or a reaction time."""
    if column.word != "onset":
        return True
    if column.unit or "time" in column.name:
        return any(other.role != "start" and other.scale == column.scale for other in columns)
    return any(other.role == "end" and other.name != "end" for other in columns)


def _is_overruled(column: Column, records: Sequence[Record]) -> bool:
    """What contradicts one row's start and end means something else, so fills in no other's."""
    if column.name in ("start", "end") or not {"start", "end"} <= records[0].keys():
        return False
    for record in records:
        start, end = (times.parsed(record[name]) for name in ("start", "end"))
        complete = record[column.name] and start is not None and end is not None
        if complete and not _repeats(column, record, Times(start, end)):
            return True
    return False


def _refuse_doubtful(
    places: Sequence[str], records: Sequence[Record], columns: Sequence[Column]
) -> None:
    """Going on without such a column would take the whole recording for the part."""
    if "segments" in records[0] or {"start", "end"} <= records[0].keys():
        return
    readable = {column.role for column in columns if column.scale}
    begins = [c for c in columns if c.role == "start" and c.word != "offset" and c.scale]
    milliseconds = {c.scale == 0.001 for c in columns if c.role == "start" and c.scale} == {True}
    for column in columns:
        if column.role == "duration":
            doubtful = milliseconds and not column.unit and "end" not in readable
            doubt = "has no unit, and the start is in milliseconds"
        elif column.word == "offset" and column.role == "start" and begins:
            doubtful, doubt = "end" not in readable, "could be where the row starts or ends"
        else:
            doubtful = not column.scale and column.role not in readable
            doubt = "looks like a time within the recording, in a unit that is not read"
        rows = zip(places, records, strict=True) if doubtful else ()
        if place := next((p for p, record in rows if re.search("[1-9]", record[column.name])), ""):
            raise InputError(
                f"{place}: {column.name!r} {doubt}. Give such times in seconds, in columns "
                "named start and end. If it is something else, rename it."
            )


def _choose(record: Record, columns: Sequence[Column]) -> dict[Role, Column]:
    own: dict[Role, Column] = {}
    for column in columns:
        if record[column.name] and (column.name == column.role or not record.get("segments")):
            own.setdefault(column.role, column)
    if "start" in own and "end" in own:
        own.pop("duration", None)
    return own


def _times(place: str, record: Record, own: dict[Role, Column], parts: bool) -> Times:
    if own.keys() == {"duration"} and not parts:
        return Times(length=_seconds(record, own["duration"]))
    values = {}
    for role, column in own.items():
        cell = record[column.name]
        value = times.seconds(place, column.name, cell) * _scale(column, cell)
        if value and column.unit in _CLOCKS and ":" not in cell:
            raise InputError(
                f"{place}: {column.name} is {cell[:40]!r}, which is no clock's time. Write hours, "
                "minutes and seconds, such as 0:01:12.5."
            )
        values[role] = value if column.name == role else round(value, 6)
    start, end = values.get("start"), values.get("end")
    typed = tuple(values[role] if record.get(role) else None for role in ("start", "end"))
    if (duration := values.get("duration")) is not None:
        if not duration or (end is not None and duration > end):
            cure = "longer than 0" if end is None else "longer than 0, and at most the end"
            raise InputError(f"{place}: {own['duration'].name} is {duration:g}. Make it {cure}.")
        if end is None:
            end = round((start or 0) + duration, 6)
        else:
            start = round(end - duration, 6)
    if end is not None and end <= (start or 0):
        raise InputError(f"{place}: end ({end:g}) is not after start. Correct the times.")
    if typed[0] is None:
        start = start or None  # splits are dealt by it, and an offset of 0 was once no start
    return Times(start, end, None if typed == (start, end) else (typed[0], typed[1]))


def _seconds(record: Record, column: Column) -> float | None:
    value = times.parsed(cell := record[column.name])
    return None if value is None or not column.scale else value * _scale(column, cell)


def _scale(column: Column, cell: str) -> float:
    """A clock's time has its own units, whatever the column's name says."""
    return 1.0 if ":" in cell else column.scale or 1.0


def _unused(
    records: Sequence[Record],
    columns: Sequence[Column],
    chosen: Sequence[dict[Role, Column]],
    found: Sequence[Times],
) -> Iterator[str]:
    """Not of a column that only repeats the times, as ELAN's do in each of its units."""
    for column in columns:
        for record, own, row in zip(records, chosen, found, strict=True):
            if column in own.values() or not re.search("[1-9]", record[column.name]):
                continue
            if not _repeats(column, record, row):
                yield _warning(column.name)
                break
    known = {column.name for column in columns} | {"audio", "speaker", "text", "segments"}
    open_ended = any("start" in own and len(own) == 1 for own in chosen)
    for name in records[0]:
        suggestive = _SUGGESTIVE.search(name) or (open_ended and _LENGTH.search(name))
        unknown = name not in known and not _CALENDAR.search(name)
        if suggestive and unknown and _holds_times(records, name):
            yield _warning(name)


def _repeats(column: Column, record: Record, row: Times) -> bool:
    start = row.start or 0.0
    length = row.length if row.end is None else row.end - start
    used = {"start": start, "end": row.end, "duration": length}[column.role]
    if used is None or not column.scale:
        return used is not None and row.end is not None
    value = _seconds(record, column)
    return value is not None and abs(value - used) <= _AGREEMENT_SECONDS


def _warning(name: str) -> str:
    return (
        f"The column {name!r} looks like times, but is not used. If it says which part of the "
        "recording a row is, give those times in seconds, in columns named start and end."
    )
