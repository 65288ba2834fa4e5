"""The manifest: a CSV file with one row per utterance."""

import csv
import difflib
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fcpfl_app.errors import InputError

SERVER = "server"
SPLITS = ("train", "dev", "test")
TaskName = Literal["asr", "screening"]
REQUIRED = {"asr": ("audio", "speaker", "text"), "screening": ("audio", "speaker", "label")}
KNOWN = (*REQUIRED["asr"], "site", "split", "start", "end", "segments", "take")


@dataclass(frozen=True)
class Row:
    manifest: Path
    number: int  # as a spreadsheet counts, with the header as row 1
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

    @property
    def where(self) -> str:
        return f"{self.manifest}, row {self.number}"

    @property
    def synthetic(self) -> bool:
        return self.others.get("synthetic", "").lower() in ("yes", "true", "1")


def read_manifest(path: Path, task: TaskName = "asr") -> list[Row]:
    records = [(n, cells) for n, cells in _records(path) if any(map(str.strip, cells))]
    if len(records) < 2:
        raise InputError(f"{path} has no rows. It needs a header and one row per utterance.")
    header = [name.strip().lower() for name in records[0][1]]
    _check_header(path, header, REQUIRED[task])
    rows = [_row(path, number, header, cells) for number, cells in records[1:]]
    for column in ("site", "split"):
        _check_filled(rows, column)
    return rows


def _records(path: Path) -> list[tuple[int, list[str]]]:
    try:
        content = path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError as error:
        raise InputError(f"The manifest {path} does not exist. Correct the path.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Give a CSV file.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, row {line}: not UTF-8 text. Save it as CSV UTF-8.") from error
    records: list[tuple[int, list[str]]] = []
    try:
        for cells in csv.reader(io.StringIO(content, newline=""), strict=True):
            records.append((len(records) + 1, cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(records) + 1}: not valid CSV ({error}). "
            "Separate cells with commas, and close each quotation mark."
        ) from error
    return records


def _check_header(path: Path, header: list[str], required: tuple[str, ...]) -> None:
    for column in required:
        if column not in header:
            near = difflib.get_close_matches(column, [n for n in header if n not in KNOWN], n=1)
            cure = f"Rename {near[0]!r} to {column!r}." if near else "Add it."
            raise InputError(
                f"{path} has no {column!r} column. {cure} The first row must name "
                f"{', '.join(required)}, separated by commas; it has {header[:12]}."
            )
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"{path} has two {name!r} columns. Remove or rename one.")


def _row(path: Path, number: int, header: list[str], cells: list[str]) -> Row:
    where = f"{path}, row {number}"
    named = max(i for i, name in enumerate(header) if name) + 1
    if not named <= len(cells) <= len(header):
        raise InputError(
            f"{where}: {len(cells)} cells, but the header has {len(header)}. "
            "Give every column a cell, and put text that holds a comma in double quotes."
        )
    values = {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name}
    for column in ("audio", "speaker"):
        if not values[column]:
            raise InputError(f"{where}: {column} is empty. Fill it in, or remove the row.")
    split = values.get("split", "").lower()
    if split and split not in SPLITS:
        raise InputError(f"{where}: split is {split!r}. Write train, dev or test.")
    start, end = (_seconds(where, name, values.get(name, "")) for name in ("start", "end"))
    if end is not None and end <= (start or 0):
        raise InputError(f"{where}: end ({end:g}) is not after start. Correct the times.")
    site = values.get("site", "")
    return Row(
        manifest=path,
        number=number,
        audio=path.parent / values["audio"],
        speaker=values["speaker"],
        text=values.get("text", ""),
        label=values.get("label", ""),
        take=values.get("take", ""),
        site=SERVER if site.lower() == SERVER else site,
        split=split,
        start=start,
        end=end,
        others={name: value for name, value in values.items() if name not in KNOWN},
    )


def _seconds(where: str, column: str, cell: str) -> float | None:
    if not cell:
        return None
    problem = InputError(f"{where}: {column} is {cell!r}. Write seconds, such as 12.5.")
    try:
        seconds = float(cell)
    except ValueError as error:
        raise problem from error
    if not 0 <= seconds < math.inf:
        raise problem
    return seconds


def _check_filled(rows: list[Row], column: str) -> None:
    """Filling in a few blanks could put a forgotten test row into training."""
    relevant = [row for row in rows if column == "site" or row.site != SERVER]
    empty = [row for row in relevant if not getattr(row, column)]
    if empty and len(empty) < len(relevant):
        raise InputError(
            f"{empty[0].where}: {column} is empty, though other rows have one. "
            "Fill it in, or remove the column to have it assigned."
        )
