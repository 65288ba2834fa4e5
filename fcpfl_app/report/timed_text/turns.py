"""Who said which words when, on a clock of whole milliseconds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, pairwise
from typing import NamedTuple

from fcpfl_app.recognition.words import Word

_PAUSE = 1.0  # seconds between two words, after which a new utterance begins
_ROUNDING = 20  # milliseconds by which two turns may seem to overlap


class Span(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Turn:
    speaker: str  # empty if nobody is named
    words: Sequence[Span]

    @property
    def whole(self) -> Span:
        return joined(self.words)


@dataclass(frozen=True)
class TimedText:
    media: str  # the recording's name, without its extension
    length: int
    language: str | None
    turns: Sequence[Turn]  # in order. One speaker's do not overlap.

    @classmethod
    def of(
        cls,
        media: str,
        seconds: float,
        language: str | None,
        said: Iterable[tuple[str, Sequence[Word]]],
    ) -> "TimedText":
        """Every word lasts, and follows its speaker's last one, as the tools that read it need.

        So a turn that overlaps its speaker's last gets a name of its own, such as "Ann (2)".
        """
        turns, reached = list[Turn](), dict[str, int]()
        utterances = ((name, part) for name, words in said for part in _at_pauses(words))
        for name, words in sorted(utterances, key=lambda utterance: utterance[1][0].start):
            lanes = chain([name], (f"{name} ({number})".strip() for number in count(2)))
            begins = 1000 * words[0].start + _ROUNDING
            speaker, spans = next(s for s in lanes if reached.get(s, 0) <= begins), []
            for word in words:
                start = max(round(1000 * word.start), reached.get(speaker, 0))
                reached[speaker] = max(round(1000 * word.end), start + 1)
                spans.append(Span(start, reached[speaker], word.text))
            turns.append(Turn(speaker, spans))
        turns.sort(key=lambda turn: turn.words[0].start)
        return cls(media, max([1, round(1000 * seconds), *reached.values()]), language, turns)

    @property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(turn.speaker for turn in self.turns)) or [""]

    def turns_of(self, speaker: str) -> Iterator[Turn]:
        return (turn for turn in self.turns if turn.speaker == speaker)


def _at_pauses(words: Sequence[Word]) -> list[Sequence[Word]]:
    starts = [n for n, word in enumerate(words) if not n or word.start - words[n - 1].end > _PAUSE]
    return [words[first:after] for first, after in pairwise([*starts, len(words)])]


def joined(words: Sequence[Span]) -> Span:
    return Span(words[0].start, words[-1].end, " ".join(word.text for word in words))
