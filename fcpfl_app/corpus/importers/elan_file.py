"""The tiers and linked recordings of an ELAN file."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from pympi.Elan import Eaf

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import textfile
from fcpfl_app.corpus.importers.tiers import Interval

_Slots = tuple[str, str]  # the ids of a start and an end


class Link(NamedTuple):
    """A recording, as the file names it."""

    path: PurePosixPath  # from the file's folder. Only its name, if ELAN kept no such path.
    origin: float  # how far into the recording the annotations' time 0 lies
    is_video: bool


@dataclass(frozen=True)
class ElanTier:
    name: str
    kind: str  # the name of its linguistic type
    participant: str
    language: str
    dependent: bool
    coded: bool  # its values come from a controlled vocabulary
    intervals: list[Interval]
    untimed: list[str]  # the ids of the annotations that have no times


@dataclass(frozen=True)
class Document:
    links: list[Link]
    tiers: list[ElanTier]


def read(path: Path) -> Document:
    textfile.read_bytes(path)  # for its limit and its errors; pympi opens the file itself
    cure = "Copy it again from its source, or save it again in ELAN."
    try:
        eaf = Eaf(path, suppress_version_warning=True)
        if eaf.header.get("TIME_UNITS", "milliseconds") != "milliseconds":
            raise ValueError("its times are not in milliseconds")
        places = _places(eaf)
        tiers = [_tier(eaf, name, places) for name in eaf.tiers]
        return Document(list(map(_link, eaf.media_descriptors)), tiers)
    except KeyError as error:
        missing = str(error.args[0]).rpartition("}")[2]
        raise InputError(f"{path} is not a whole ELAN file: it lacks {missing}. {cure}") from error
    except Exception as error:  # pympi raises plain exceptions, with the XML error as context
        problem = error.__context__ or error
        raise InputError(f"{path} is not a readable ELAN file ({problem}). {cure}") from error


def _link(descriptor: dict[str, str]) -> Link:
    relative, absolute = (
        PurePosixPath(unquote(descriptor.get(key, "")).replace("\\", "/").removeprefix("file:"))
        for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")
    )
    return Link(
        PurePosixPath(str(relative).lstrip("/") if relative.name else absolute.name),
        int(descriptor.get("TIME_ORIGIN") or 0) / 1000,
        descriptor.get("MIME_TYPE", "").startswith("video"),
    )


def _places(eaf: Any) -> dict[str, tuple[_Slots, tuple[int, ...]]]:
    """Each annotation's slots, and its place among those that share them.

    The parts of a subdivision have no times of their own, so they take those of the whole.
    """
    places: dict[str, tuple[_Slots, tuple[int, ...]]] = {}
    children = defaultdict(list)
    for aligned, referring, *_ in eaf.tiers.values():
        for chain in _chains(aligned, eaf.timeslots):
            slots = aligned[chain[0]][0], aligned[chain[-1]][1]
            places |= {key: (slots, (n,)) for n, key in enumerate(chain)}
        for n, key in enumerate(_in_order(referring)):
            children[referring[key][0]].append((key, n))
    parents = list(places)
    while parents:
        slots, place = places[parent := parents.pop()]
        if len(place) > len(eaf.tiers):
            raise ValueError("its annotations refer to others of their own tier")
        for key, n in children.pop(parent, []):
            places[key] = slots, (*place, n)
            parents.append(key)
    return places


def _chains(aligned: dict[str, Any], times: dict[str, int | None]) -> Iterator[list[str]]:
    """Runs of annotations that meet at slots without a time."""
    following = {start: key for key, (start, *_) in aligned.items() if times[start] is None}
    for key, (start, *_) in aligned.items():
        if times[start] is not None:
            chain = [key]
            while (end := aligned[chain[-1]][1]) in following:
                chain.append(following.pop(end))
            yield chain


def _in_order(referring: dict[str, Any]) -> Iterator[str]:
    """The parts of a symbolic subdivision each name the one before, in any order in the file."""
    following = {before: key for key, (_, _, before, _) in referring.items() if before}
    for key, (_, _, before, _) in referring.items():
        if not before:
            yield key
            while key in following:
                yield (key := following.pop(key))
    if following:
        raise ValueError("the order of a subdivision is broken")


def _tier(eaf: Any, name: str, places: dict[str, tuple[_Slots, tuple[int, ...]]]) -> ElanTier:
    aligned, referring, attributes, _ = eaf.tiers[name]
    values = {key: a[2] for key, a in aligned.items()} | {key: r[1] for key, r in referring.items()}
    parts, untimed = defaultdict(list), []
    for key, value in values.items():
        if not value.strip():
            continue
        times = tuple(eaf.timeslots[slot] for slot in places[key][0]) if key in places else (None,)
        if None in times:
            untimed.append(key)
        else:
            parts[times].append((places[key][1], value))
    kind = attributes.get("LINGUISTIC_TYPE_REF", "")
    return ElanTier(
        name=name,
        kind=kind,
        participant=attributes.get("PARTICIPANT", "").strip(),
        language=attributes.get("LANG_REF", ""),
        dependent="PARENT_REF" in attributes,
        coded="CONTROLLED_VOCABULARY_REF" in eaf.linguistic_types.get(kind, {}),
        intervals=[
            Interval(start / 1000, end / 1000, " ".join(value for _, value in sorted(own)))
            for (start, end), own in sorted(parts.items())
        ],
        untimed=untimed,
    )
