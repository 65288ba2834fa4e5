"""Between text and the CTC model's symbols."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from fcpfl_app.corpus import text


@dataclass(frozen=True)
class Word:
    text: str
    first_frame: int
    last_frame: int


@dataclass(frozen=True)
class Alphabet:
    ids: dict[str, int]
    blank: int
    delimiter: str

    @cached_property
    def _symbols(self) -> dict[int, str]:
        # Longer tokens, such as <s> and <unk>, are not speech.
        return {i: token for token, i in self.ids.items() if len(token) == 1 and i != self.blank}

    @cached_property
    def letters(self) -> frozenset[str]:
        return frozenset(self._symbols.values()) - {self.delimiter}

    def normalise(self, transcript: str) -> str:
        return text.normalise(transcript, self.letters)

    def can_write(self, normalised: str) -> bool:
        return not self.lacks(normalised)

    def lacks(self, normalised: str) -> list[str]:
        return sorted(set(normalised) - {" "} - self.letters)

    def encode(self, normalised: str) -> list[int]:
        return [self.ids[symbol] for symbol in normalised.replace(" ", self.delimiter)]

    def words(self, best_path: Iterable[int]) -> list[Word]:
        """Greedy CTC decoding, with the frames on which each word was written."""
        written: list[tuple[str, int, int]] = []
        frame = 0
        for token, run in groupby(best_path):
            length = len(list(run))
            if token in self._symbols:
                written.append((self._symbols[token], frame, frame + length - 1))
            frame += length
        spans = [
            list(span)
            for is_break, span in groupby(written, key=lambda item: item[0] == self.delimiter)
            if not is_break
        ]
        return [Word("".join(item[0] for item in s), s[0][1], s[-1][2]) for s in spans]

    def break_at_pauses(self, best_path: Iterable[int], frames: int) -> list[int]:
        """The path with a word break in every run of at least `frames` blanks."""
        path: list[int] = []
        for token, run in groupby(best_path):
            length = len(list(run))
            is_pause = token == self.blank and length >= frames
            path += [self.ids[self.delimiter] if is_pause else token] * length
        return path

    def decode(self, best_path: Iterable[int]) -> str:
        return self.normalise(" ".join(word.text for word in self.words(best_path)))


def frames_needed(target: Sequence[int]) -> int:
    """CTC needs a frame per symbol, and a blank between equal neighbours."""
    return len(target) + sum(a == b for a, b in pairwise(target))
