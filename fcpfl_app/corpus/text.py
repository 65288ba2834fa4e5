"""The one normalisation of transcripts, for training and for scoring."""

import unicodedata
from functools import lru_cache

from fcpfl_app.corpus import numerals

_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc`\u00b4\u2032", "'"))
# Unicode does not take these for a letter with an accent.
_PLAIN = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}


def normalise(text: str, letters: frozenset[str]) -> str:
    """Spell `text` in the model's `letters`, with punctuation as word breaks.

    A letter or digit that the model cannot write stays, so that it is scored as an error.
    """
    composed = unicodedata.normalize("NFC", text.translate(_APOSTROPHES))
    if _is_english(letters):
        composed = numerals.spelled(composed)
    words = "".join(_spell(character, letters) for character in composed).split()
    return " ".join(word for word in map(_unquoted, words) if word)


@lru_cache(maxsize=8)
def _is_english(letters: frozenset[str]) -> bool:
    """A model that writes accents or other scripts needs its own language's number words."""
    return all(letter.isascii() and not letter.isdigit() for letter in letters)


def _unquoted(word: str) -> str:
    # A quotation mark and an elision ('EM, DOGS') look alike at a word's edge, and sound alike.
    return word.strip("'")


@lru_cache(maxsize=4096)
def _spell(character: str, letters: frozenset[str]) -> str:
    plain = "".join(
        part for part in unicodedata.normalize("NFKD", character) if not unicodedata.combining(part)
    )
    for form in (character, plain, _PLAIN.get(plain.lower(), "")):
        for cased in (form, form.upper(), form.lower()):
            if cased and all(part in letters for part in cased):
                return cased
    kind = unicodedata.category(character)
    if character == "'" or kind == "Cf":
        return ""
    return character if kind[0] in "LNM" else " "
