"""What people mean by what they type in a cell."""

import math
import re
import unicodedata

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_EDGE = "\x00\u200b\u200e\u200f\u2060\ufeff"  # invisible, and common in pasted or exported text
_FORMULA = re.compile(r"'*[=+\-@]")


def trimmed(cell: str) -> str:
    return cell.strip().strip(_EDGE).strip()


def spaced(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", trimmed(cell)).split())


def fold(name: str) -> str:
    """One spelling for names that differ only in case, spaces, letter width or a full stop."""
    return spaced(unicodedata.normalize("NFKC", name)).lower().rstrip(". ")


def number(cell: str) -> float:
    """With a decimal point or a decimal comma. Anything else is a ValueError."""
    if not _NUMBER.fullmatch(cell := trimmed(cell)):
        raise ValueError(f"{cell!r} is not a number")
    if math.isinf(value := float(cell.replace(",", "."))):
        raise ValueError(f"{cell!r} is too large")
    return value


def guarded(cell: str) -> str:
    """So that a spreadsheet does not run the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
