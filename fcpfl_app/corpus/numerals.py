"""Digits and their signs as words."""

import re

from num2words import CONVERTER_CLASSES, num2words

from fcpfl_app.corpus import languages

_NUMERAL = re.compile(
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?!\d)"
    r"|(?P<currency>[$£€])?(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(?P<fraction>\d+))?"
    r"(?P<suffix>(?i:st|nd|rd|th|'?s)\b| ?%)?"
)
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_LONGEST_NUMBER = 12  # digits; a longer one is a code

_LONGEST_ELSEWHERE = 9  # digits; not every language's converter goes further
_CONVERTERS = {"kk": "kz", "nb": "no", "nn": "no", "am": None}  # the Amharic one can hang
_DECIMAL_POINT = {"ar", "bn", "cy", "he", "ja", "kn", "ko", "te", "th"}  # the others use a comma
_YEARS_IN_HUNDREDS = ("de", "nl")


def spelled_in(text: str, language: str) -> str:
    """For a language other than English. Where num2words lacks it, the digits stay."""
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    base, regional = languages.base(language), languages.standard(language).replace("-", "_")
    converter = _CONVERTERS.get(base, regional if regional in CONVERTER_CLASSES else base)
    if converter not in CONVERTER_CLASSES:
        return text
    point, comma = (r"\.", ",") if base in _DECIMAL_POINT else (",", r"\.")
    numeral = rf"([1-9]\d{{0,2}}(?:{comma}\d{{3}})+(?!\d)|\d+)(?:{point}(\d{{1,3}})(?!\d))?"

    def words(match: re.Match[str]) -> str:
        digits = re.sub(r"\D", "", match[1])
        if len(digits) > _LONGEST_ELSEWHERE or (len(digits) > 1 and digits[0] == "0"):
            return " ".join(
                num2words(int(digit), lang=converter) for digit in digits + (match[2] or "")
            )
        if int(match[2] or 0):
            return str(num2words(float(f"{digits}.{match[2]}"), lang=converter))
        year = base in _YEARS_IN_HUNDREDS and match[0] == digits and 1900 <= int(digits) < 2000
        return str(num2words(int(digits), lang=converter, to="year" if year else "cardinal"))

    return re.sub(numeral, lambda match: f" {words(match)} ", text)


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
