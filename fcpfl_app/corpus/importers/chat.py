"""DementiaBank's CHAT corpora: ADReSS, Pitt, Delaware and Lu."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.audio.source import AudioError
from fcpfl_app.corpus.importers import chat_file, chat_turns, chat_words, diagnoses, finding
from fcpfl_app.corpus.importers.chat_file import Transcript, Turn
from fcpfl_app.corpus.importers.overlaps import Stretches
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest.cells import fold
from fcpfl_app.corpus.manifest.columns import PURPOSE, TaskName
from fcpfl_app.corpus.manifest.times import Span

_VISIT = re.compile(r"(\d+)-(\d+)")  # the person, then the visit


@dataclass(frozen=True)
class Choices:
    task: TaskName = "asr"
    audio: Path | None = None
    labels: Path | None = None
    participant: str = ""
    gem: str = ""
    speaker: str = ""  # a rule of `finding.speaker`
    own_split: bool = True
    text_only: bool = False


def gather(source: Path, choices: Choices) -> ImportResult:
    imported, transcripts = ImportResult(), {}
    if not (paths := finding.files(source, [".cha"])):
        raise InputError(f"{source} holds no .cha files. Correct the path.")
    for path in paths:
        try:
            transcripts[path] = chat_file.read(path)
        except InputError as error:
            imported.leave(path, "unreadable transcript", str(error))
    files = [] if choices.text_only else finding.recordings(source, choices.audio)
    text_only = choices.task == "screening" and not files
    by_stem = finding.pair({path: path.stem for path in paths}, files)
    spare = sorted(set(files).difference(*by_stem.values()))
    by_media = finding.pair({path: t.media for path, t in transcripts.items()}, spare)
    speakers = {path: _speaker_and_visit(path, choices.speaker) for path in paths}
    ids = {fold(name) for path in paths for name in (path.stem, speakers[path][0])}
    sheet, gem = diagnoses.sheets(source, choices.labels, ids, imported.notes), fold(choices.gem)
    gems = _gems(gem, transcripts.values(), imported.notes)
    in_folders = any(gem in finding.folders_of(path)[-2:] for path in paths)
    for path, transcript in transcripts.items():
        code, found = _participant(transcript, choices.participant), by_stem[path] or by_media[path]
        turns = transcript.turns
        if gem:
            turns = _in_task(turns, gems, gem in finding.folders_of(path)[-2:], in_folders)
        cells = _cells(
            path, *speakers[path], transcript.people.get(code, chat_file.Person()), sheet
        )
        if not any(turn.speaker == code for turn in transcript.turns):
            codes = ", ".join(sorted({turn.speaker for turn in transcript.turns}))
            imported.leave(path, "no participant", f"Choose one of {codes} with --participant.")
        elif not any(turn.speaker == code for turn in turns):
            imported.leave(path, "another task", f"The participant says nothing under {gem!r}.")
        elif len(found) != 1 and not text_only:
            imported.leave(path, *finding.unpaired(path.stem, found))
        elif choices.task == "asr":
            own = [turn for turn in turns if turn.speaker == code]
            chat_turns.add_rows(imported, path, found[0], transcript.turns, own, cells)
        elif not cells["label"]:
            imported.leave(path, "no diagnosis", "Give it in a file, with --labels.")
        else:
            cells |= {"language": transcript.language, PURPOSE: "screening"}
            cells["text"] = _text(imported, path, [turn for turn in turns if turn.speaker == code])
            if not text_only:
                _recording(imported, path, found[0], transcript.turns, turns, code, cells)
            elif cells["text"]:
                imported.keep_text(path, **cells)
            else:
                imported.leave(path, "no words")
    if text_only and imported.kept:
        imported.notes.append('The rows have no audio, so screen with feature-sets = "transcript".')
    if choices.own_split:
        _settle_splits(imported)
    if not choices.speaker and not all(visit for _, visit in speakers.values()):
        imported.notes.append(finding.ONE_SPEAKER_EACH)
    return imported


def _text(imported: ImportResult, path: Path, turns: list[Turn]) -> str:
    try:
        return chat_turns.running_text(turns)
    except ValueError as error:
        imported.notes.append(f"{path} gives no text. {error}.")
        return ""


def text_of(path: Path) -> str:
    """All that the participant says, as an import for screening would write it."""
    transcript = chat_file.read(path)
    code = _participant(transcript, "")
    try:
        return chat_turns.running_text([turn for turn in transcript.turns if turn.speaker == code])
    except ValueError as error:
        raise InputError(f"{path} gives no text. {error}. Correct it.") from error


def _participant(transcript: Transcript, wanted: str) -> str:
    if wanted:
        return wanted.lstrip("*").upper()
    by_role = [code for code, person in transcript.people.items() if person.role == "Participant"]
    return by_role[0] if len(by_role) == 1 else "PAR"


def _gems(wanted: str, transcripts: Iterable[Transcript], notes: list[str]) -> set[str]:
    """The task of that very name, or else those with it as a word, as cookie is in Cookie_Theft."""
    names = {fold(name) for each in transcripts for turn in each.turns for name in turn.gems}
    if not wanted or wanted in names:
        return {wanted}
    word = re.compile(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])")
    if len(found := set(filter(word.search, names))) > 1:
        notes.append(f"--gem {wanted} took the tasks {', '.join(sorted(found))}.")
    return found


def _in_task(
    turns: list[Turn], gems: set[str], in_its_folder: bool, in_folders: bool
) -> list[Turn]:
    """Delaware marks its tasks inside each file, and Pitt has a folder for each."""
    if marked := [turn for turn in turns if gems.intersection(map(fold, turn.gems))]:
        return marked
    unmarked = not in_folders and not any(turn.gems for turn in turns)
    return turns if in_its_folder or unmarked else []


def _speaker_and_visit(path: Path, rule: str) -> tuple[str, str]:
    if not rule:
        pitt = _VISIT.fullmatch(path.stem)
        return (pitt[1], pitt[2]) if pitt else (path.stem, "")
    speaker = finding.speaker(rule, path)
    numbers = re.findall(r"\d+", path.stem.removeprefix(speaker))
    return speaker, numbers[0] if len(numbers) == 1 else ""


def _cells(
    path: Path, speaker: str, visit: str, person: chat_file.Person, sheet: diagnoses.Sheet
) -> dict[str, str]:
    listed = sheet.get(fold(path.stem)) or sheet.get(fold(speaker), {})
    split = next((n for n in finding.folders_of(path)[:-4:-1] if n in ("train", "test")), "")
    own = {"speaker": speaker, "visit": visit, "split": split}
    return own | diagnoses.describe(path, person, listed)


def _settle_splits(imported: ImportResult) -> None:
    """A download's train folder alone is a corpus to divide, not a split."""
    splits = [entry.cells["split"] for entry in imported.kept]
    if {"train", "test"} <= set(splits):
        strays = {i for i, split in enumerate(splits) if not split}
        imported.drop(strays, "no split", "Move it under train or test, or give --split none.")
    else:
        imported.kept = [replace(e, cells={**e.cells, "split": ""}) for e in imported.kept]


def _recording(
    imported: ImportResult,
    path: Path,
    file: Path,
    everything: list[Turn],
    task: list[Turn],
    code: str,
    cells: dict[str, str],
) -> None:
    wanted = {turn.line for turn in task if turn.speaker == code}
    for turn in task:
        if turn.line in wanted and chat_words.interrupted(turn.text):
            imported.leave(f"{path}, line {turn.line}", *chat_turns.INTERRUPTED)
            wanted.remove(turn.line)
    if len(wanted) == len(everything) and not any(turn.span for turn in everything):
        imported.keep(path, file, (), **cells)  # nobody else is on it
        return
    if not (spans := own_speech(everything, wanted, code)):
        imported.leave(path, "no times", "Without them the participant's speech cannot be found.")
        return
    for turn in _unplaced(everything, wanted):
        imported.leave(f"{path}, line {turn.line}", "untimed turn", "Give the turn its times.")
    try:
        length = imported.length(file)
    except AudioError:
        length = 0.0  # `keep` meets the same error, and reports it
    if spans[-1][0] < length < spans[-1][1] < length + 1:  # not worth losing the visit for
        spans[-1] = (spans[-1][0], length)
    imported.keep(path, file, spans, **cells)


def _timed(turn: Turn) -> bool:
    return turn.span is not None and turn.span[0] < turn.span[1]


def _runs(turns: list[Turn], wanted: set[int]) -> list[list[Turn]]:
    runs = groupby(turns, lambda turn: (turn.line in wanted, turn.gems))
    return [list(run) for (is_wanted, _), run in runs if is_wanted]


def _unplaced(turns: list[Turn], wanted: set[int]) -> list[Turn]:
    """Untimed turns that no timed ones of their run enclose."""
    unplaced = []
    for run in _runs(turns, wanted):
        timed = [i for i, turn in enumerate(run) if _timed(turn)]
        unplaced += run[: timed[0]] + run[timed[-1] + 1 :] if timed else run
    return unplaced


def own_speech(turns: list[Turn], wanted: set[int], code: str) -> list[Span]:
    """Each unbroken run of the `wanted` lines, with its pauses, less what others say over it."""
    runs = []
    for run in _runs(turns, wanted):
        if timed := [turn.span for turn in run if turn.span and _timed(turn)]:
            runs.append((min(start for start, _ in timed), max(end for _, end in timed)))
    others = Stretches(turn.span for turn in turns if turn.speaker != code and turn.span)
    return [part for span in Stretches(runs).spans for part in others.outside(span)]
