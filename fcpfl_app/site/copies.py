"""What a site keeps of a run: the results, its model, and what it alone may see."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import file_name, write_atomically
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.metrics.counts import Scored, count
from fcpfl_app.metrics.results import RESULTS, parse_results
from fcpfl_app.report.table import Table

ERRORS = "errors"  # pages that hold names and speech


def keep_rows(path: Path, utterances: Sequence[Utterance], cells: Sequence[dict[str, Any]]) -> None:
    records = [
        {"row": u.row.number, "audio": str(u.row.audio), "speaker": u.row.speaker, **own}
        for u, own in zip(utterances, cells, strict=True)
    ]
    write_atomically(path, Table("", {}, records).csv())


def keep_transcripts(
    folder: Path, label: str, utterances: Sequence[Utterance], scored: Sequence[Scored]
) -> None:
    cells = [
        {"reference": item.reference, "hypothesis": item.hypothesis}
        | dict(zip(("errors", "words"), count(item), strict=False))
        for item in scored
    ]
    keep_rows(folder / "transcripts" / f"{file_name(label)}.csv", utterances, cells)


def errors_page(folder: Path, label: str) -> Path:
    return folder / ERRORS / f"{file_name(label)}.html"


def _tables(folder: Path) -> dict[Path, list[list[str]]]:
    """A run's transcripts and predictions, each with its header first."""
    found = {}
    for path in (*folder.glob("transcripts/*.csv"), *folder.glob("predictions.csv")):
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                found[path] = [row for row in csv.reader(file) if row]
            if found[path] and "speaker" not in found[path][0]:
                raise ValueError("it has no speaker column")
        except (ValueError, csv.Error) as error:
            raise InputError(
                f"{path} is not as fcpfl wrote it ({error}). Delete it, and try again."
            ) from error
    return found


def _without(table: list[list[str]], theirs: Callable[[str], bool]) -> list[list[str]]:
    def kept(row: list[str]) -> bool:
        cell = dict(zip(table[0], row, strict=False)).get("speaker", "")
        return not (theirs(cell) or theirs(cell.removeprefix("'")))  # as a formula is disarmed

    return [*table[:1], *filter(kept, table[1:])]


def has_rows(folder: Path, theirs: Callable[[str], bool]) -> bool:
    return any(_without(table, theirs) != table for table in _tables(folder).values())


def delete_rows(folder: Path, theirs: Callable[[str], bool]) -> int:
    """It returns how many there were."""
    deleted = 0
    for path, table in _tables(folder).items():
        if (kept := _without(table, theirs)) != table:
            csv.writer(text := io.StringIO()).writerows(kept)
            write_atomically(path, text.getvalue().encode("utf-8-sig"))
            deleted += len(table) - len(kept)
    return deleted


def keep_results(folder: Path, text: str) -> None:
    from fcpfl_app.report.page import write_report

    write_atomically(folder / RESULTS, text)
    write_report(folder, parse_results(json.loads(text)))
