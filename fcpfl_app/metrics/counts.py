"""Error counts, as sums that may leave a site. Rates are pooled from them, never averaged."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import jiwer
import numpy as np
from pydantic import Field, NonNegativeInt

from fcpfl_app.base.values import Floats, Value

DRAWS = 1000
# How each resampling moves the errors, words, character errors and characters.
Draws = Annotated[
    list[Annotated[list[float], Field(min_length=DRAWS, max_length=DRAWS)]],
    Field(min_length=4, max_length=4),
]


@dataclass(frozen=True)
class Scored:
    speaker: str
    reference: str
    hypothesis: str
    take: str = ""  # recordings of one utterance by several microphones share it


class WithinSpeakers(Value):
    """How the sums vary if the same speakers say other things."""

    utterances: NonNegativeInt  # a take counts once
    freedom: NonNegativeInt  # the utterances less the means that they were measured from
    squared_words: NonNegativeInt  # summed over utterances: it tells how unevenly they weigh
    squared_characters: NonNegativeInt
    draws: Draws


class ErrorCounts(Value):
    errors: NonNegativeInt
    words: NonNegativeInt
    character_errors: NonNegativeInt
    characters: NonNegativeInt
    utterances: NonNegativeInt
    speakers: NonNegativeInt
    squared_words: NonNegativeInt  # summed over speakers: it tells how unevenly they weigh
    squared_characters: NonNegativeInt = 0  # the same. Older checkpoints lack it.
    draws: Draws  # from resampling the speakers
    within: WithinSpeakers | None = None  # older checkpoints lack it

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
    """Two tallies can be compared if they have the same secret and utterances, in one order."""
    takes: dict[str, dict[str, Floats]] = defaultdict(lambda: defaultdict(lambda: np.zeros(4)))
    for item in items:
        # Named by its place and not its text, which two backbones may spell differently.
        own = takes[item.speaker]
        own[f"take {item.take}" if item.take else f"place {len(own)}"] += count(item)
    by_speaker = {name: np.sum(list(said.values()), axis=0) for name, said in takes.items()}
    within = resample_within(takes, secret)
    return resample(by_speaker, len(items), secret).model_copy(update={"within": within})


def resample_within(takes: Mapping[str, Mapping[str, Floats]], secret: bytes) -> WithinSpeakers:
    """`takes[speaker][utterance]` holds the four counts.

    The draws are Gaussian, with the covariance that resampling within each speaker converges to.
    So they show that covariance and nothing else, whereas true replicates are sums of picked
    utterances, which could be unpicked. Plain variances would not do: each model is scored in a
    request of its own, and a paired test needs the covariance between two.
    """
    table = np.array([counts for own in takes.values() for counts in own.values()])
    draws = np.zeros((4, DRAWS))
    for speaker, own in sorted(takes.items()):
        # One utterance has no spread. Measuring it from everyone's mean errs on the wide side.
        centre = np.mean(list(own.values()) if len(own) > 1 else table, axis=0)
        unbiased = np.sqrt(len(own) / max(1, len(own) - 1))
        for name, counts in sorted(own.items()):
            seed = hashlib.sha256(secret + json.dumps([speaker, name]).encode()).digest()
            weights = np.random.default_rng(int.from_bytes(seed)).standard_normal(DRAWS)
            draws += np.outer(unbiased * (counts - centre), weights)
    sizes = [len(own) for own in takes.values()]
    squares = np.square(table[:, [1, 3]]).sum(axis=0)
    return WithinSpeakers(
        utterances=len(table),
        freedom=len(table) - sum(size > 1 for size in sizes) - (1 in sizes),
        squared_words=round(squares[0]),
        squared_characters=round(squares[1]),
        draws=draws.round(6).tolist(),
    )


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
    pooled = _of(
        np.sum([part.sums for part in parts], axis=0),
        sum(part.utterances for part in parts),
        sum(part.speakers for part in parts),
        np.sum([[part.squared_words, part.squared_characters] for part in parts], axis=0),
        np.sum([part.draws for part in parts], axis=0),
    )
    spreads = [part.within for part in parts if part.within]
    if len(spreads) < len(parts):
        return pooled
    within = {
        name: np.sum([getattr(spread, name) for spread in spreads], axis=0).round(6).tolist()
        for name in WithinSpeakers.model_fields
    }
    return pooled.model_copy(update={"within": WithinSpeakers(**within)})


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
