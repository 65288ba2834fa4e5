"""Rates with 95% intervals over speakers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from fcpfl_app.evaluation.counts import Tally
from fcpfl_app.values import Floats

WORDS, CHARACTERS = 0, 2  # where each pair of (errors, total) starts among a tally's sums


@dataclass(frozen=True)
class Estimate:
    by_seed: Floats
    draws: Floats  # of the mean over seeds
    speakers: int

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def speaker_error(self) -> float:
        # Exponential weights understate a mean's variance by (n - 1) / (n + 1).
        return float(self.draws.std(ddof=1)) * math.sqrt((self.speakers + 1) / (self.speakers - 1))

    @property
    def standard_error(self) -> float:
        seeds = len(self.by_seed)
        between_seeds = float(self.by_seed.var(ddof=1)) / seeds if seeds > 1 else 0.0
        return math.sqrt(self.speaker_error**2 + between_seeds)

    def interval(self, lowest: float = -math.inf) -> list[float] | None:
        """Student's t, since percentiles of the draws are too narrow for a few speakers."""
        if self.speakers < 2:
            return None
        reach = float(stats.t.ppf(0.975, self.speakers - 1)) * self.standard_error
        return [max(lowest, self.value - reach), self.value + reach]


def rate(repeats: Sequence[Tally], unit: int = WORDS) -> Estimate:
    """From one tally per training seed, all of the same speakers."""
    sums = np.array([tally.sums for tally in repeats])
    draws = np.sum([tally.draws for tally in repeats], axis=0)
    return Estimate(
        sums[:, unit] / sums[:, unit + 1],
        draws[unit] / np.maximum(draws[unit + 1], 1e-3),  # draws are rounded to this
        repeats[0].speakers,
    )


def describe(repeats: Sequence[Tally]) -> dict[str, Any]:
    """Errors and words are summed over seeds, so that WER is always their ratio."""
    counts = {
        "errors": sum(tally.errors for tally in repeats),
        "words": sum(tally.words for tally in repeats),
        "speakers": repeats[0].speakers,
        "utterances": repeats[0].utterances,
    }
    if not counts["words"]:
        return {"wer": None, "ci95": None, "cer": None, "cer_ci95": None, **counts}
    wer, cer = rate(repeats), rate(repeats, CHARACTERS)
    return {
        "wer": wer.value,
        "ci95": wer.interval(0.0),
        "cer": cer.value,
        "cer_ci95": cer.interval(0.0),
        **counts,
    }
