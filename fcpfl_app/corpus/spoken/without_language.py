"""English digits as words, for `language = "none"`.

Stored runs and models were trained and scored on exactly this text, so it must never change.
"""

import re

from num2words import num2words

_NUMERAL = re.compile(
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?!\d)"
    r"|(?P<currency>[$£€])?(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(?P<fraction>\d+))?"
    r"(?P<suffix>(?i:st|nd|rd|th|'?s)\b| ?%)?"
)
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_LONGEST_NUMBER = 12  # digits; a longer one is a code


def spelled(text: str) -> str:
    """In English, with times, money, ordinals and percentages."""
    return _NUMERAL.sub(lambda match: f" {_words(match)} ", text).replace("&", " and ")


def _words(match: re.Match[str]) -> str:
    if match["hour"]:
        minute = int(match["minute"])
        rest = f"{'oh ' * (minute < 10)}{num2words(minute)}" if minute else "o'clock"
        return f"{num2words(int(match['hour']))} {rest}"
    digits, suffix = match["whole"].replace(",", ""), (match["suffix"] or "").strip().lower()
    if len(digits) > _LONGEST_NUMBER or (len(digits) > 1 and int(digits[0]) == 0):
        words = _one_by_one(digits)
    elif suffix in ("st", "nd", "rd", "th"):
        words = num2words(int(digits), to="ordinal")
    else:
        bare = match[0].rstrip("'sS") == digits
        words = num2words(
            int(digits), to="year" if bare and 1900 <= int(digits) < 2100 else "cardinal"
        )
    if match["fraction"] and match["currency"] and len(match["fraction"]) == 2:
        cents = int(match["fraction"])
        return f"{words} {_unit(match['currency'], digits)} {num2words(cents) if cents else ''}"
    if match["fraction"]:
        words += f" point {_one_by_one(match['fraction'])}"
    if match["currency"]:
        words += f" {_unit(match['currency'], match[0][1:])}"
    if suffix in ("s", "'s"):
        return re.sub("y$", "ie", words) + ("es" if words.endswith("x") else "s")
    return f"{words} percent" if suffix == "%" else words


def _one_by_one(digits: str) -> str:
    return " ".join(num2words(int(digit)) for digit in digits)


def _unit(sign: str, amount: str) -> str:
    return _CURRENCIES[sign] + ("" if amount == "1" else "s")
