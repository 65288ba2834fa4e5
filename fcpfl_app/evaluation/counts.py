"""Error counts, as sums that may leave a site. Rates are pooled from them, never averaged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import jiwer
import numpy as np

from fcpfl_app.values import Floats, Value

DRAWS = 1000


@dataclass(frozen=True)
class Scored:
    speaker: str
    reference: str
    hypothesis: str


class Tally(Value):
    errors: int
    words: int
    character_errors: int
    characters: int
    utterances: int
    speakers: int
    draws: list[list[float]]  # the first four sums again, under each resampling of the speakers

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


def tally(items: Sequence[Scored], secret: bytes) -> Tally:
    by_speaker: dict[str, Floats] = defaultdict(lambda: np.zeros(4))
    for item in items:
        by_speaker[item.speaker] += count(item)
    return resample(by_speaker, len(items), secret)


def resample(by_speaker: dict[str, Floats], utterances: int, secret: bytes) -> Tally:
    """Each speaker gets an independent random weight in each draw (the Bayesian bootstrap).

    So sites resample alone and their sums add up. A speaker's weights are the same for every
    method, which pairs the comparisons. They hang on a secret of the site's, because known
    weights would let the coordinator solve for each speaker's counts.
    """
    draws = np.zeros((4, DRAWS))
    for speaker, sums in sorted(by_speaker.items()):
        random = np.random.default_rng([*secret, *speaker.encode()])
        draws += np.outer(sums, random.exponential(size=DRAWS))
    return _of(np.sum(list(by_speaker.values()), axis=0), utterances, len(by_speaker), draws)


def pool(tallies: Iterable[Tally]) -> Tally:
    """Different speakers' tallies as one."""
    parts = list(tallies)
    return _of(
        np.sum([part.sums for part in parts], axis=0),
        sum(part.utterances for part in parts),
        sum(part.speakers for part in parts),
        np.sum([part.draws for part in parts], axis=0),
    )


def _of(sums: Floats, utterances: int, speakers: int, draws: Floats) -> Tally:
    errors, words, character_errors, characters = map(round, sums.tolist())
    return Tally(
        errors=errors,
        words=words,
        character_errors=character_errors,
        characters=characters,
        utterances=utterances,
        speakers=speakers,
        draws=draws.round(3).tolist(),
    )
