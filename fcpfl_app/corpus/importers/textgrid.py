"""Praat TextGrids: a row for each utterance of a tier."""

import re
from pathlib import Path
from typing import Any, Literal

from praatio.utilities import textgrid_io

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import textfile
from fcpfl_app.corpus.audio.source import AudioError
from fcpfl_app.corpus.importers import finding, tags
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest.cells import fold
from fcpfl_app.corpus.manifest.times import Span

SpeakerFrom = Literal["file", "prefix", "folder", "tier"]
Interval = tuple[float, float, str]
_UTTERANCES = re.compile(r"\b(utterance|phrase|sentence|transcript(ion)?|text|orthography)s?\b")
_WORDS = re.compile(r"\b(words?|ort)\b")
_SOUNDS = re.compile(r"\b(phon\w*|segments?|syllables?|mau|kan)\b")
_PAUSE_SECONDS, _LONGEST_SECONDS = 0.5, 30.0


def gather(
    source: Path, audio: Path | None, tiers: list[str], speaker: SpeakerFrom
) -> ImportResult:
    grids, imported = finding.files(source, [".textgrid"]), ImportResult()
    if not grids:
        raise InputError(f"{source} holds no .TextGrid files. Correct the path.")
    files = finding.recordings(source, audio)
    pairs = finding.pair({grid: grid.stem for grid in grids}, files)
    if audio and audio.is_file() and source.is_file():
        pairs = {source: [audio]}
    spare = sorted(set(files).difference(*pairs.values()))
    taken = set()
    for grid in grids:
        try:
            span, found = read(grid)
        except InputError as error:
            imported.leave(grid, "unreadable transcript", str(error))
            continue
        if not (chosen := choose(list(found), tiers)):
            imported.leave(grid, "no tier", f"Choose one of {list(found)} with --tier.")
            continue
        own = pairs[grid] or _renamed(grid, span[1] - span[0], spare, imported)
        if len(own) != 1:
            imported.leave(grid, *finding.unpaired(grid.stem, own))
            continue
        origin = _origin(span, own[0], imported)
        for tier in chosen:
            if not found[tier]:
                imported.leave(f"{grid}, tier {tier}", "no words")
            for start, end, text in utterances(tier, found[tier]):
                where, words = f"{grid}, at {start:.2f} s", tags.without(text)
                if tags.unintelligible(text):
                    imported.leave(where, "unintelligible")
                elif not words:
                    imported.leave(where, "no words")
                elif (own[0], start, end) in taken:
                    imported.leave(where, "given twice", "Another tier or TextGrid has this part.")
                else:
                    taken.add((own[0], start, end))
                    name = _speaker(speaker, own[0], tier)
                    part = (start - origin, end - origin)
                    imported.keep(where, own[0], [part], speaker=name, text=words)
    if speaker == "file":
        imported.notes.append(finding.ONE_SPEAKER_EACH)
    return imported


def read(path: Path) -> tuple[Span, dict[str, list[Interval]]]:
    """The times that it covers, and each interval tier's labelled intervals."""
    text = "\n".join(textfile.read_lines(path)) + "\n"  # praatio drops an unended last line
    try:
        grid: dict[str, Any] = textgrid_io.parseTextgridStr(text, includeEmptyIntervals=True)
        span = float(grid["xmin"]), float(grid["xmax"])
        tiers: dict[str, list[Interval]] = {}
        for tier in grid["tiers"]:
            if tier["class"] == "IntervalTier":
                name = tier["name"] + (f" {len(tiers) + 1}" if tier["name"] in tiers else "")
                found = [(float(a), float(b), label) for a, b, label in tier["entries"]]
                tiers[name] = [interval for interval in found if interval[2].strip()]
    except Exception as error:  # praatio lets index, value and attribute errors through
        raise InputError(
            f"{path} is not a readable TextGrid. In Praat, choose Save as text file."
        ) from error
    return span, tiers


def choose(names: list[str], wanted: list[str]) -> list[str]:
    if wanted:
        return [name for name in names if fold(name) in map(fold, wanted)]
    for kind in (_UTTERANCES, _WORDS):
        if found := [name for name in names if kind.search(fold(name))]:
            return found if len(found) == 1 else []  # several could be several people
    return names if len(names) == 1 and not _SOUNDS.search(fold(names[0])) else []


def utterances(tier: str, intervals: list[Interval]) -> list[Interval]:
    """A word tier's words are joined up to each pause."""
    if not _WORDS.search(fold(tier)):
        return intervals
    joined: list[Interval] = []
    for start, end, word in intervals:
        if not (tags.without(word) or tags.unintelligible(word)):
            continue
        if joined and start - joined[-1][1] < _PAUSE_SECONDS:
            first, _, words = joined[-1]
            if end - first <= _LONGEST_SECONDS:
                joined[-1] = (first, end, f"{words} {word}")
                continue
        joined.append((start, end, word))
    return joined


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


def _origin(span: Span, file: Path, imported: ImportResult) -> float:
    """Praat keeps the times of an extracted part, and its sound file starts at 0."""
    try:
        return span[0] if abs(imported.length(file) - (span[1] - span[0])) < 0.01 else 0.0
    except AudioError:
        return 0.0  # `keep` meets the same error, and reports it


def _speaker(rule: SpeakerFrom, file: Path, tier: str) -> str:
    if rule == "tier":
        return tier.partition(" - ")[0] or file.stem  # the Montreal aligner writes "ann - words"
    return finding.speaker(rule, file)
