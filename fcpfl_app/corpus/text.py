"""Transcripts as plain words: the text that is scored, and the text that a model is taught."""

import re
import string
import unicodedata
from functools import lru_cache

import regex

from fcpfl_app.corpus import languages, marks
from fcpfl_app.corpus.spoken import english, other_languages, without_language

_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc`\u00b4\u2032", "'"))
# Unicode does not take these for a letter with an accent.
_PLAIN = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
_ENGLISH_LETTERS = frozenset(string.ascii_uppercase + "'")
_DOTTED_CAPITAL_I = ("tr", "az", "crh", "gag")
# Characters that have no shape, and the Arabic stroke that only stretches a word.
_UNSEEN = regex.compile(r"[\p{Cf}\p{Variation_Selector}\u0640]")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}']*")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
# Hebrew and Arabic vowel points, which most writers leave out.
_OPTIONAL_POINTS = re.compile("[\u0591-\u05c7\u064b-\u0652\u0670]")
_SPACE_BESIDE_OTHER_SCRIPT = regex.compile(r"(?<![\p{Latin}\d]) | (?![\p{Latin}\d])")


def scoring_text(text: str, language: str) -> str:
    """The words that are scored, in references and hypotheses alike. No model has a say in them."""
    if languages.base(language) == languages.ENGLISH:
        return normalise(text, _ENGLISH_LETTERS, language).casefold()
    unpointed = _OPTIONAL_POINTS.sub("", plain_words(text, language))
    words = " ".join(map(_unquoted, unpointed.split()))
    if not languages.has_spaces(language):
        words = _SPACE_BESIDE_OTHER_SCRIPT.sub("", words)
    # Folding makes the German sharp s "ss", as capitals do. It also takes Greek's final sigma.
    return re.sub(r"(?<=\w)\u03c3\b", "\u03c2", unicodedata.normalize("NFC", words.casefold()))


def plain_words(text: str, language: str) -> str:
    """In lower case and the language's own spelling, with numerals spelt and no punctuation."""
    if languages.base(language) == languages.ENGLISH:
        return scoring_text(text, language)
    seen = _UNSEEN.sub("", _THOUSANDS_SPACE.sub("", text.translate(_APOSTROPHES)))
    usual = unicodedata.normalize("NFKC", seen)
    # NFKC splits the Thai and Lao vowel "am", which is written and counted as one character.
    usual = usual.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
    spelled = other_languages.spelled(marks.unbracketed(usual), language)
    if languages.base(language) in _DOTTED_CAPITAL_I:
        spelled = spelled.replace("I", "\u0131")
    lower = unicodedata.normalize("NFC", spelled.replace("\u0130", "i").lower())
    return " ".join(map(_unquoted, _WORD.findall(_UNSEEN.sub("", lower))))


@lru_cache(maxsize=4096)  # a check asks for each row's text several times
def normalise(text: str, letters: frozenset[str], language: str | None = None) -> str:
    """Spell `text` in a model's `letters`, with punctuation as word breaks.

    A letter or digit that the model cannot write stays. With no `language`, this is also the
    text that is scored: marks count as words, and numerals are spelt only if the letters are
    English.
    """
    composed = unicodedata.normalize("NFC", text.translate(_APOSTROPHES))
    if language is None:
        composed = without_language.spelled(composed) if are_english(letters) else composed
    elif languages.base(language) == languages.ENGLISH:
        composed = english.spelled(marks.unbracketed(_UNSEEN.sub("", composed)))
    else:
        composed = plain_words(composed, language)
        if languages.base(language) in _DOTTED_CAPITAL_I and "\u0130" in letters:
            composed = composed if "i" in letters else composed.replace("i", "\u0130")
    words = "".join(_spell(character, letters) for character in composed).split()
    return " ".join(word for word in map(_unquoted, words) if word)


@lru_cache(maxsize=8)
def are_english(letters: frozenset[str]) -> bool:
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
