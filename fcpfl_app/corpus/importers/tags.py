"""The tags that transcribers put among the words, in Kaldi and Praat."""

import re

_UNINTELLIGIBLE = re.compile(
    r"[<\[](unk|unintelligible|inaudible|spoken_noise)[>\]]|\b(xxx|spn)\b", re.IGNORECASE
)
_TAG = re.compile(r"\[[^\]]*\]|<[^>]*>|\{[^}]*\}|(?<!\S)(!SIL|sil|sp|#)(?!\S)")


def unintelligible(text: str) -> bool:
    return bool(_UNINTELLIGIBLE.search(text))


def without(text: str) -> str:
    words = " ".join(_TAG.sub(" ", text).split())
    return words if any(map(str.isalnum, words)) else ""
