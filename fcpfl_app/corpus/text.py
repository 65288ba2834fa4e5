"""The one normalisation of transcripts, for training and for scoring."""

import unicodedata
from collections.abc import Set

_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc`\u00b4", "'"))


def normalise(text: str, letters: Set[str]) -> str:
    """Spell `text` in the model's `letters`, with punctuation as word breaks.

    A letter or digit that the model cannot write stays, so that it is scored as an error.
    """
    composed = unicodedata.normalize("NFC", text.translate(_APOSTROPHES))
    words = "".join(_spell(character, letters) for character in composed).split()
    return " ".join(word for word in map(_unquoted, words) if word)


def _unquoted(word: str) -> str:
    # A quotation mark and an elision ('EM, DOGS') look alike at a word's edge, and sound alike.
    return word.strip("'")


def _spell(character: str, letters: Set[str]) -> str:
    plain = "".join(
        part for part in unicodedata.normalize("NFKD", character) if not unicodedata.combining(part)
    )
    for form in (character, plain):
        for cased in (form, form.upper(), form.lower()):
            if cased and all(part in letters for part in cased):
                return cased
    kind = unicodedata.category(character)
    if character == "'" or kind == "Cf":
        return ""
    return character if kind[0] in "LNM" else " "
