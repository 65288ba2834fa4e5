"""Writing imported rows as a manifest, or adding them to one."""

import csv
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path

from fcpfl_app.corpus import columns, manifest
from fcpfl_app.corpus.cells import fold, guarded
from fcpfl_app.corpus.importers.harvest import Entry
from fcpfl_app.corpus.tables import read_table
from fcpfl_app.corpus.tables import table as limits
from fcpfl_app.errors import InputError
from fcpfl_app.files import write_atomically

Record = dict[str, str]
_SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")
_FIRST = ("audio", "speaker", "text", "label", "site", "split", "start", "end", "segments", "take")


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
    records = [{"audio": _relative(entry.audio, folder), **entry.cells} for entry in entries]
    used = dict.fromkeys(name for record in records for name, cell in record.items() if cell)
    header = [name for name in _FIRST if name in used]
    if append and out.exists():
        _check_fit(manifest.read_manifest(out, task), entries, out)
        header, old = _existing(out, task)
        records = old + records
    header = list(dict.fromkeys([*header, *used]))
    if len(records) > limits.MAX_ROWS:
        raise limits.too_many_rows(out)
    rows = [[record.get(name, "") for name in header] for record in records]
    write_atomically(out, _encoded(out.suffix.lower(), header, rows))


def _relative(file: Path, folder: Path) -> str:
    # The file itself may be a link into a store that names files by their hash.
    path = Path(os.path.relpath(file.parent.resolve() / file.name, folder)).as_posix()
    try:
        path.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The name {path!a} is not UTF-8. Rename the file.") from error
    return path


def _existing(out: Path, task: columns.TaskName) -> tuple[list[str], list[Record]]:
    table = read_table(out, columns.score)
    header = list(map(fold, table.header))
    if table.header_row > 1 or not all(header):
        raise InputError(
            f"Adding to {out} would lose its title rows or unnamed columns. Remove them first."
        )
    for column, index in columns.locate(table, task).items():
        header[index] = column
    return header, [dict(zip(header, cells, strict=False)) for _, cells in table.rows]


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
    held = {file.resolve() for file in {row.audio for row in rows}}
    if twice := next((e.audio for e in entries if e.audio.resolve() in held), None):
        raise InputError(f"{out} already has {twice}. To start again, use --overwrite.")
    sites = {row.speaker: row.site for row in rows}
    for entry in entries:
        speaker, site = entry.cells["speaker"], entry.cells.get("site", "")
        if fold(sites.get(speaker, site)) != fold(site):
            raise InputError(
                f"{out} already has a speaker {speaker!r}, at {sites[speaker]}. Keep the two "
                f"apart with --prefix {site}-."
            )


def _is_server(site: str) -> bool:
    return fold(site) == manifest.SERVER


def _encoded(suffix: str, header: list[str], rows: list[list[str]]) -> str | bytes:
    if suffix == ".xlsx":
        return _workbook([header, *rows])
    if suffix == ".jsonl":
        records = (dict(zip(header, row, strict=True)) for row in rows)
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",")
    writer.writerows(map(guarded, row) for row in [header, *rows])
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
