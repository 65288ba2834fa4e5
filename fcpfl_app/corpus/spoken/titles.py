"""English titles as words.

A bare "dr" or "st" stays, since it is as likely a broken-off "drink" or "stool". That also keeps
text that is already plain from changing when it is normalised again.
"""

import re

_ALWAYS = {"mr": "mister", "mrs": "missus", "jr": "junior", "vs": "versus", "etc": "et cetera"}
_TITLES = {
    "dr": "doctor",
    "drs": "doctors",
    "prof": "professor",
    "ms": "miz",
    "st": "saint",
    "mt": "mount",
    "sgt": "sergeant",
    "capt": "captain",
    "lt": "lieutenant",
    "fr": "father",
    "sr": "sister",
}
# These are words or names too, so they need their point and a name.
_POINTED = {
    "rev": "reverend",
    "gen": "general",
    "col": "colonel",
    "maj": "major",
    "sen": "senator",
    "gov": "governor",
    "pres": "president",
}
_AFTER_A_NAME = {"dr": "drive", "st": "street", "sr": "senior", "rd": "road", "ave": "avenue"}
_SHORT = re.compile(
    rf"(?<![\w'])({'|'.join(_ALWAYS | _TITLES | _POINTED | _AFTER_A_NAME)})(?![\w'])(\.(?!\.))?",
    re.IGNORECASE | re.ASCII,
)
_NAME_BEFORE = re.compile(r"(\w,? [A-Z][a-z]+|\d(st|nd|rd|th)),? $")
_FIRST_WORD = re.compile(r"\b[A-Z][a-z]+,? $")
_NAME_AFTER = re.compile(r" ?(?!(I|The|He|She|It|We|They|You|And|But|Then)\b)[A-Z]")
_SCAN = re.compile(r"\W+(scan|imag|angio|spectro)", re.IGNORECASE)


def spelled(text: str) -> str:
    return _SHORT.sub(lambda match: f"{words} " if (words := _words(match)) else match[0], text)


def _words(match: re.Match[str]) -> str | None:
    typed, pointed, short = match[1], bool(match[2]), match[1].lower()
    text, start, end = match.string, match.start(), match.end()
    before = text[max(0, start - 40) : start]
    if (
        before[-1:].isalpha() or text[match.end(1) : match.end(1) + 1].isalpha()
    ):  # an accented letter
        return None
    if short in _ALWAYS:
        return None if short == "mr" and _SCAN.match(text, match.end(1)) else _ALWAYS[short]
    named = bool(_NAME_AFTER.match(text, end))
    if short in _POINTED:
        return _POINTED[short] if pointed and named and not typed.islower() else None
    if text.startswith("-", end) or not (typed.istitle() or (pointed and short in ("dr", "prof"))):
        return None
    follows_name = _NAME_BEFORE.search(before) or (short != "dr" and _FIRST_WORD.search(before))
    if short in _AFTER_A_NAME and follows_name and not named:
        return _AFTER_A_NAME[short]
    return _TITLES.get(short) if named or short in ("dr", "drs", "prof", "ms") else None
