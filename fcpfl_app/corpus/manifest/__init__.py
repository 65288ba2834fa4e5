"""The manifest: a table with one row per recording or utterance."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest import channels, columns, paths, time_columns, times
from fcpfl_app.corpus.manifest.cells import fold as fold
from fcpfl_app.corpus.manifest.cells import number as number
from fcpfl_app.corpus.manifest.cells import spaced, trimmed
from fcpfl_app.corpus.manifest.columns import KNOWN as KNOWN
from fcpfl_app.corpus.manifest.columns import REQUIRED as REQUIRED
from fcpfl_app.corpus.manifest.columns import TaskName as TaskName
from fcpfl_app.corpus.manifest.tables import read_table

SERVER = "server"
PATIENT = "patient"  # the speaker of a manifest that names none
SPLITS = ("train", "dev", "test")
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}
_YES, _NO = ("yes", "true", "1"), ("", "no", "false", "0")
_FAILED_FORMULA = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!)")
_FILE_NAME = re.compile(r"\w\.(txt|cha|textgrid|lab|trn|trs|eaf|json|docx?)$", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")


@dataclass(frozen=True)
class Row:
    manifest: Path
    number: int  # as a spreadsheet counts
    audio: Path
    speaker: str
    text: str
    site: str = ""
    split: str = ""
    start: float | None = None
    end: float | None = None
    others: Mapping[str, str] = field(default_factory=dict)
    label: str = ""  # it is among `others` too, so that recognition can be grouped by it
    segments: tuple[tuple[float, float], ...] = ()  # parts to join, in place of start and end
    take: str = ""  # shared by a speaker's rows that record one utterance
    different_person: bool = False  # from the speakers whose ids are similar
    channel: int | None = None  # from 1, or None for the mix. Its cell is among `others` too.
    # What the start and end columns alone give, where others changed that. Stored runs hash it.
    typed_times: tuple[float | None, float | None] | None = None
    length: float | None = None  # the recording's, by a duration column that has no start
    recorded: bool = True  # False for a transcript alone, whose `audio` means nothing
    score: float | None = None  # in place of a label, once a run has named its column

    @property
    def where(self) -> str:
        return f"{self.manifest}, row {self.number}"

    @property
    def language(self) -> str:
        """As typed, or "" if the manifest does not say."""
        return self.others.get("language", "")

    @property
    def synthetic(self) -> bool:
        return self.others.get("synthetic", "").lower() in _YES


@dataclass(frozen=True)
class Manifest:
    task: TaskName
    rows: list[Row]
    renamed: dict[str, str]  # each column that goes by another name, with that name
    guessed_encoding: str
    time_warnings: Sequence[str] = ()
    channel_warning: str = ""

    @property
    def warnings(self) -> list[str]:
        """What may have been misread, as far as the table alone shows."""
        found = [self.encoding_warning, *self.time_warnings, self.channel_warning]
        if any(row.length for row in self.rows):
            found.append(
                "A duration without a start is not used, so such a row is the whole recording. "
                "`fcpfl check` says whether the two agree."
            )
        return [warning for warning in found if warning]

    @property
    def rows_beyond_ascii(self) -> list[Row]:
        return [row for row in self.rows if _beyond_ascii(row)]

    @property
    def encoding_warning(self) -> str | None:
        """A guess can be wrong, and only a person who sees a row can tell."""
        if not self.guessed_encoding:
            return None
        rows = self.rows_beyond_ascii
        sample = f" Row {rows[0].number} reads {_beyond_ascii(rows[0])[:120]!r}." if rows else ""
        return (
            f"{self.rows[0].manifest.name} is not UTF-8, and was read as {self.guessed_encoding}."
            f"{sample} If that is wrong, save it as UTF-8."
        )


def _beyond_ascii(row: Row) -> str:
    cells = (row.audio.name, row.speaker, row.text, row.site, *row.others.values())
    return " ".join(cell for cell in cells if not cell.isascii())


def read_manifest(path: Path, task: TaskName = "asr", *, labelled: bool = True) -> list[Row]:
    return read(path, task, labelled=labelled).rows


def read(
    path: Path,
    task: TaskName | None = None,
    *,
    speaker_optional: bool = False,
    labelled: bool = True,
    transcribed: bool = True,
) -> Manifest:
    """Without a `task`, the columns decide it.

    With `speaker_optional`, a table that names no speaker at all is one patient's. Without
    `labelled`, screening needs no label column. Without `transcribed`, recognition needs no text.
    """
    table = read_table(path, columns.score)
    if not table.rows:
        raise InputError(f"{path} has no rows. It needs a header and one row per utterance.")
    task = task or columns.task_of(table, labelled)
    at = columns.locate(table, task, speaker_optional, labelled, transcribed)
    table.check_widths()
    header = list(map(fold, table.header))
    taken = {index for column, index in at.items() if column != "label"}
    named = {name: i for i, name in enumerate(header) if name and i not in taken} | at
    numbers = [n for n, _ in table.rows]
    records = [{name: trimmed(cells[i]) for name, i in named.items()} for _, cells in table.rows]
    files = paths.locate(path.parent, [record.get("audio", "") for record in records])
    sites = _one_spelling(record.get("site", "") for record in records)
    chosen, channel_warning = channels.read([record.get("channel", "") for record in records])
    places = [f"{path}, row {n}" for n in numbers]
    spans, time_warnings = time_columns.read(places, records, table.separator)
    rows = []
    for n, record, file, span, channel in zip(numbers, records, files, spans, chosen, strict=True):
        if "speaker" not in at:
            record["speaker"] = PATIENT
        if "label" in at:
            record["label"] = record[header[at["label"]]] = _label(path, n, record["label"], task)
        if not record.get("audio"):
            _check_transcript_alone(f"{path}, row {n}", record, task)
        needs_words = (task == "asr" and transcribed) or not record.get("audio")
        if needs_words and _FILE_NAME.search(record["text"]):
            raise InputError(
                f"{path}, row {n}: {header[at['text']]} is a file's name. Put the spoken words "
                "there, or make the manifest with `fcpfl import`."
            )
        rows.append(_row(path, n, record, file, sites[record.get("site", "")], span, channel))
    for column in ("site", "split"):
        _check_filled(rows, column)
    renamed = {column: header[i] for column, i in at.items() if header[i] != column}
    return Manifest(task, rows, renamed, table.guessed_encoding, time_warnings, channel_warning)


def _one_spelling(sites: Iterable[str]) -> dict[str, str]:
    """Each site as typed, with the commonest spelling of its name."""
    counts, chosen = Counter(sites), {SERVER: SERVER}
    for site in sorted(counts, key=lambda site: (-counts[site], spaced(site).swapcase())):
        chosen.setdefault(fold(site), spaced(site))
    return {site: chosen[fold(site)] for site in counts}


def _check_transcript_alone(where: str, record: dict[str, str], task: TaskName) -> None:
    if task == "asr" or "text" not in record:
        raise InputError(f"{where}: audio is empty. Fill it in, or remove the row.")
    if not record["text"]:
        raise InputError(f"{where}: it has neither audio nor text. Give one, or remove the row.")


def _label(path: Path, n: int, cell: str, task: TaskName) -> str:
    if task == "screening":
        _check_computed(f"{path}, row {n}", "label", cell)
    return fold(cell)


def _check_computed(where: str, column: str, cell: str) -> None:
    if _FAILED_FORMULA.fullmatch(cell):
        raise InputError(f"{where}: {column} is {cell}, from a formula that failed. Type it in.")


def _row(
    path: Path,
    n: int,
    values: dict[str, str],
    audio: Path,
    site: str,
    span: time_columns.Times,
    channel: int | None,
) -> Row:
    where = f"{path}, row {n}"
    if not values["speaker"]:
        raise InputError(f"{where}: speaker is empty. Fill it in, or remove the row.")
    for column in ("speaker", "text", "site", "take"):
        _check_computed(where, column, values.get(column, ""))
    if _ROUNDED_ID.fullmatch(values["speaker"]):
        raise InputError(
            f"{where}: speaker is {values['speaker']}, an id that a spreadsheet has rounded. "
            "Format the column as text, and enter the ids again."
        )
    if (split := fold(values.get("split", ""))) not in _SPLIT_NAMES:
        raise InputError(f"{where}: split is {split!r}. Write train, dev or test.")
    if (different := fold(values.get("different_person", ""))) not in (*_YES, *_NO):
        raise InputError(f"{where}: different_person is {different!r}. Write yes or no.")
    segments = times.segments(where, values["segments"]) if values.get("segments") else ()
    if segments and (span.start, span.end) != (None, None):
        raise InputError(f"{where}: it has both segments and a start or end. Keep one of them.")
    return Row(
        manifest=path,
        number=n,
        audio=audio,
        speaker=spaced(values["speaker"]),
        text=values.get("text", ""),
        label=values.get("label", ""),
        take=values.get("take", ""),
        different_person=different in _YES,
        site=site,
        split=_SPLIT_NAMES[split],
        start=span.start,
        end=span.end,
        typed_times=span.typed,
        length=span.length,
        segments=segments,
        channel=channel,
        recorded=bool(values.get("audio")),
        others={name: value for name, value in values.items() if name not in KNOWN},
    )


def _check_filled(rows: list[Row], column: str) -> None:
    """Filling in a few blanks could put a forgotten test row into training."""
    relevant = [row for row in rows if column == "site" or row.site != SERVER]
    empty = [row for row in relevant if not getattr(row, column)]
    if empty and len(empty) < len(relevant):
        raise InputError(
            f"{empty[0].where}: {column} is empty, though other rows have one. "
            "Fill it in, or remove the column to have it assigned."
        )
