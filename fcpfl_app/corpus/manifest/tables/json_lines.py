"""JSON Lines, or one JSON list of objects."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest.cells import fold
from fcpfl_app.corpus.manifest.tables import table as limits
from fcpfl_app.corpus.manifest.tables.table import Table
from fcpfl_app.corpus.textfile import split_lines


def read(path: Path, text: str) -> Table:
    records = list(_records(path, text))
    table = Table(path, list(dict.fromkeys(key for _, record in records for key in record)))
    for number, record in records:
        table.add(number, [_text(record.get(key)) for key in table.header])
    return table


def _records(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    if text.lstrip().startswith("["):
        values = list(enumerate(_loads(text, str(path)), 1))
    else:
        lines = [(n, line) for n, line in enumerate(split_lines(text), 1) if line.strip()]
        if len(lines) > limits.MAX_ROWS:
            raise limits.too_many_rows(path)
        values = [(n, _loads(line.lstrip("\ufeff"), f"{path}, row {n}")) for n, line in lines]
    for number, value in values:
        if not isinstance(value, dict):
            raise InputError(f"{path}, row {number}: not an object. Write one object per line.")
        yield number, value


def _loads(text: str, where: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{where}: not valid JSON ({error}). Write one object per line."
        ) from error


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if (name := fold(_text(key))) in found:
            raise ValueError(f"{name!r} is given twice")
        found[name] = value
    return found


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.encode("utf-8", "replace").decode()  # JSON can hold half a surrogate pair
    return "" if value is None else json.dumps(value)


# Numbers stay as typed. NaN is how pandas writes an empty cell.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
)
