"""English numbers, money and signs as words."""

import re
import unicodedata
from typing import NamedTuple

from num2words import num2words

from fcpfl_app.corpus.spoken import titles


class _Currency(NamedTuple):
    one: str
    many: str
    hundredth: str = ""
    hundredths: str = ""


_CURRENCIES = {
    "$": _Currency("dollar", "dollars", "cent", "cents"),
    "£": _Currency("pound", "pounds", "penny", "pence"),
    "€": _Currency("euro", "euros", "cent", "cents"),
    "₹": _Currency("rupee", "rupees", "paisa", "paise"),
    "¥": _Currency("yen", "yen"),
    "¢": _Currency("cent", "cents"),
}
_CODES = {"USD": "$", "US$": "$", "GBP": "£", "EUR": "€", "INR": "₹", "JPY": "¥"}
_SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion"}
_LONGEST_NUMBER = 12  # digits; a longer one is a code

_WHOLE = r"[1-9]\d{0,2}(?:,\d{3}){1,5}(?!\d)|\d+"
# A point begins a number only after a space or a sign: "wait...5" has none.
_AMOUNT = rf"(?<!\d)(?:(?:{_WHOLE})(?:\.\d+)?|(?<![\w.,!?)])\.\d+)"
_SCALE = r"(?i: (?:hundred|thousand|million|billion|trillion)|k|mn?|bn?)\b"
_PRICE = rf"(?:(?<!\d)\d+,\d\d(?!\d)|{_AMOUNT})"
_SUM = rf"(?:(?P<low>{_PRICE})[-\u2013][$£€₹¥]?)?(?P<amount>{_PRICE})(?P<scale>{_SCALE})?"
_ARTICLE = r"(?P<article>\b[Aa]n? )?"
_MONEY = (
    re.compile(
        rf"{_ARTICLE}(?<!\d)(?P<sign>[$£€₹¥]) ?{_SUM}(?i: (?:dollar|pound|euro|rupee)s?\b)?"
    ),
    re.compile(rf"{_ARTICLE}{_SUM} ?(?P<sign>[$£€₹¥¢])"),
)
_CODE = re.compile(r"\b(?:USD|US\$|GBP|EUR|INR|JPY)(?= ?\d)|(?<=\d) ?(?:USD|GBP|EUR|INR|JPY)\b")
_PENCE = re.compile(r"(?<![\w.])([1-9]\d?)p\b(?!\.m)")
_FRACTION = re.compile(
    r"(?<![\w/.,])(?:(?P<whole>\d{1,3})(?: and |[ -]))?"
    r"(?P<top>\d\d?)(?P<bar>[/\u2044])(?P<bottom>\d{1,3})(?:st|nd|rd|th)?s?(?![\w/]|[.,]\d)"
    r"(?=(?:[ -](?P<next>[A-Za-z]+))?)"
)
_DENOMINATORS = (2, 3, 4, 5, 6, 8, 10, 16, 32, 100)  # so 9/11 and 24/7 are two numbers each
_MEASURE = re.compile(
    r"cup|glass|(tea|table)?spoon(ful)?|pint|quart|gallon|lit(re|er)|pound|ounce|kilo(gram)?|gram"
    r"|inch|foot|yard|mile|(kilo|centi)?met(re|er)|acre|second|minute|hour|day|week|month|year"
    r"|dozen|tablet|pill|dose|slice|bottle|block|million|billion|percent"
)
# But 500-1000, with both ends round, is a range.
_TELEPHONE = re.compile(
    r"(?<![\w-])(?!\d\d0-[1-9]\d[05]0)(?:1-)?(?:\d{3}-|\(\d{3}\) ?)?\d{3}-\d{4}(?![\w-])"
)
_RANGE = re.compile(rf"(?<![\w.,:/-])({_AMOUNT})(%?)[-\u2013]({_AMOUNT})(?![\d:/]|[-\u2013]\d)")
_SIGNS = [
    (re.compile(pattern), words)
    for pattern, words in (
        (r"\u00b1|\+/-", " plus or minus "),
        (r"\u2212|(?<![^\s(=\"\u201c])[-\u2013](?=[$£€₹¥]?\.?\d)", " minus "),
        (r"(?<=\d) - (?=\d+ ?=)", " minus "),
        (r"(?<=\d) ?\+|\+(?= ?[$£€]?\.?\d)", " plus "),
        (r"(?<=\d) ?=|=(?= ?\d)", " equals "),
        (r"\u00d7|(?<=\d) [x*] (?=\d)|(?<=\d)\*(?=\d)", " times "),
        (r"÷", " divided by "),
        (r"<(?= ?\.?\d)", " less than "),
        (r"(?<!\w)>(?= ?\.?\d)", " more than "),
        (r"[#\u2116] ?(?=\d)", " number "),
        (r"(?<!\S)@(?!\S)", " at "),
        (r"&(?:amp;)?(?![-+~=*])", " and "),  # &-um is a filler in CHAT
    )
]
_DEGREES = re.compile(r"(?<![\d.,])(\d[\d.,]*) ?[°º](?: ?([CF])\b)?")
_NUMERAL = re.compile(
    r"(?P<hour>\d{1,2})(?::|\.(?=\d\d ?(?i:[ap]\.?m)\b))"
    r"(?P<minute>[0-5]\d)(?!\d)(?=(?P<half> ?(?i:[ap]\.?m)\b)?)"
    rf"|(?P<amount>{_AMOUNT}|\d+)(?P<suffix>(?i:st|nd|rd|th|'?s)\b| ?%)?"
)
_BEFORE_YEAR = re.compile(
    r"\b(in|since|until|till|year|circa|ad|(jan|febr)uary|march|april|may|june|july|august"
    r"|(septem|octo|novem|decem)ber),? (\d\d?(st|nd|rd|th)?,? )?$",
    re.IGNORECASE,
)
_COUNTED = re.compile(
    r" +(?!(was|has|as|its|always|perhaps)\b)"
    r"([a-z]+[^\Wsui]s|people|men|women|children|feet|percent|[mk]g|ml|km)\b"
)


def spelled(text: str) -> str:
    """With its numbers, money, signs and titles as words. Punctuation and capitals stay."""
    text = titles.spelled(" ".join(map(_plain_digits, text.split())))
    if re.search(r"\d", text):
        text = _CODE.sub(lambda code: _CODES[code[0].strip()], text)
        text = _TELEPHONE.sub(lambda number: f" {_one_by_one(number[0])} ", text)
    for sign, words in _SIGNS:
        text = sign.sub(words, text)
    if not re.search(r"\d", text):
        return text
    for money in _MONEY:
        text = money.sub(_money, text)
    text = _PENCE.sub(lambda p: f"{p[1]} {'penny' if p[1] == '1' else 'pence'}", text)
    text = _RANGE.sub(_range, _FRACTION.sub(_fraction, text))
    return _NUMERAL.sub(lambda numeral: f" {_numeral(numeral)} ", _DEGREES.sub(_degrees, text))


def _plain_digits(word: str) -> str:
    return word if word.isascii() else "".join(map(_plain, word))


def _plain(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    if unicodedata.decomposition(character).startswith("<fraction>"):
        return f" {unicodedata.normalize('NFKC', character)}"
    return {"\u2103": "°C", "\u2109": "°F"}.get(character, character)


def _one_by_one(digits: str) -> str:
    return " ".join(num2words(int(digit)) for digit in digits if digit.isdecimal())


def _is_code(digits: str) -> bool:
    return len(digits) > _LONGEST_NUMBER or (len(digits) > 1 and digits[0] == "0")


def _number(amount: str) -> str:
    whole, _, decimals = amount.replace(",", "").partition(".")
    words = _one_by_one(whole) if not whole or _is_code(whole) else num2words(int(whole))
    return f"{words} point {_one_by_one(decimals)}" if decimals else str(words)


def _money(match: re.Match[str]) -> str:
    currency, scale = _CURRENCIES[match["sign"]], (match["scale"] or "").strip().lower()
    low, amount = (re.sub(r",(?=\d\d$)", ".", match[name] or "") for name in ("low", "amount"))
    whole, _, cents = amount.partition(".")
    before = f"{match['article'] or ''} {f'{_number(low)} to' if low else ''}"
    single = bool(match["article"])  # a five dollar bill
    if scale or len(cents) != 2 or not currency.hundredth:
        unit = currency.one if single or (amount == "1" and not scale) else currency.many
        return f"{before} {_number(amount)} {_SCALES.get(scale, scale)} {unit} "
    if int(cents) and not whole.strip("0"):
        unit = currency.hundredth if single or cents == "01" else currency.hundredths
        return f"{before} {num2words(int(cents))} {unit} "
    unit = currency.one if single or whole == "1" else currency.many
    return f"{before} {_number(whole or '0')} {unit} {num2words(int(cents)) if int(cents) else ''} "


def _fraction(match: re.Match[str]) -> str:
    top, bottom, after = int(match["top"]), int(match["bottom"]), (match["next"] or "").lower()
    usual = bottom in _DENOMINATORS or match["bar"] != "/"
    if not (usual and 0 < top < bottom) or "0" in (match["top"][0], match["bottom"][0]):
        return match[0]
    part = {2: "half", 4: "quarter", 100: "hundredth"}.get(bottom) or num2words(bottom, True)
    words = f"{num2words(top)} {part}s"
    if top == 1:
        words = f"{'an' if part[0] == 'e' else 'a'} {part}"
    if match["whole"]:
        return f" {_number(match['whole'])} and {words} "
    if top == 1 and re.search(r"\b(an?|the) $", _before(match), re.IGNORECASE):
        return f" {part} "
    if _MEASURE.fullmatch(after):
        article = "an" if after[0] in "aio" or after == "hour" else "a"
        return f" half {article} " if bottom == 2 else f" {words} of {article} "
    return " half " if bottom == 2 and after in ("a", "an", "of", "the", "past") else f" {words} "


def _range(match: re.Match[str]) -> str:
    low, high = (match[n].replace(",", "") for n in (1, 3))
    years = len(low) == 4 and len(high) == 2 and low[2:] < high
    rising = not _is_code(low.partition(".")[0]) and (years or float(low) < float(high))
    return f"{match[1]}{match[2]} to {match[3]}" if rising else match[0]


def _degrees(match: re.Match[str]) -> str:
    scale = {"C": "celsius", "F": "fahrenheit"}.get(match[2], "")
    return f"{match[1]} degree{'s' * (match[1] != '1')} {scale} "


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 24) : match.start()]


def _is_year(match: re.Match[str]) -> bool:
    """Four digits that count nothing. Before 1100, only after a word such as "in"."""
    if not re.fullmatch(r"(1\d|20)\d\d", match["amount"]):
        return False
    if match["suffix"] or _BEFORE_YEAR.search(_before(match)):
        return True
    return int(match["amount"]) >= 1100 and not _COUNTED.match(match.string, match.end())


def _numeral(match: re.Match[str]) -> str:
    if match["hour"]:
        minute, sharp = int(match["minute"]), "" if match["half"] else "o'clock"
        rest = f"{'oh ' * (minute < 10)}{num2words(minute)}" if minute else sharp
        return f"{num2words(int(match['hour']))} {rest}"
    amount, suffix = match["amount"], (match["suffix"] or "").strip().lower()
    digits = amount.replace(",", "")
    if suffix == "%":
        return f"{_number(amount)} percent"
    if suffix in ("st", "nd", "rd", "th"):
        plain = digits.isdecimal() and len(digits) <= _LONGEST_NUMBER
        return str(num2words(int(digits), to="ordinal")) if plain else _number(amount)
    words = str(num2words(int(digits), to="year")) if _is_year(match) else _number(amount)
    if suffix:
        return re.sub("y$", "ie", words) + ("es" if words.endswith("x") else "s")
    return words
