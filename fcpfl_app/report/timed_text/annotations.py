"""Praat's TextGrid and TalkBank's CHAT."""

from collections.abc import Iterator, Sequence

import langcodes
import regex

from fcpfl_app.report.timed_text.turns import Span, TimedText

_CHAT_CODES = ("xxx", "yyy", "www")


def _quoted(text: str) -> str:
    return '"' + " ".join(text.split()).replace('"', '""') + '"'


def _filled(spans: Sequence[Span], length: int) -> Iterator[Span]:
    """Praat's intervals leave no gap."""
    reached = 0
    for span in spans:
        if span.start > reached:
            yield Span(reached, span.start, "")
        yield span
        reached = span.end
    if reached < length:
        yield Span(reached, length, "")


def textgrid(text: TimedText) -> str:
    tiers = {}
    for speaker in text.speakers:
        prefix, turns = f"{speaker} - " if speaker else "", list(text.turns_of(speaker))
        tiers[f"{prefix}utterances"] = [turn.whole for turn in turns]
        tiers[f"{prefix}words"] = [word for turn in turns for word in turn.words]

    def extent(indent: int, start: int, end: int) -> list[str]:
        return [f"{' ' * indent}xmin = {start / 1000} ", f"{' ' * indent}xmax = {end / 1000} "]

    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [*extent(0, 0, text.length), "tiers? <exists> ", f"size = {len(tiers)} ", "item []: "]
    for number, (name, spans) in enumerate(tiers.items(), 1):
        intervals = list(_filled(spans, text.length))
        lines += [f"    item [{number}]:", '        class = "IntervalTier" ']
        lines += [f"        name = {_quoted(name)} ", *extent(8, 0, text.length)]
        lines.append(f"        intervals: size = {len(intervals)} ")
        for place, span in enumerate(intervals, 1):
            lines += [f"        intervals [{place}]:", *extent(12, span.start, span.end)]
            lines.append(f"            text = {_quoted(span.text)} ")
    return "\n".join(lines) + "\n"


def _chat_word(word: str) -> str:
    """CHAT has no escapes. A sign, a leading zero or "xxx" would be read as a code."""
    plain = regex.sub(r"[^\p{L}\p{M}\p{N}'-]+", "_", word).strip("_-") or "x"
    plain = plain.lower() if plain.isupper() else plain  # a capital marks a name
    if plain.lower() in _CHAT_CODES:
        return f"{plain}@k"  # spelt letters
    return str(regex.sub("^0", "\uff10", regex.sub(r"^i(?='|$)", "I", plain)))


def media_name(name: str) -> str:
    """As @Media can hold it. CHAT wants the transcript's file to have that name too."""
    return str(regex.sub(r"[,\p{C}\p{Zl}\p{Zp}]", "_", name))


def _bullet(span: Span) -> str:
    return f"\x15{span.start}_{span.end}\x15"


def chat(text: TimedText) -> str:
    language = langcodes.Language.get(text.language or "und").to_alpha3()
    several = len(text.speakers) > 1
    codes = {name: f"SP{n}" if several else "PAR" for n, name in enumerate(text.speakers, 1)}
    people = (
        " ".join(filter(None, [code, regex.sub(r"\W+", "_", name), "Participant"]))
        for name, code in codes.items()
    )
    lines = ["@UTF8", "@Begin", f"@Languages:\t{language}", f"@Participants:\t{', '.join(people)}"]
    lines += [f"@ID:\t{language}|fcpfl|{code}|||||Participant|||" for code in codes.values()]
    media = media_name(text.media)
    lines += [f"@Media:\t{media}, audio", "@Comment:\tWritten by a speech recogniser, unchecked"]
    for turn in text.turns:
        words = [word._replace(text=_chat_word(word.text)) for word in turn.words]
        said = " ".join(word.text for word in words)
        lines.append(f"*{codes[turn.speaker]}:\t{said} . {_bullet(turn.whole)}")
        lines.append(f"%wor:\t{' '.join(f'{word.text} {_bullet(word)}' for word in words)} .")
    return "\n".join([*lines, "@End", ""])
