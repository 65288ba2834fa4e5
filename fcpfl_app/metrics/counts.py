"""Error counts, as sums that may leave a site. Rates are pooled from them, never averaged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import jiwer
import numpy as np
from pydantic import Field, NonNegativeInt

from fcpfl_app.base.values import Floats, Value

DRAWS = 1000


@dataclass(frozen=True)
class Scored:
    speaker: str
    reference: str
    hypothesis: str


class ErrorCounts(Value):
    errors: NonNegativeInt
    words: NonNegativeInt
    character_errors: NonNegativeInt
    characters: NonNegativeInt
    utterances: NonNegativeInt
    speakers: NonNegativeInt
    squared_words: NonNegativeInt  # summed over speakers: it tells how unevenly they weigh
    squared_characters: NonNegativeInt = 0  # the same. Older checkpoints lack it.
    # How each resampling of the speakers moves the first four sums.
    draws: list[Annotated[list[float], Field(min_length=DRAWS, max_length=DRAWS)]] = Field(
        min_length=4, max_length=4
    )

    @property
    def sums(self) -> Floats:
        return np.array([self.errors, self.words, self.character_errors, self.characters], float)


def count(item: Scored) -> tuple[int, int, int, int]:
    words = jiwer.process_words(item.reference, item.hypothesis)
    letters = jiwer.process_characters(item.reference, item.hypothesis)
    return (
        words.substitutions + words.deletions + words.insertions,
        len(item.reference.split()),
        letters.substitutions + letters.deletions + letters.insertions,
        len(item.reference),
    )


def tally(items: Sequence[Scored], secret: bytes) -> ErrorCounts:
    by_speaker: dict[str, Floats] = defaultdict(lambda: np.zeros(4))
    for item in items:
        by_speaker[item.speaker] += count(item)
    return resample(by_speaker, len(items), secret)


def resample(by_speaker: dict[str, Floats], utterances: int, secret: bytes) -> ErrorCounts:
    """Each draw gives each speaker a weight of 1 plus Gaussian noise (the multiplier bootstrap).

    So sites resample alone and their sums add up. A speaker's weights are the same for every
    method, which pairs the comparisons. Gaussian draws show only the spread among speakers,
    whereas picking speakers, or known weights, would give away each one's counts.
    """
    draws = np.zeros((4, DRAWS))
    for speaker, sums in sorted(by_speaker.items()):
        random = np.random.default_rng([*secret, *speaker.encode()])
        draws += np.outer(sums, random.standard_normal(DRAWS))
    table = np.array(list(by_speaker.values()))
    squares = np.square(table[:, [1, 3]]).sum(axis=0)
    return _of(table.sum(axis=0), utterances, len(table), squares, draws)


def pool(tallies: Iterable[ErrorCounts]) -> ErrorCounts:
    """Different speakers' tallies as one."""
    parts = list(tallies)
    return _of(
        np.sum([part.sums for part in parts], axis=0),
        sum(part.utterances for part in parts),
        sum(part.speakers for part in parts),
        np.sum([[part.squared_words, part.squared_characters] for part in parts], axis=0),
        np.sum([part.draws for part in parts], axis=0),
    )


def _of(
    sums: Floats, utterances: int, speakers: int, squares: Floats, draws: Floats
) -> ErrorCounts:
    errors, words, character_errors, characters = map(round, sums.tolist())
    return ErrorCounts(
        errors=errors,
        words=words,
        character_errors=character_errors,
        characters=characters,
        utterances=utterances,
        speakers=speakers,
        squared_words=round(squares[0]),
        squared_characters=round(squares[1]),
        draws=draws.round(6).tolist(),
    )
