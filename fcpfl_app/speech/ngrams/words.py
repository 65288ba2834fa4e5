"""The words that a language model counts."""

from bisect import bisect_left
from collections.abc import Sequence

import regex

from fcpfl_app.corpus import languages

_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\d' ]")


def spelling(text: str, language: str | None) -> str:
    """Without case. In a language that is written without spaces, each character is a word."""
    folded = text.casefold()
    return folded if languages.has_spaces(language) else _OTHER_SCRIPT.sub(r" \g<0> ", folded)


def starting_with(prefix: str, ordered: Sequence[str]) -> slice:
    first = bisect_left(ordered, prefix)
    return slice(first, bisect_left(ordered, prefix + "\U0010ffff", first))
