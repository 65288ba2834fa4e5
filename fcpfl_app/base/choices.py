"""Refusing a word that is not on a list, with the nearest one that is."""

import difflib
from collections.abc import Iterable

from fcpfl_app.base.errors import InputError


def hint(word: str, choices: Iterable[str]) -> str:
    near = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def check_choice(what: str, word: str, choices: Iterable[str]) -> None:
    if word not in choices:
        raise InputError(
            f"{word!r} is not a known {what}.{hint(word, choices)} "
            f"The choices are {', '.join(choices)}."
        )
