"""A manifest's columns, by their own names or the usual others."""

import difflib
import re
from collections.abc import Sequence
from typing import Literal

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest.cells import fold
from fcpfl_app.corpus.manifest.tables.table import Table

TaskName = Literal["asr", "screening"]
REQUIRED = {"asr": ("audio", "speaker", "text"), "screening": ("audio", "speaker", "label")}
KNOWN = (*REQUIRED["asr"], "site", "split", "start", "end", "segments", "take", "different_person")

PURPOSE = "purpose"  # "screening" here says that rows with both text and a label are for that

# Without case, spaces or punctuation, so that "Speaker ID" and speaker_id are one.
_OTHER_NAMES = {
    "audio": "path file filename filepath audiopath audiofile audiofilepath wav wavpath wavfile",
    "speaker": "spk spkid speakerid subject subjectid participant participantid patient "
    "patientid clientid",
    "text": "sentence transcript transcription",
    "label": "diagnosis dx",
    "site": "siteid sitename hospital",
    "split": "subset partition",
    "start": "starttime starts startsec startseconds starttimes starttimesec starttimeseconds "
    "begin begintime begintimes tmin xmin",
    "end": "endtime ends endsec endseconds endtimes endtimesec endtimeseconds "
    "stop stoptime tmax xmax",
    "segments": "",
    "take": "",
    "different_person": "differentperson",
}
_MEANINGS = {name: own for own, others in _OTHER_NAMES.items() for name in (own, *others.split())}


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def _meaning(name: str) -> str | None:
    return _MEANINGS.get(_bare(name))


def score(cells: Sequence[str]) -> int:
    return len({_meaning(cell) for cell in cells} - {None})


def locate(
    table: Table,
    task: TaskName,
    speaker_optional: bool = False,
    labelled: bool = True,
    transcribed: bool = True,
) -> dict[str, int]:
    """The position of each column that has a meaning. Screening can take text in place of audio."""
    header = list(map(fold, table.header))
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"{table.path} has two {name!r} columns. Remove or rename one.")
    found = {}
    for column in _OTHER_NAMES:
        names = [column] if column in header else [n for n in header if _meaning(n) == column]
        if len(names) == 1:
            found[column] = header.index(names[0])
        elif names and (column in REQUIRED[task] or column not in ("text", "label")):
            raise InputError(
                f"{table.path} has {names[0]!r} and {names[1]!r}, and either could be the "
                f"{column}. Rename the right one to {column!r}."
            )
    spared = ["label"] * (not labelled) + ["audio"] * (task == "screening" and "text" in found)
    spared += ["text"] * (not transcribed)
    required = [column for column in REQUIRED[task] if column not in spared]
    if speaker_optional and not filled(table, "speaker") and not _misspelt_speaker(header):
        required = [column for column in required if column != "speaker"]
        found.pop("speaker", None)
    for column in required:
        if column not in found:
            raise _absent(table, required, column, found)
    return found


def _misspelt_speaker(header: Sequence[str]) -> bool:
    """Ignoring such a column would take several people for one."""
    unknown = [name for name in header if not _meaning(name)]
    return bool(difflib.get_close_matches("speaker", unknown, cutoff=0.7))


def filled(table: Table, column: str) -> bool:
    at = [i for i, name in enumerate(table.header) if _meaning(name) == column]
    return any(cells[i].strip() for _, cells in table.rows for i in at if i < len(cells))


def _recorded_and_typed(table: Table) -> bool:
    at = [i for i, name in enumerate(table.header) if _meaning(name) == "audio"]
    recorded = (any(cells[i].strip() for i in at if i < len(cells)) for _, cells in table.rows)
    return filled(table, "text") and all(recorded)


def task_of(table: Table, labelled: bool) -> TaskName:
    """Screening if there are labels and no text, or rows that recognition has no use for."""
    at = [i for i, name in enumerate(table.header) if fold(name) == PURPOSE]
    if any(fold(cells[i]) == "screening" for _, cells in table.rows for i in at if i < len(cells)):
        return "screening"
    wanted = filled(table, "label") or not labelled
    return "screening" if wanted and not _recorded_and_typed(table) else "asr"


def _absent(
    table: Table, required: Sequence[str], column: str, found: dict[str, int]
) -> InputError:
    header = [fold(name)[:40] for name in table.header]
    near = difflib.get_close_matches(column, [n for n in header if not _meaning(n)], n=1)
    cure = f"Rename {near[0]!r} to {column!r}." if near else "Add it."
    if not near and column == "text" and "label" in found:
        cure = "Add it, or use `fcpfl screen` to learn the labels."
    if not near and column == "label":
        cure = "Add it. To predict a number, name its column with --set target=COLUMN."
    if column == "speaker" and "text" in required and not near:
        cure = "Add it. If all rows are one patient's, `adapt` and `evaluate` do without it."
    return InputError(
        f"{table.path} has no {column!r} column. {cure} The header must name "
        f"{', '.join(required)}; row {table.header_row} has {header[:12]}."
    )
