"""Numbers and names as a reader sees them."""

from collections.abc import Sequence
from pathlib import Path

NOTHING = "\u2013"


def listed(names: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else "".join(names)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def last_name(name: str) -> str:
    """A report gets passed around, and a whole path can name a person or a study."""
    return Path(name).name if Path(name).is_absolute() else name


def percent(value: float | None) -> str:
    return NOTHING if value is None else f"{100 * value:.1f}%"


def points(value: float) -> str:
    return f"{100 * value:+.1f}".replace("-", "\u2212")
