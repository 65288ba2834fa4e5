"""Transcribers' marks: one rule for the manifest and for every importer.

A mark that hides words makes its row unusable, since the text would lack words that the audio has.
Any other mark is dropped.
"""

import regex

from fcpfl_app.corpus import languages

# Inside brackets: speech that was not understood, not written down, or blanked out.
_HIDDEN = regex.compile(
    r"(?<!\p{L})(?:"
    r"(?:unintell?ig|inaudi[bv]|indiscern|indecipher|indistin|incomprehens|unclear|untranscri"
    r"|illegib|mumbl|garbl|cross.?talk|redact|anonymi[sz]|pseudonym|censor|bleep|expletive|foreign"
    r"|unverst|unhörbar|inintell?ig|incompr[eé]|onverstaan|onhoorbaar|ohörbar|uforstå"
    r"|niezrozumia|anlaşılm|неразборчив)\p{L}*"  # noqa: RUF001
    r"|(?:unk|unin|unv|inaud|oov|spn|usb|spoken.noise|non.english|x{2,}|yyy|www|unsure|uncertain"
    r"|(?:talk|speak)(?:s|ing)? over"
    r"|(?:not|can['\u2019]t|cannot) (?:audible|clear|sure|understood|understand|hear|transcribed)"
    r")(?!\p{L})"
    r")|听不清|聽不清|聞き取れ|聞き取り不|^\s*+[?*][\s?*]*+$|\p{L}\s?\?\s*$",
    regex.IGNORECASE,
)
# These are ordinary words too, so between round brackets they count only when they stand alone.
_BLANKED = (
    r"(?:sur|first.?|last.?)?names?|place|location|address|city|town|date|pii|phi|unknown|removed"
    r"|deleted|omitted|exclude|beep|guess|iver|overlap|overlapping speech"
    r"|(?:\d{1,2}|one|two|three|four|five|few|several) (?:word|syllable)s?"
)
_BLANKED_ALONE = regex.compile(rf"\s*(?:{_BLANKED})[\W\d_]*", regex.IGNORECASE)
_BLANKED_AMONG = regex.compile(
    # Switchboard and Buckeye put a word inside its tag, as in [laughter-yes].
    rf"(?<!\p{{L}})(?:{_BLANKED})(?!\p{{L}})|^(?:laugh(?:ter)?|noise|hes|ext|error)-\p{{L}}",
    regex.IGNORECASE,
)
# A whole tag that stands for what was said: a placeholder, another language or another's words.
_STAND_IN = regex.compile(
    r"\s*+(?:(?i:ui|person|patient|participant|doctor|hospital|country|organi[sz]ation)[\W\d_]*+$"
    r"|(?:(?i:speak(?:s|ing)?)(?: in)?|[Ii]n) \p{Lu}\p{Ll}+\s*+$"
    r"|(?i:int|inv|interviewer|investigator|examiner|therapist): ?\p{L}"
    r"|[\p{L}']++/[\p{L}']++$)"  # Switchboard's [mispronounced/meant]
)
_EVENT = regex.compile(
    r"(?<!\p{L})(?:"
    r"(?:laugh|cough|sigh|sniff|sniffl|chuckl|giggl|sneez|yawn|gasp|groan|grunt|moan|sob+|breath"
    r"|inhal|exhal|swallow|hiccup+|hum+|whisper|shout|sing|whistl|clap+|nod+|smil|smack|click"
    r"|stutter|stammer|hesitat|paus|rustl|knock|slam+|ring|bark|gestur|interrupt)(?:e|e?s|ing)?"
    r"|laughter|cries|crying|throat|hesitation|interruption|silence|sil|noises?|music|applause"
    r"|static|sic|ph|phonetic|sp|h+"
    r"|lacht|lachen|lachend|hustet|husten|seufzt|räuspert|räuspern|stille|geräusche?"
    r"|rires?|rit|toux|tousse|soupirs?|bruits?|risas?|r[ií]e|tos|tose|pausa|silencio|ruido"
    r"|risate|risata|ride|tosse|risos?|hoest|pauze|gelach|смех|кашель|пауза"
    r")(?!\p{L})|^[笑咳]\p{Han}?$",
    regex.IGNORECASE,
)
_MOST_EVENT_WORDS = 4  # a longer aside is more likely part of a text that was read aloud
_PAUSE = regex.compile(
    r"\s*(?:[.\u2026-]+|\d{1,2}|(?:\d{1,2}:){1,2}[\d.]+|\d{0,2}[.,]\d{1,3}|\d{1,2}\.)"
    r"\s?(?:s|secs?|seconds?|sek\.?)?\s*"
)
_ENCLOSED = regex.compile(
    r"\(\((?P<double>[^()]*)\)\)"
    r"|[(\uff08](?P<round>[^()\uff08\uff09]*)[)\uff09]"
    r"|[\[\uff3b\u3010](?P<tag>[^\[\]\uff3b\uff3d\u3010\u3011]*)[\]\uff3d\u3011]"
    r"|\{(?P<tag>[^{}]*)\}"
    r"|<<(?P<quoted>[^<>]*)>>"  # guillemets, as they are typed without the key
    r"|<(?P<scoped>[^<>]*)>(?= ?\[[/<>])"  # CHAT's words that were retraced or overlapped
    r"|<(?P<tag>(?![\s\d])[^<>]*| \w+ )>"  # but not "a < b or c > d"
    r"|(?<!\S)\+\+(?P<tag>\w+)\+\+"
    r"|(?<!\S)&=(?P<tag>[\w:]+)"
    r"|(?<!\S)%(?P<tag>[A-Z][A-Z_]{3,}|hesitation|noise)\b"  # but %um is a word that was said
    r"|(?<![\w*])\*(?P<starred>[^*\s][^*]{0,40})\*"
)
# Letters of a word that were not said, as in (be)cause.
_UNSAID = regex.compile(r"(?<=\p{Latin})\([a-z']{1,4}\)|\([a-z']{1,4}\)(?=\p{Latin})")
_UNCLOSED = regex.compile(r"[(\[{<]([^()\[\]{}<>]{1,40})")
_BARE_HIDDEN = regex.compile(
    r"(?<![\w.'-])(?:(?i:x{3,})|xx|yyy?|spn|www(?!\.\w| dot\b))(?![\w'-])"
    r"|(?<![\w*])\*{3,}(?![\w*])|(?<!\S)_{3,}(?!\S)"
    r"|(?<![\w*])\p{L}\*{2,}"  # f***
)
_QUERIES = regex.compile(r"(?<!\S)\?{2,}(?!\S)")
_ALIGNERS = regex.compile(r"(?<!\S)(?:!SIL|!sil|sp|h#|#(?! ?\d)|ipu_\d+)(?!\S)")
_SIL = regex.compile(r"(?<!\S)(?:sil|SIL)(?!\S)")
_SILENCE_LABEL = regex.compile(
    r"[_!*]*(?:sil|sp|pau|sil_[a-z]|(?:sil|sp)\d)[_*]*", regex.IGNORECASE
)
_LEFTOVER = regex.compile(r"[\[\]{}\uff08\u3010]|\([^()]*\p{L}|<\p{L}")


def hide_words(text: str, language: str | None = None) -> bool:
    """Whether a mark stands for words that were said. No `language` is taken for English."""
    french = language is not None and languages.base(language) == "fr"  # it writes "Quoi ??"
    if _BARE_HIDDEN.search(text) or (not french and _QUERIES.search(text)):
        return True
    if any(map(_hides, _ENCLOSED.finditer(text))):
        return True
    return any(_HIDDEN.match(rest) for rest in _UNCLOSED.findall(_ENCLOSED.sub(" ", text)))


def without(text: str, language: str | None = None) -> str:
    """A transcript less its marks, or "" if it has no words."""
    words = _ALIGNERS.sub(" ", unbracketed(text))
    if _maybe_english(language):
        words = _SIL.sub(" ", words)  # it is a word in Turkish and Czech
    return " ".join(words.split()) if any(map(str.isalnum, words)) else ""


def has_any(text: str, language: str | None = None) -> bool:
    return any(map(str.isalnum, text)) and without(text, language).split() != text.split()


def unbracketed(text: str) -> str:
    """Less the marks that no recogniser could mean as a word, so it suits their transcripts too."""
    for _ in range(2):  # one mark may hold another
        text = _ENCLOSED.sub(_kept, text)
    return text


def is_silence(label: str, language: str | None = None) -> bool:
    """Whether a whole interval's label is one that aligners give to a pause."""
    if label.strip().lower() in ("sil", "pau") and not _maybe_english(language):
        return False  # words in Turkish and in Portuguese
    return bool(_SILENCE_LABEL.fullmatch(label.strip()))


def doubtful(text: str) -> bool:
    """Whether it has brackets whose words count as spoken, though they could be a mark."""
    return bool(_LEFTOVER.search(text))


def _maybe_english(language: str | None) -> bool:
    return language is None or languages.base(language) == languages.ENGLISH


def _hides(mark: regex.Match[str]) -> bool:
    inside = mark[mark.lastgroup]
    if mark.lastgroup == "tag":
        return bool(
            _HIDDEN.search(inside) or _BLANKED_AMONG.search(inside) or _STAND_IN.match(inside)
        )
    if mark.lastgroup == "double":  # a comment to some, and a guess at the words to others
        return bool(_HIDDEN.search(inside)) or not _is_event(inside)
    if len(inside.split()) > _MOST_EVENT_WORDS:  # an aside, unless it opens like a mark
        return bool(_HIDDEN.match(inside.lstrip())) or any(map(_hides, _ENCLOSED.finditer(inside)))
    return not inside.strip() or bool(_HIDDEN.search(inside) or _BLANKED_ALONE.fullmatch(inside))


def _is_event(inside: str) -> bool:
    short = len(inside.split()) <= _MOST_EVENT_WORDS
    return bool(_PAUSE.fullmatch(inside) or (short and _EVENT.search(inside)))


def _kept(mark: regex.Match[str]) -> str:
    inside = mark[mark.lastgroup]
    if mark.lastgroup in ("tag", "double"):
        return " "
    if mark.lastgroup == "round" and _UNSAID.match(mark.string, mark.start()):
        return ""
    # Between angle brackets, several words are speech even if one of them names a sound.
    speech = mark.lastgroup in ("quoted", "scoped") and len(inside.split()) > 1
    if _hides(mark) or (_is_event(inside) and not speech):
        return " "
    words = _ENCLOSED.sub(_kept, inside)
    if mark.lastgroup == "scoped":  # once its code is dropped, its brackets would make it a tag
        return f" {words} "
    return str(mark[0].replace(inside, words, 1))
