"""Tables as people save them: separated text, xlsx or JSON Lines, with every cell as text."""

import re
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import textfile
from fcpfl_app.corpus.manifest.tables import delimited, json_lines
from fcpfl_app.corpus.manifest.tables.table import Score, Table

_JSON = (".jsonl", ".ndjson", ".json")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_table(path: Path, score: Score) -> Table:
    """`score` says how much a row looks like the header, which need not come first."""
    raw = textfile.read_bytes(path)
    if raw.startswith(b"PK\x03\x04"):
        from fcpfl_app.corpus.manifest.tables import workbook  # openpyxl is slow to import

        return workbook.read(path, raw, score)
    if raw.startswith(_OLD_EXCEL):
        raise InputError(f"{path} is an .xls workbook, or has a password. Save it as xlsx or CSV.")
    text, guess = textfile.decode(raw, path)
    if path.suffix.lower() in _JSON or re.match(r'\s*(\[\s*)?\{\s*"', text):
        table = json_lines.read(path, text)
    else:
        table = delimited.read(path, text, score)
    table.guessed_encoding = guess
    return table
