"""SubRip and WebVTT, in cues that are short enough to read."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from fcpfl_app.corpus import languages
from fcpfl_app.report.timed_text.turns import Span, TimedText, joined

_LINE, _LINES = 42, 2  # letters and lines in a cue, as broadcasters have them
_SHORTEST, _LONGEST = 1000, 7000  # milliseconds


def _lines(text: str) -> list[str]:
    is_wide = any(unicodedata.east_asian_width(letter) == "W" for letter in text)
    return textwrap.wrap(text, _LINE // (1 + is_wide), break_on_hyphens=False)


def _joined(words: Sequence[Span], spaced: bool) -> Span:
    cue = joined(words)
    return cue if spaced else cue._replace(text=re.sub(r"(?<![!-~]) | (?![!-~])", "", cue.text))


def _split(words: Sequence[Span], spaced: bool) -> Iterator[Span]:
    cue: list[Span] = []
    for word in words:
        longer = _joined([*cue, word], spaced)
        full = len(_lines(longer.text)) > _LINES or longer.end - longer.start > _LONGEST
        if cue and full:
            yield _joined(cue, spaced)
            cue = []
        cue.append(word)
    yield _joined(cue, spaced)


def _cues(text: TimedText) -> Iterator[tuple[str, Span]]:
    """A brief cue stays up for longer, if the next one leaves room."""
    spaced = languages.has_spaces(text.language)
    cues = sorted((cue, turn.speaker) for turn in text.turns for cue in _split(turn.words, spaced))
    limits = [*(cue.start for cue, _ in cues[1:]), text.length]
    for (cue, speaker), limit in zip(cues, limits, strict=False):
        yield speaker, cue._replace(end=max(cue.end, min(cue.start + _SHORTEST, limit)))


def _times(cue: Span, point: str) -> str:
    return " --> ".join(
        f"{t // 3_600_000:02}:{t // 60_000 % 60:02}:{t // 1000 % 60:02}{point}{t % 1000:03}"
        for t in (cue.start, cue.end)
    )


def srt(text: TimedText) -> str:
    """SubRip has no escapes, so look-alikes stand in for the signs that players act on."""
    inert = str.maketrans("<>{}", "\uff1c\uff1e\uff5b\uff5d")
    return "".join(
        "\n".join([str(number), _times(cue, ","), *_lines(cue.text.translate(inert)), "\n"])
        for number, (_, cue) in enumerate(_cues(text), 1)
    )


def vtt(text: TimedText) -> str:
    blocks = ["WEBVTT"]
    for speaker, cue in _cues(text):
        voice = f"<v {html.escape(' '.join(speaker.split()), False)}>" if speaker else ""
        lines = html.escape("\n".join(_lines(cue.text)), False)
        blocks.append(f"{_times(cue, '.')}\n{voice}{lines}")
    return "\n\n".join(blocks) + "\n"
