"""CSV, TSV and their kin."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest.cells import unguarded
from fcpfl_app.corpus.manifest.tables.table import MAX_CELL, TITLE_ROWS, Score, Table, cell_too_long
from fcpfl_app.corpus.media import SUFFIXES

_SEPARATORS = ",;\t|"
_AUDIO = re.compile(rf"({'|'.join(map(re.escape, SUFFIXES))})\b", re.IGNORECASE)


class _QuotationError(InputError):
    pass


def read(path: Path, text: str, score: Score) -> Table:
    number, separator = _find_header(text, score)
    try:
        return _parse(path, text, number, separator, quoted=True)
    except _QuotationError:
        if separator != "\t":
            raise
    # Much TSV is written without quoting, so that a quotation mark is part of the text.
    return _parse(path, text, number, separator, quoted=False)


def _find_header(text: str, score: Score) -> tuple[int, str]:
    lines = enumerate(io.StringIO(text, newline=""), 1)
    filled = ((n, line[:MAX_CELL]) for n, line in lines if line.strip(_SEPARATORS + ' "\r\n'))
    best, found = (-1, 0, 0), (1, ",")
    for number, line in islice(filled, TITLE_ROWS):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if (rank := (score(cells), -number, len(cells))) > best:
                best, found = rank, (number, separator)
    return found


def _holds_a_row(cell: str, separator: str) -> bool:
    return separator in cell and ("\n" in cell or "\r" in cell) and bool(_AUDIO.search(cell))


def _parse(path: Path, text: str, header_row: int, separator: str, *, quoted: bool) -> Table:
    reader = csv.reader(
        islice(io.StringIO(text.rstrip("\x1a"), newline=""), header_row - 1, None),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    table, number = Table(path, [], header_row, separator), header_row - 1
    try:
        for number, cells in enumerate(reader, header_row):
            if number == header_row:
                table.header = cells
                continue
            if any(_holds_a_row(cell, separator) for cell in cells):
                raise _QuotationError(
                    f"{path}, row {number}: a quotation mark is left open, so that one cell holds "
                    "the rows below it. Close it."
                )
            table.add(number, list(map(unguarded, cells)))
    except csv.Error as error:
        if "field limit" in str(error) and not (quoted and separator == "\t"):
            raise cell_too_long(path, number + 1) from error
        raise _QuotationError(
            f"{path}, row {number + 1}: not valid CSV ({error}). Close each quotation mark, and "
            "double those inside a quoted cell."
        ) from error
    return table
