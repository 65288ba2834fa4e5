"""What was said in a CHAT utterance: with retracings and fillers, and without the codes."""

import re
import unicodedata

BULLET = re.compile(r"\x15([^\x15]*)\x15")
_TOKEN = re.compile(r"\[[^\[\]]*\]|[<>\[\]]|[^\s<>\[\]]+")
_REPEAT = re.compile(r"\[x\s*(\d+)\s*\]")
# Events, another's interjection, long features, linkers and terminators, omitted words, pauses.
_NOT_SAID = re.compile(r"&[=*{}].*|\+.*|0.*|\([\d:.]+\)")
_PROSODY = "\u02c8\u02cc\u02d0"  # stress and length marks, which Unicode counts as letters
_UNINTELLIGIBLE = frozenset({"xxx", "yyy", "www", "xx", "yy"})
_MOST_WORDS = 10_000


def spoken(utterance: str) -> list[str]:
    """Raises ValueError if its brackets do not match."""
    groups: list[list[str]] = [[]]
    last: list[str] = []  # what a following [x 3] repeats
    for token in _TOKEN.findall(BULLET.sub(" ", utterance).replace("+<", " ")):
        if token in ("[", "]") or (token == ">" and len(groups) == 1):
            raise ValueError(f"It has a stray {token}")
        if token == "<":
            groups.append([])
            last = []
        elif token == ">":
            last = groups.pop()
            groups[-1] += last
        elif repeat := _REPEAT.fullmatch(token):
            if len(groups[-1]) + len(last) * int(repeat[1]) > _MOST_WORDS:
                raise ValueError(f"{token} repeats too much")
            groups[-1] += last * (int(repeat[1]) - 1) if last else []
        elif not token.startswith("["):
            last = _words(token)
            groups[-1] += last
    if len(groups) > 1:
        raise ValueError("It has a stray <")
    return groups[0]


def unintelligible(words: list[str]) -> bool:
    return not _UNINTELLIGIBLE.isdisjoint(words)


def _words(token: str) -> list[str]:
    token = token.lstrip('\u201c"\u2308\u230a\x01\x02')
    if _NOT_SAID.fullmatch(token):
        return []
    word = re.split("[@$]", token)[0].replace("\u2019", "'")
    word = re.sub(r"^&[-+~]?|\([^)]*\)", "", word)  # (be)cause was said as "cause"
    parts = re.split("[+_\u21ab]", word)  # compounds, and the arrows round a stutter
    words = ("".join(filter(_is_spelling, part)).strip("-") for part in parts)
    return [word for word in words if any(map(str.isalnum, word))]


def _is_spelling(character: str) -> bool:
    lettered = unicodedata.category(character)[0] in "LMN" and character not in _PROSODY
    return lettered or character in "'-"
