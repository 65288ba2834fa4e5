"""A header and its rows, within the limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fcpfl_app.base.errors import InputError

MAX_ROWS = 500_000
MAX_CELL = 100_000  # characters
TITLE_ROWS = 100  # the header is looked for among this many filled rows

Score = Callable[[Sequence[str]], int]


def too_many_rows(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Divide it.")


def cell_too_long(path: Path, number: int) -> InputError:
    return InputError(
        f"{path}, row {number}: a cell has more than {MAX_CELL:,} characters, which is the limit. "
        "Shorten it, or close its quotation mark."
    )


@dataclass
class Table:
    path: Path
    header: list[str]
    header_row: int = 1
    separator: str = ""
    guessed_encoding: str = ""
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # numbered as in a spreadsheet

    def add(self, number: int, cells: list[str]) -> None:
        """Empty rows are skipped, and so is the header again, where two files were joined."""
        if not any(map(str.strip, cells)):
            return
        if [cells[0].lstrip("\ufeff"), *cells[1:]] == self.header:
            return
        if max(map(len, cells)) > MAX_CELL:
            raise cell_too_long(self.path, number)
        if len(self.rows) == MAX_ROWS:
            raise too_many_rows(self.path)
        self.rows.append((number, cells))

    def check_widths(self) -> None:
        """A row of another width has a stray or a missing separator, which shifts its cells."""
        width = len(self.header)
        named = max((i + 1 for i, name in enumerate(self.header) if name.strip()), default=0)
        alike = len({len(cells) for _, cells in self.rows}) == 1
        for number, cells in self.rows:
            padded = len(cells) >= named and not any(map(str.strip, cells[named:]))
            fits = len(cells) == width and (padded or alike)
            if not fits and not (padded and (alike or len(cells) < width)):
                raise InputError(
                    f"{self.path}, row {number}: {len(cells)} cells, but the header has "
                    f"{named if len(cells) == width else width}. "
                    f"Give every column a cell, and put text that holds {self.separator!r} in "
                    "double quotes."
                )
