"""Language codes, and what scoring needs to know about a language."""

from functools import cache
from typing import Literal

import langcodes

from fcpfl_app.base.errors import InputError

ENGLISH = "en"
UNNAMED = "und"  # the standard's code for a language that nobody has named
_WITHOUT_SPACES = {"Hans", "Hant", "Hani", "Jpan", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"}


@cache
def standard(code: str) -> str:
    """The usual form of a BCP 47 code: "deu" is "de", and "pt_br" is "pt-BR"."""
    if not langcodes.tag_is_valid(code):
        raise InputError(
            f"{code!r} is not a language code, so set language to one such as en, de or zh."
        )
    return langcodes.standardize_tag(code, macro=True)


@cache
def named(cell: str) -> str | None:
    """The usual form of a code that a file gives, or None if it names no one language."""
    if not langcodes.tag_is_valid(cell) or base(cell) in (UNNAMED, "mul", "mis", "zxx"):
        return None
    return standard(cell)


@cache
def base(code: str) -> str:
    """Without its region or script."""
    return standard(code).split("-")[0]


@cache
def script(code: str) -> str:
    """The ISO 15924 code of the script in which the language is usually written."""
    return langcodes.get(standard(code)).maximize().script or "Latn"


def has_spaces(language: str | None) -> bool:
    """Whether spaces part its words."""
    return language is None or script(language) not in _WITHOUT_SPACES


def lead_metric(language: str | None) -> Literal["wer", "cer"]:
    return "wer" if has_spaces(language) else "cer"
