"""The start, end and segments columns."""

import re
from collections.abc import Iterable, Sequence

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest.cells import number

Span = tuple[float, float]
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:([0-9]{1,3}):)?([0-9]{1,3}):([0-5][0-9](?:[.,][0-9]+)?)")
_NEVER = 1e300  # sums of such times would overflow


def parsed(cell: str) -> float | None:
    """From seconds, or from a clock's hours, minutes and seconds. None for anything else."""
    # Not 1:30, which could be in hours or in minutes.
    if (clock := _CLOCK.fullmatch(cell)) and (clock[1] or not clock[3].isdigit()):
        return round(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + number(clock[3]), 6)
    try:
        value = number(cell)
    except ValueError:
        return None
    return value if 0 <= value < _NEVER else None


def seconds(where: str, column: str, cell: str) -> float:
    if (value := parsed(cell)) is None:
        raise InputError(
            f"{where}: {column} is {cell[:40]!r}. Write seconds, such as 12.5, or hours, minutes "
            "and seconds, such as 0:01:12.5."
        )
    return value


def segments(where: str, cell: str) -> tuple[Span, ...]:
    spans: list[Span] = []
    parts = re.sub(r" ?[-\u2013] ?", "-", " ".join(cell.replace(";", " ").split())).split()
    for part in parts:
        try:
            start, end = map(number, part.split("-"))
        except ValueError as error:
            raise InputError(
                f"{where}: segments has {part!r}. Write seconds, such as 1.2-3.4 5-9.1."
            ) from error
        if end <= start or (spans and start < spans[-1][1]):
            raise InputError(
                f"{where}: segments has {part!r}, which runs backwards or overlaps the part "
                "before it. Put the times in order."
            )
        spans.append((start, end))
    return tuple(spans)


def written(spans: Iterable[Span]) -> str:
    # Always with decimals, or a spreadsheet would take 1-2 for a date.
    return " ".join(f"{start:.3f}-{end:.3f}" for start, end in spans)


def check_decimal_marks(cells: Sequence[tuple[str, str]], separator: str) -> None:
    """1,234 is a decimal only if the file shows that its commas are. `cells` has where each is."""
    cells = [(where, cell) for where, cell in cells if ":" not in cell]
    doubtful = [(where, cell) for where, cell in cells if _MAYBE_THOUSANDS.fullmatch(cell)]
    plain = "".join(cell for _, cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell))
    commas = "," in plain or (separator == ";" and "." not in plain)
    for where, cell in doubtful:
        if ("," in cell and not commas) or ("." in cell and "," in plain and "." not in plain):
            decimal, whole = cell.replace(",", "."), re.sub("[.,]", "", cell)
            raise InputError(
                f"{where}: {cell!r} could be {decimal} or {whole} seconds. Use one decimal mark "
                "for all times, such as a point, and no thousands separator."
            )
