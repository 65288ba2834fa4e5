"""The channel column: which of a recording's channels holds the row's speaker."""

import re
from collections.abc import Iterable, Sequence

from fcpfl_app.corpus.manifest.cells import fold

UNKNOWN = 0  # for a cell that names no channel, which matters only if the recording has several
SPELLINGS = "Write 1 or left, 2 or right, and so on."
_MIXED = ("", "all", "both", "mix", "mixed", "mono", "stereo", "na", "n/a")
_NAMES = {"left": 1, "l": 1, "right": 2, "r": 2} | {name: n for n, name in enumerate("abcdefgh", 1)}
_NUMBER = re.compile(r"(?:ch(?:an(?:nel)?)?[ _.-]?)?([0-9]{1,3})(?:[.,]0+)?")


def counts_from_zero(cells: Iterable[str]) -> bool:
    return any(_number(cell) == 0 for cell in set(cells))


def named(cell: str, *, from_zero: bool = False) -> int | None:
    """The channel, counted from 1. None is the mix of all."""
    if fold(cell) in _MIXED:
        return None
    number = _number(cell)
    return _NAMES.get(fold(cell), UNKNOWN) if number is None else number + from_zero


def read(cells: Sequence[str]) -> tuple[list[int | None], str]:
    """Each row's channel, and a warning if the column is not read in the usual way."""
    from_zero = counts_from_zero(cells)
    meanings = {cell: named(cell, from_zero=from_zero) for cell in set(cells)}
    given = set(meanings.values()) - {None}
    if given == {UNKNOWN}:  # something to group by, such as "telephone"
        warning = f"The channel column names no channel, so all channels are mixed. {SPELLINGS}"
        return [None] * len(cells), warning
    warning = "The channel column has a 0, so 0 is read as the first channel and 1 as the second."
    return [meanings[cell] for cell in cells], warning if from_zero and len(given) > 1 else ""


def _number(cell: str) -> int | None:
    return int(found[1]) if (found := _NUMBER.fullmatch(fold(cell))) else None
