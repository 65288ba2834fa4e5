"""Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest.tables import table as limits
from fcpfl_app.corpus.manifest.tables.table import TITLE_ROWS, Score, Table
from fcpfl_app.corpus.textfile import MAX_BYTES


def read(path: Path, raw: bytes, score: Score) -> Table:
    try:
        _check_size(path, raw)
        with warnings.catch_warnings(), closing(_open(raw, data_only=True)) as book:
            warnings.simplefilter("ignore")  # openpyxl warns of styles that it does not keep
            sheet, table = _choose(path, book, score)
            for number, cells in _rows(sheet):
                if number > table.header_row:
                    table.add(number, (cells + [""] * len(table.header))[: len(table.header)])
            if _has_formulas(raw):
                _check_computed(table, sheet, raw)
            return table
    except InputError:
        raise
    except Exception as error:  # openpyxl lets zip, XML, key and type errors through
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). Save it as xlsx or CSV."
        ) from error


def _open(raw: bytes, *, data_only: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=data_only)


def _sheets_xml(raw: bytes) -> Iterator[bytes]:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                yield archive.read(name)


def _check_size(path: Path, raw: bytes) -> None:
    """Before openpyxl, which takes a minute to reach the limit."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
            raise InputError(f"{path} unpacks to over {2 * MAX_BYTES // 10**6} MB. Save it as CSV.")
    for xml in _sheets_xml(raw):
        filled = xml.count(b"</v></c></row>") + xml.count(b"</is></c></row>")
        if filled > limits.MAX_ROWS + TITLE_ROWS:
            raise limits.too_many_rows(path)


def _has_formulas(raw: bytes) -> bool:
    return any(re.search(rb"<(\w+:)?f[ >]", xml) for xml in _sheets_xml(raw))


def _choose(path: Path, book: Any, score: Score) -> tuple[Any, Table]:
    found = []
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            top = list(islice(_rows(sheet), TITLE_ROWS)) or [(1, [])]
            number, header = max(top, key=lambda row: score(row[1]))
            found.append((score(header), sheet, Table(path, header, number)))
    best, sheet, table = max(found, key=lambda item: item[0])
    rivals = [other.title for points, other, _ in found if points >= min(best, 3)]
    if best > 1 and len(rivals) > 1:
        raise InputError(
            f"{path} has such a table on several sheets ({', '.join(rivals)}). "
            "Put the rows on one sheet, or hide the other sheets."
        )
    return sheet, table


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut the table short
    for number, row in enumerate(sheet.iter_rows(), 1):
        if any(map(str.strip, cells := list(map(_text, row)))):
            yield number, cells


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        # The format 000 shows 7 as 007.
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 1
        return str(int(value)).zfill(digits)
    return str(value)


def _check_computed(table: Table, sheet: Any, raw: bytes) -> None:
    """A formula that a script wrote has no value yet, and would pass for an empty cell."""
    with closing(_open(raw, data_only=False)) as book:
        formulas = book[sheet.title]
        formulas.reset_dimensions()
        for values, sources in zip(sheet.iter_rows(), formulas.iter_rows(), strict=True):
            for value, source in zip(values, sources, strict=True):
                if source.data_type == "f" and (value.value, value.data_type) == (None, "n"):
                    raise InputError(
                        f"{table.path}, row {source.row}: the formula in {source.coordinate} has "
                        "no value. Open the workbook in a spreadsheet and save it again."
                    )
