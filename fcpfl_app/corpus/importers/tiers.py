"""From tiers of labelled intervals to rows, for Praat and ELAN alike."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fcpfl_app.corpus import marks
from fcpfl_app.corpus.importers import channels
from fcpfl_app.corpus.importers.overlaps import Voices
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest.cells import fold
from fcpfl_app.corpus.manifest.tables.table import MAX_CELL


def _named(words: str) -> re.Pattern[str]:
    """Finds one of `words` in a tier's name, as in "ann - words", "ann_words" or "words@ann"."""
    return re.compile(rf"(?<![^\W_])(?:{words})(?![^\W\d_])")


UTTERANCES = _named("(utterance|phrase|sentence|transcript(ion)?|text|orthography)s?|tx|trs")
WORDS = _named("words?|ort")
# Tiers whose text is something else than the words that were said.
_OTHER = r"phon\w*|ipa|transl\w*|ft\w?|gloss\w*|morph\w*|pos|comments?|notes?|gestures?|gaze|tones?"
OTHER_TEXT = _named(_OTHER)
NOT_SPEECH = _named(rf"{_OTHER}|segments?|syllables?|mau|kan|silences|ref")
_PAUSE_SECONDS, _LONGEST_SECONDS = 0.5, 30.0


class Interval(NamedTuple):
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Tier:
    name: str
    utterances: list[Interval]
    cells: Mapping[str, str]  # of all its rows


def utterances(name: str, intervals: list[Interval], language: str | None = None) -> list[Interval]:
    """A word tier's words are joined up to each pause."""
    if not WORDS.search(fold(name)):
        return intervals
    groups: list[list[Interval]] = []
    for word in (interval for interval in intervals if _is_speech(interval, language)):
        last = groups[-1] if groups else None
        if (
            last
            and word.start - last[-1].end < _PAUSE_SECONDS
            and word.end - last[0].start <= _LONGEST_SECONDS
        ):
            last.append(word)
        else:
            groups.append([word])
    return [Interval(g[0].start, g[-1].end, " ".join(word.text for word in g)) for g in groups]


def _words(label: str, language: str | None = None) -> str:
    return "" if marks.is_silence(label, language) else marks.without(label, language)


def _is_speech(interval: Interval, language: str | None = None) -> bool:
    return bool(_words(interval.text, language)) or marks.hide_words(interval.text, language)


@dataclass
class Rows:
    """Adds the tiers of one transcript after another to an import."""

    imported: ImportResult
    sides: Mapping[str, int] | None = None  # by --channel. Two people can then share their times.
    _taken: set[tuple[Path, float, float, int | None]] = field(default_factory=set)

    def add(
        self, transcript: Path, file: Path, origin: float, tiers: list[Tier], others: list[Interval]
    ) -> None:
        """The recording starts at the transcript's time `origin`. `others` is speech not taken."""
        kept = []
        for tier in tiers:
            if not tier.utterances:
                self.imported.leave(f"{transcript}, tier {tier.name}", "no words")
            for interval in tier.utterances:
                before = len(self.imported.kept)
                self._add(f"{transcript}, at {interval.start:.2f} s", file, origin, interval, tier)
                if len(self.imported.kept) > before:
                    kept.append(interval[:2])
        every = [*others, *(interval for tier in tiers for interval in tier.utterances)]
        voices = Voices(interval[:2] for interval in every if _is_speech(interval))
        if mixed := list(filter(voices.shared, kept)):
            self.imported.notes.append(
                f"{transcript}: {len(mixed)} rows overlap other speech, the first at "
                f"{min(mixed)[0]:.2f} s. Unless each person has a channel, listen to them, and "
                "remove those that hold two voices."
            )

    def _add(self, where: str, file: Path, origin: float, interval: Interval, tier: Tier) -> None:
        start, end, text = interval
        language = tier.cells.get("language") or None
        part = file, start, end, channels.of(tier.cells["speaker"], self.sides or {})
        if len(text) > MAX_CELL:
            self.imported.leave(where, "malformed", f"Its text is over {MAX_CELL:,} characters.")
        elif marks.hide_words(text, language):
            self.imported.leave(where, "unintelligible")
        elif not (words := _words(text, language)):
            self.imported.leave(where, "no words")
        elif part in self._taken:
            self.imported.leave(where, "given twice", "Another tier or transcript has this part.")
        else:
            self._taken.add(part)
            span = (start - origin, end - origin)
            self.imported.keep(where, file, [span], text=words, **tier.cells)
