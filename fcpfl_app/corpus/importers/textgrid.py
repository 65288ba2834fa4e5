"""Praat TextGrids: a row for each utterance of a tier."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.audio.source import AudioError
from fcpfl_app.corpus.importers import finding, textgrid_file, tiers
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest.cells import fold
from fcpfl_app.corpus.manifest.times import Span

SpeakerFrom = Literal["file", "prefix", "folder", "tier"]
_SLACK_SECONDS = 0.1  # an encoder's padding makes a recording this much longer


def gather(
    source: Path,
    audio: Path | None,
    wanted: list[str],
    speaker: SpeakerFrom,
    sides: Mapping[str, int] | None = None,
) -> ImportResult:
    paths, imported = finding.files(source, [".textgrid"]), ImportResult()
    if not paths:
        raise InputError(f"{source} holds no .TextGrid files. Correct the path.")
    files, rows = finding.recordings(source, audio), tiers.Rows(imported, sides)
    pairs = finding.pair({path: path.stem for path in paths}, files)
    if audio and audio.is_file() and source.is_file():
        pairs = {source: [audio]}
    spare = sorted(set(files).difference(*pairs.values()))
    for path in paths:
        try:
            grid = textgrid_file.read(path)
        except InputError as error:
            imported.leave(path, "unreadable transcript", str(error))
            continue
        if not (chosen := choose(list(grid.tiers), wanted)):
            cure = f"Choose one of {list(grid.tiers)} with --tier."
            imported.leave(path, "no tier", cure if grid.tiers else "It has no interval tier.")
            continue
        own = pairs[path] or _renamed(path, grid.span[1] - grid.span[0], spare, imported)
        if len(own) != 1:
            imported.leave(path, *finding.unpaired(path.stem, own))
        elif (origin := _origin(path, grid.span, own[0], imported)) is not None:
            found = [
                tiers.Tier(
                    name,
                    tiers.utterances(name, grid.tiers[name]),
                    {"speaker": _speaker(speaker, own[0], name)},
                )
                for name in chosen
            ]
            rows.add(path, own[0], origin, found, [])
    if speaker == "file":
        imported.notes.append(finding.ONE_SPEAKER_EACH)
    return imported


def choose(names: list[str], wanted: list[str]) -> list[str]:
    if wanted:
        return [name for name in names if fold(name) in map(fold, wanted)]
    speech = [name for name in names if not tiers.NOT_SPEECH.search(fold(name))]
    for kind in (tiers.UTTERANCES, tiers.WORDS):
        found = [n for n in names if kind.search(fold(n)) and not tiers.OTHER_TEXT.search(fold(n))]
        if found := [name for name in found if name in speech] or found:  # such as ORT-MAU
            return found if len(found) == 1 else []  # several could be several people
    return speech if len(names) == 1 else []


def _renamed(grid: Path, length: float, spare: list[Path], imported: ImportResult) -> list[Path]:
    """Recordings beside it that no TextGrid names, with its first word and its exact length."""
    found = []
    for file in spare:
        if (file.parent, finding.prefix(file)) == (grid.parent, finding.prefix(grid)):
            try:
                if abs(imported.length(file) - length) < 0.001:
                    found.append(file)
            except AudioError as error:
                imported.notes.append(str(error))
    if len(found) == 1:
        imported.notes.append(f"{grid.name} was paired with {found[0].name}, by its length.")
    return found


def _origin(path: Path, span: Span, file: Path, imported: ImportResult) -> float | None:
    """The TextGrid's time at which the recording starts, or None if that cannot be told.

    Praat keeps the times of a part that was extracted or shifted, but a sound file starts at 0.
    """
    start, end = span
    try:
        length = imported.length(file)
    except AudioError:
        return 0.0  # `keep` meets the same error, and reports it
    shifted, unshifted = abs(length - (end - start)), abs(length - end)
    if min(shifted, unshifted) <= _SLACK_SECONDS:
        return start if shifted < unshifted else 0.0
    if abs(start) <= _SLACK_SECONDS:
        return min(start, 0.0)
    if start > 0 and length > end:  # it describes a part of the recording
        return 0.0
    sizes = f"{path} runs from {start:g} to {end:g} s, and {file.name} lasts {length:.2f} s."
    if start < 0 and length > end - start:
        imported.notes.append(f"{sizes} They were taken to start together.")
        return start
    imported.leave(path, "bad times", f"{sizes} In Praat, shift its times to the recording's.")
    return None


def _speaker(rule: SpeakerFrom, file: Path, tier: str) -> str:
    if rule == "tier":
        return tier.partition(" - ")[0] or file.stem  # the Montreal aligner writes "ann - words"
    return finding.speaker(rule, file)
