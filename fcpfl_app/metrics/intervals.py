"""Rates with 95% intervals: for new speakers like those tested, and for the same speakers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.metrics.counts import ErrorCounts

WORDS, CHARACTERS = 0, 2  # where each pair of (errors, total) starts among a tally's sums
UNITS = {"wer": WORDS, "cer": CHARACTERS}


_NO_SPREAD = 1e-6


@dataclass(frozen=True)
class Estimate:
    by_seed: Floats
    draws: Floats  # how each resampling moves the mean over seeds
    speakers: int
    effective: float  # Kish's count of speakers: fewer, when a few of them say most of the words

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def sampling_variance(self) -> float:
        return float(np.square(self.draws).mean()) * self.effective / (self.effective - 1)

    @property
    def sampling_freedom(self) -> int:
        return self.speakers - 1

    @property
    def _seed_variance(self) -> float:
        seeds = len(self.by_seed)
        return float(self.by_seed.var(ddof=1)) / seeds if seeds > 1 else 0.0

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.sampling_variance + self._seed_variance)

    @property
    def freedom(self) -> float:
        """Welch and Satterthwaite's degrees of freedom for the two variances together."""
        return self.standard_error**4 / (
            self.sampling_variance**2 / (self.effective - 1)
            + self._seed_variance**2 / max(1, len(self.by_seed) - 1)
        )

    def interval(self, lowest: float = -math.inf) -> list[float] | None:
        """Student's t, since percentiles of the draws are too narrow for a few speakers.

        None if the speakers do not differ: an interval of no width would claim certainty.
        """
        from scipy import stats  # slow to import, and sites have no use for it

        if self.sampling_freedom < 1 or self.standard_error < _NO_SPREAD:
            return None
        reach = float(stats.t.ppf(0.975, self.freedom)) * self.standard_error
        return [max(lowest, self.value - reach), self.value + reach]


@dataclass(frozen=True)
class WithinEstimate(Estimate):
    """The speakers are fixed, and what they say is sampled. `effective` counts utterances."""

    utterance_freedom: int
    total: float  # words or characters

    @property
    def sampling_variance(self) -> float:
        return float(np.square(self.draws).mean())  # each speaker's part is unbiased already

    @property
    def sampling_freedom(self) -> int:
        return self.utterance_freedom


def rate(repeats: Sequence[ErrorCounts], unit: int = WORDS) -> Estimate:
    """From one tally per training seed, all of the same speakers."""
    sums = np.array([tally.sums for tally in repeats])
    draws = np.mean([tally.draws for tally in repeats], axis=0)
    total, first = sums[0, unit + 1], repeats[0]
    rates = sums[:, unit] / total
    moves = (draws[unit] - rates.mean() * draws[unit + 1]) / total  # the ratio, to first order
    effective = first.words**2 / first.squared_words
    if unit == CHARACTERS and first.squared_characters:
        effective = first.characters**2 / first.squared_characters
    return Estimate(rates, moves, first.speakers, max(2, effective))


def rate_within(repeats: Sequence[ErrorCounts], unit: int = WORDS) -> WithinEstimate | None:
    """As `rate`, for these same speakers. None if a tally is from an older checkpoint."""
    spreads = [tally.within for tally in repeats if tally.within]
    if len(spreads) < len(repeats):
        return None
    total, first = float(repeats[0].sums[unit + 1]), spreads[0]
    rates = np.array([tally.sums[unit] for tally in repeats]) / total
    draws = np.mean([spread.draws for spread in spreads], axis=0)
    moves = (draws[unit] - rates.mean() * draws[unit + 1]) / total
    kish = total**2 / (first.squared_characters if unit == CHARACTERS else first.squared_words)
    effective = 1 + max(1, kish * first.freedom / first.utterances)
    return WithinEstimate(rates, moves, repeats[0].speakers, effective, first.freedom, total)


def _interval_within(repeats: Sequence[ErrorCounts], unit: int) -> list[float] | None:
    found = rate_within(repeats, unit)
    return found.interval(0.0) if found else None


def describe(repeats: Sequence[ErrorCounts]) -> dict[str, Any]:
    """Errors and words are summed over seeds, so that WER is always their ratio."""
    counts = {
        "errors": sum(tally.errors for tally in repeats),
        "words": sum(tally.words for tally in repeats),
        "speakers": repeats[0].speakers,
        "utterances": repeats[0].utterances,
    }
    if not counts["words"]:
        rates = ("wer", "ci95", "ci95_within", "cer", "cer_ci95", "cer_ci95_within")
        return dict.fromkeys(rates) | counts
    wer, cer = rate(repeats), rate(repeats, CHARACTERS)
    return {
        "wer": wer.value,
        "ci95": wer.interval(0.0),
        "ci95_within": _interval_within(repeats, WORDS),
        "cer": cer.value,
        "cer_ci95": cer.interval(0.0),
        "cer_ci95_within": _interval_within(repeats, CHARACTERS),
        **counts,
    }
