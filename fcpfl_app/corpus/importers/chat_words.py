"""What was said in a CHAT utterance: with retracings and fillers, and without the codes."""

import re
import unicodedata
from typing import NamedTuple

import regex

from fcpfl_app.corpus import marks

BULLET = re.compile(r"\x15([^\x15]*)\x15")
_TOKEN = re.compile(
    r"\[[^\[\]]*\]|\(\([^()]*\)\)|\([^()<>\[\]]*\)(?!['\u2019]?\w)|[<>\[\]]|[^\s<>\[\]]+"
)
_REPEAT = re.compile(r"\[x\s*(\d{1,20})\s*\]")
_TARGET = re.compile(r"\[::?\s(.*)\]")
_LANGUAGE = re.compile(r"\[-\s*([\w-]+)\s*\]")
_OVERLAP = re.compile(r"\[[<>]\d?\]|\+<|[\u2308-\u230b]")
_OVERLAP_POINT = re.compile(r"[\u2308-\u230b]\d?")
_REPEATED_SEGMENT = re.compile("\u21ab[^\u21ab]*\u21ab")
_LEADING = regex.compile(r"[^\p{L}\p{N}&+(*_]*")
_BREATH = regex.compile(r"[\u2219.\u00b7]h+\P{L}*|hh+\P{L}*")
# Events, another's interjection, long features, linkers and terminators, omitted words.
_NOT_SAID = re.compile(r"&[=*{}].*|\+.*|0.*")
_PROSODY = "\u02c8\u02cc\u02d0\u02d1"  # stress and length marks, which Unicode counts as letters
# Conversation analysis borrows letters for laughter, a yawn, aspiration and glottal stops.
_BORROWED = re.compile("[\u1f29\u03ab\u02b0\u0294\u0295]")
_OWNERS = regex.compile(r"\p{Greek}|[\u0250-\u02af]")
_PHONETIC = re.compile("[\u0250-\u02af]")
_HIDDEN = "xxx"
_MOST_WORDS = 10_000


class _Word(NamedTuple):
    text: str
    phonetic: bool = False  # written in IPA


def spoken(utterance: str) -> list[str]:
    """Words that cannot be written become xxx. Raises ValueError if its brackets do not match."""
    words: list[_Word] = []
    opened: list[int] = []
    last = 0  # where the words begin that a following code applies to
    text = _OVERLAP_POINT.sub("", BULLET.sub(" ", utterance).replace("+<", " "))
    if "\x15" in text:
        raise ValueError("It has a stray half of a time mark")
    for token in _TOKEN.findall(text):
        if token in ("[", "]") or (token == ">" and not opened):
            raise ValueError(f"It has a stray {token}")
        if token == "<":
            opened.append(last := len(words))
        elif token == ">":
            last = opened.pop()
        elif repeat := _REPEAT.fullmatch(token):
            if len(words) + (len(words) - last) * int(repeat[1]) > _MOST_WORDS:
                raise ValueError(f"{token} repeats too much")
            words += words[last:] * (int(repeat[1]) - 1) if words[last:] else []
        elif target := _TARGET.fullmatch(token):
            if any(word.phonetic for word in words[last:]):
                words[last:] = _target(target[1])
        elif token.startswith("["):
            if token[1].isalpha() and marks.hide_words(token):  # no code of CHAT's, but a mark
                words.append(_Word(_HIDDEN))
        else:
            last = len(words)
            words += _words(token)
        if len(words) > _MOST_WORDS:
            raise ValueError("It has too much text")
    if opened:
        raise ValueError("It has a stray <")
    return [_HIDDEN if word.phonetic and not word.text.isascii() else word.text for word in words]


def has_words(part: str) -> bool:
    """Of any part of an utterance, even one whose brackets do not match."""
    tokens = _TOKEN.findall(_OVERLAP_POINT.sub("", BULLET.sub(" ", part)))
    return any(_words(token) for token in tokens if not token.startswith("["))


def language(utterance: str) -> str:
    """The code of its [- deu], or "" if it is in the transcript's own language."""
    return precode[1] if (precode := _LANGUAGE.search(utterance)) else ""


def interrupted(utterance: str) -> bool:
    return "&*" in utterance


def marks_overlap(utterance: str) -> bool:
    return bool(_OVERLAP.search(utterance))


def _target(written: str) -> list[_Word]:
    if re.search(r"(?<!\S)x@n", written):  # nobody could tell what was meant
        return [_Word(_HIDDEN)]
    return [word for token in written.split() for word in _words(token)] or [_Word(_HIDDEN)]


def _words(token: str) -> list[_Word]:
    if _BREATH.fullmatch(token):
        return []
    if token in ("??", "???"):
        return [_Word(_HIDDEN)]
    token = _REPEATED_SEGMENT.sub("", token)
    token = token[_LEADING.match(token).end() :]
    if _NOT_SAID.fullmatch(token):
        return []
    if token.startswith(("(", "*", "_")) and (marks.hide_words(token) or _is_guess(token)):
        return [_Word(_HIDDEN)]
    word, _, form = token.partition("@")
    if word.startswith("&") and _PHONETIC.search(word):  # a sound that has no spelling
        return []
    word = marks.unbracketed(word.partition("$")[0]).replace("\u2019", "'")
    if not _OWNERS.search(plain := _BORROWED.sub("", word)) and not form.startswith("u"):
        word = plain
    word = re.sub(r"^&[-+~]?|\([^()]*\)", "", word)  # (be)cause was said as "cause"
    parts = ("".join(filter(_is_spelling, part)).strip("-") for part in re.split("[+_]", word))
    phonetic = bool(re.match(r"u(?![a-z])", form))
    return [_Word(part, phonetic) for part in parts if any(map(str.isalnum, part))]


def _is_guess(token: str) -> bool:
    """Whole words in round brackets: unsaid in some corpora, and hard to hear in others."""
    return bool(re.fullmatch(r"\([^()]*\)\W*", token) and marks.without(token))


def _is_spelling(character: str) -> bool:
    lettered = unicodedata.category(character)[0] in "LMN" and character not in _PROSODY
    return lettered or character in "'-"
