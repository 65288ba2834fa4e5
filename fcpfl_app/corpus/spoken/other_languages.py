"""Numbers and signs as words, in a language other than English."""

import re
from typing import NamedTuple

from num2words import CONVERTER_CLASSES, num2words

from fcpfl_app.corpus import languages

_LONGEST_NUMBER = 9  # digits; not every language's converter goes further
_CONVERTERS = {"kk": "kz", "nb": "no", "nn": "no", "am": None}  # the Amharic one can hang
_DECIMAL_POINT = {"ar", "bn", "cy", "he", "ja", "kn", "ko", "te", "th"}  # the others use a comma
_YEARS_IN_HUNDREDS = ("de", "nl")


class _Signs(NamedTuple):
    minus: str
    plus: str
    ampersand: str
    percent: str
    one: str  # before a noun
    units: dict[str, tuple[str, str]]  # for one, and for more


def _units(*names: str) -> dict[str, tuple[str, str]]:
    forms = (name.split("/") for name in names)
    return {sign: (form[0], form[-1]) for sign, form in zip("€$°", forms, strict=True)}


# Only languages in which a noun has one form after every number above one.
_SIGNS = {
    "de": _Signs("minus", "plus", "und", "prozent", "ein", _units("euro", "dollar", "grad")),
    "nl": _Signs("min", "plus", "en", "procent", "één", _units("euro", "dollar", "graad/graden")),
    "fr": _Signs(
        "moins",
        "plus",
        "et",
        "pour cent",
        "un",
        _units("euro/euros", "dollar/dollars", "degré/degrés"),
    ),
    "es": _Signs(
        "menos",
        "más",
        "y",
        "por ciento",
        "un",
        _units("euro/euros", "dólar/dólares", "grado/grados"),
    ),
    "it": _Signs(
        "meno", "più", "e", "per cento", "un", _units("euro", "dollaro/dollari", "grado/gradi")
    ),
    "pt": _Signs(
        "menos", "mais", "e", "por cento", "um", _units("euro/euros", "dólar/dólares", "grau/graus")
    ),
}
_EURO_CENTS = {
    "de": ("cent", "cent"),
    "nl": ("cent", "cent"),
    "fr": ("centime", "centimes"),
    "es": ("céntimo", "céntimos"),
    "it": ("centesimo", "centesimi"),
    "pt": ("cêntimo", "cêntimos"),
}
# A plain space may also part two numbers, so it takes a leading zero or a currency to join them.
_SPACED = re.compile(
    r"(?<![\d.,])(?<!\d )[1-9]\d{0,2}(?:(?= 0)(?: \d{3}){1,2}(?! ?\d)"
    r"|(?: \d{3}){1,2}(?=(?:,\d\d)? ?[€$]))"
)
_AMOUNT = r"(?<![\d.,])(?P<whole>\d+(?:\.\d{3})*)(?:(?:,|\.(?=\d\d?(?!\d)))(?P<decimals>\d+))?"
_MEASURED = (
    re.compile(rf"{_AMOUNT} ?(?P<sign>[€$°])"),
    re.compile(rf"(?<!\w)(?P<sign>[€$]) ?{_AMOUNT}"),
)


def spelled(text: str, language: str) -> str:
    """Where num2words lacks the language, the digits stay."""
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    base, regional = languages.base(language), languages.standard(language).replace("-", "_")
    converter = _CONVERTERS.get(base, regional if regional in CONVERTER_CLASSES else base)
    if converter not in CONVERTER_CLASSES:
        return text
    if base in _SIGNS:
        text = _with_signs(text, _SIGNS[base], _EURO_CENTS[base])
    point, comma = (r"\.", ",") if base in _DECIMAL_POINT else (",", r"\.")
    numeral = rf"([1-9]\d{{0,2}}(?:{comma}\d{{3}})+(?!\d)|\d+)(?:{point}(\d{{1,3}})(?!\d))?"

    def words(match: re.Match[str]) -> str:
        digits = re.sub(r"\D", "", match[1])
        if len(digits) > _LONGEST_NUMBER or (len(digits) > 1 and digits[0] == "0"):
            return " ".join(
                num2words(int(digit), lang=converter) for digit in digits + (match[2] or "")
            )
        if int(match[2] or 0):
            return str(num2words(float(f"{digits}.{match[2]}"), lang=converter))
        year = base in _YEARS_IN_HUNDREDS and match[0] == digits and 1100 <= int(digits) < 2000
        return str(num2words(int(digits), lang=converter, to="year" if year else "cardinal"))

    return re.sub(numeral, lambda match: f" {words(match)} ", text)


def _with_signs(text: str, signs: _Signs, cent: tuple[str, str]) -> str:
    def measured(match: re.Match[str]) -> str:
        whole, decimals = match["whole"], match["decimals"] or ""
        if (match["sign"], whole, len(decimals)) == ("€", "0", 2):
            one = decimals == "01"
            return f" {signs.one if one else int(decimals)} {cent[not one]} "
        cents = match["sign"] != "°" and len(decimals) == 2 and whole != "0"
        if decimals and not cents:
            return f" {whole},{decimals} {signs.units[match['sign']][1]} "
        if len(whole) == 4:  # or it would be taken for a year
            whole = f"{whole[0]}.{whole[1:]}"
        unit = signs.units[match["sign"]][whole != "1"]
        return f" {signs.one if whole == '1' else whole} {unit} {decimals.lstrip('0')} "

    text = _SPACED.sub(lambda number: number[0].replace(" ", "."), text)
    text = re.sub(r"° ?C\b", "° celsius", text)
    text = re.sub(r"(?<![^\s(])[-\u2212](?=[€$]?\d)", f" {signs.minus} ", text)
    text = re.sub(r"\+(?= ?\d)", f" {signs.plus} ", text).replace("&", f" {signs.ampersand} ")
    text = re.sub(r"(?<=\d) ?%", f" {signs.percent} ", text)
    for pattern in _MEASURED:
        text = pattern.sub(measured, text)
    return text
