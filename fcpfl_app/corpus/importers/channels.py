"""--channel: which of a recording's channels each imported row takes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest import channels
from fcpfl_app.corpus.manifest.cells import fold

_EVERYONE = ""


def parse(option: str) -> dict[str, int]:
    """Each speaker's channel, from "left" for everyone, or from "ann=left,bob=right"."""
    found: dict[str, int] = {}
    for item in filter(str.strip, option.split(",")):
        speaker, _, name = item.rpartition("=")
        if not (channel := channels.named(name)):
            raise InputError(f"--channel has {name.strip()!r}. {channels.SPELLINGS}")
        if found.setdefault(fold(speaker), channel) != channel:
            raise InputError(
                f"--channel gives {speaker.strip() or 'every row'} two channels. Give one for "
                "each speaker, as in ann=left,bob=right."
            )
    return found


def of(speaker: str, wanted: Mapping[str, int]) -> int | None:
    return wanted.get(fold(speaker), wanted.get(_EVERYONE))


def assign(imported: ImportResult, wanted: dict[str, int]) -> None:
    """In place of the corpus's own. A row whose recording lacks its channel is left out."""
    speakers = {fold(entry.cells["speaker"]) for entry in imported.kept}
    if speakers and (unknown := sorted(wanted.keys() - speakers - {_EVERYONE})):
        raise InputError(
            f"--channel names {unknown[0]!r}, who is no row's speaker. The speakers include "
            f"{', '.join(sorted(speakers)[:10])}. For a tier's name, add --speaker tier."
        )
    kept = []
    for entry in imported.kept:
        if channel := of(entry.cells["speaker"], wanted):
            entry = replace(entry, cells=entry.cells | {"channel": str(channel)})
        channel = int(entry.cells.get("channel") or 0)
        if channel and entry.audio and 1 < (count := audio.channel_count(entry.audio)) < channel:
            detail = f"{entry.audio} has {count} channels, so it has no channel {channel}."
            imported.leave(entry.where, "no such channel", detail)
        else:
            kept.append(entry)
    imported.kept = kept
    _note_shared(imported)


def _note_shared(imported: ImportResult) -> None:
    mixed: dict[Path, set[str]] = defaultdict(set)
    for entry in imported.kept:
        if entry.audio and not entry.cells.get("channel"):
            mixed[entry.audio].add(entry.cells["speaker"])
    for file, speakers in mixed.items():
        if len(speakers) > 1 and audio.channel_count(file) > 1:
            first, second, *_ = sorted(speakers)
            imported.notes.append(
                f"{file.name} has several speakers and several channels, which will be mixed. If "
                f"each has a channel, say which, as in --channel {first}=left,{second}=right."
            )
            return
