"""Writing imported rows as a manifest, or adding them to one."""

import codecs
import csv
import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_atomically
from fcpfl_app.corpus import manifest, textfile
from fcpfl_app.corpus.importers.result import Entry
from fcpfl_app.corpus.manifest import channels, columns
from fcpfl_app.corpus.manifest.cells import fold, guarded
from fcpfl_app.corpus.manifest.tables import read_table
from fcpfl_app.corpus.manifest.tables import table as limits

Record = dict[str, str]
_SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NEGATIVE = re.compile(r"-\d+([.,]\d+)?")
_FIRST = (
    *("audio", "speaker", "text", "label", "site", "split"),
    *("start", "end", "segments", "channel", "take"),
)


def check_target(out: Path, *, append: bool, overwrite: bool) -> None:
    """Before the import, which can take minutes."""
    if append and overwrite:
        raise InputError("--append and --overwrite contradict each other. Give one.")
    if out.is_dir() or out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"--out is {out}. Name a file that ends in {', '.join(_SUFFIXES)}.")
    if out.exists() and not (append or overwrite):
        raise InputError(f"{out} exists. Add --append or --overwrite, or choose another --out.")
    if append and out.suffix.lower() == ".xlsx":
        raise InputError(f"Adding to {out} would lose its formatting. Use a .csv manifest.")


def save(entries: list[Entry], out: Path, task: columns.TaskName, *, append: bool) -> None:
    folder = out.parent.resolve()
    records = [{"audio": _relative(e.audio, folder) if e.audio else "", **e.cells} for e in entries]
    used = dict.fromkeys(name for record in records for name, cell in record.items() if cell)
    header = [name for name in _FIRST if name in used]
    header = list(dict.fromkeys([*header, *used]))
    if append and out.exists():
        _check_fit(manifest.read_manifest(out, task), entries, out)
        write_atomically(out, _extended(out, task, header, records))
        return
    if len(records) > limits.MAX_ROWS:
        raise limits.too_many_rows(out)
    write_atomically(out, _encoded(out.suffix.lower(), header, _rows(header, records)))


def _rows(header: list[str], records: list[Record]) -> list[list[str]]:
    return [[record.get(name, "") for name in header] for record in records]


def _relative(file: Path, folder: Path) -> str:
    # The file itself may be a link into a store that names files by their hash.
    path = Path(os.path.relpath(file.parent.resolve() / file.name, folder)).as_posix()
    try:
        path.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The name {path!a} is not UTF-8. Rename the file.") from error
    return path


def _extended(out: Path, task: columns.TaskName, names: list[str], records: list[Record]) -> str:
    """The manifest with more rows, in its own headers, separator and decimal mark."""
    table, raw = read_table(out, columns.score), textfile.read_bytes(out)
    meanings = list(map(fold, table.header))
    if table.header_row > 1 or not all(meanings) or raw.startswith(b"PK"):
        raise InputError(
            f"Adding to {out} would lose its title rows, unnamed columns or formatting. Save it "
            "as CSV without them first."
        )
    if len(table.rows) + len(records) > limits.MAX_ROWS:
        raise limits.too_many_rows(out)
    at = columns.locate(table, task)
    for column, index in at.items():
        meanings[index] = column
    more = [name for name in names if name not in meanings]
    header, new = [*table.header, *more], _rows([*meanings, *more], records)
    timed = [at[column] for column in ("start", "end") if column in at]
    if any("," in cells[i] for _, cells in table.rows for i in timed):
        for row, i in product(new, timed):
            row[i] = row[i].replace(".", ",")
    if not table.separator:
        text = textfile.decode(raw, out)[0].rstrip()
        if text.endswith("]"):
            raise InputError(f"{out} is a JSON list. To add to it, save it as JSON Lines.")
        return f"{text}\n{_json_lines(header, new)}"
    old = [cells + [""] * (len(header) - len(cells)) for _, cells in table.rows]
    # Excel reads UTF-8 only after a mark.
    mark = "\ufeff" if table.guessed_encoding or raw.startswith(_MARKS) else ""
    return mark + _separated([header, *old, *new], table.separator)


def _check_fit(rows: list[manifest.Row], entries: list[Entry], out: Path) -> None:
    for column, cure in (("site", "--site NAME"), ("split", "--split none, or each a split")):
        old = {bool(getattr(r, column)) for r in rows if column == "site" or not _is_server(r.site)}
        new = {
            bool(entry.cells.get(column))
            for entry in entries
            if column == "site" or not _is_server(entry.cells.get("site", ""))
        }
        if len(old | new) > 1:
            raise InputError(
                f"Only some rows of {out} would have a {column}. Give every import {cure}."
            )
    _check_new(rows, entries, out)
    sites = {row.speaker: row.site for row in rows}
    for entry in entries:
        speaker, site = entry.cells["speaker"], entry.cells.get("site", "")
        if fold(sites.get(speaker, site)) != fold(site):
            raise InputError(
                f"{out} already has a speaker {speaker!r}, at {sites[speaker]}. Keep the two "
                f"apart with --prefix {site}-."
            )


def _check_new(rows: list[manifest.Row], entries: list[Entry], out: Path) -> None:
    """Another channel of a recording is new, so each person can be imported in turn."""
    if any(entry.cells.get("channel") for entry in entries):
        cells = [row.others.get("channel", "") for row in rows]
        if channels.counts_from_zero(cells) or (any(cells) and not any(r.channel for r in rows)):
            raise InputError(
                f"The channel column of {out} does not count channels from 1, as the new rows do. "
                "Renumber it, or rename it."
            )
    held = defaultdict(set)
    for file, channel in {(row.audio, row.channel) for row in rows}:
        held[file.resolve()].add(channel)
    typed = {(row.speaker, row.text) for row in rows if not row.recorded}
    for entry in entries:
        if not entry.audio:
            if (entry.cells["speaker"], entry.cells["text"]) in typed:
                raise InputError(
                    f"{out} already has {entry.where}. To start again, use --overwrite."
                )
            continue
        taken, own = held.get(entry.audio.resolve()), channels.named(entry.cells.get("channel", ""))
        if taken and (own is None or taken & {None, own}):
            raise InputError(f"{out} already has {entry.audio}. To start again, use --overwrite.")


def _is_server(site: str) -> bool:
    return fold(site) == manifest.SERVER


def _encoded(suffix: str, header: list[str], rows: list[list[str]]) -> str | bytes:
    if suffix == ".xlsx":
        return _workbook([header, *rows])
    if suffix == ".jsonl":
        return _json_lines(header, rows)
    return _separated([header, *rows], "\t" if suffix == ".tsv" else ",")


def _json_lines(header: list[str], rows: list[list[str]]) -> str:
    records = (dict(zip(header, row, strict=True)) for row in rows)
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _separated(rows: list[list[str]], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [cell if _NEGATIVE.fullmatch(cell) else guarded(cell) for cell in row] for row in rows
    )
    return text.getvalue()


def _workbook(rows: Iterable[list[str]]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("manifest")
    for row in rows:
        cells = [WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", text)) for text in row]
        for cell in cells:
            cell.data_type, cell.number_format = "s", "@"  # never a formula, a number or a date
        sheet.append(cells)
    book.save(content)
    return content.getvalue()
