"""Paired differences between methods, and how WER behaves over a sweep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from fcpfl_app.metrics.counts import ErrorCounts
from fcpfl_app.metrics.intervals import WORDS, Estimate, rate, rate_within

ALPHA = 0.05
FEWEST_SPEAKERS = 5  # with fewer, a p-value rests on normality alone
FEWEST_UTTERANCES = 5  # likewise, for one speaker. Each further speaker needs one more.
UNCLEAR = "no clear difference"
Pair = tuple[
    Sequence[ErrorCounts], Sequence[ErrorCounts]
]  # a method's tallies by seed, and its reference's


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    steps = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(steps), 1)
    return [float(p) for p in adjusted[np.argsort(order)]]


def difference(
    method: Sequence[ErrorCounts], reference: Sequence[ErrorCounts], unit: int = WORDS
) -> dict[str, Any]:
    """The method's rate minus the reference's, with each speaker weighted alike in both."""
    return paired(rate(method, unit), rate(reference, unit))


def paired(first: Estimate, second: Estimate) -> dict[str, Any]:
    """The first minus the second. Both come from the same draws of the same speakers."""
    gap = replace(first, by_seed=first.by_seed - second.by_seed, draws=first.draws - second.draws)
    found = {"difference": gap.value, "ci95": gap.interval(), "p": None, "effect_size": None}
    if gap.speakers < FEWEST_SPEAKERS:
        return found
    if found["ci95"] is None:  # every speaker moved alike, so only the sign test is left
        return found | {"p": 2.0 ** (1 - gap.speakers) if abs(gap.value) > 1e-12 else 1.0}
    spread = math.sqrt(gap.sampling_variance * gap.effective)
    return found | {
        "p": float(2 * stats.t.sf(abs(gap.value) / gap.standard_error, gap.freedom)),
        "effect_size": gap.value / spread if spread > 1e-5 else None,  # Cohen's d for pairs
    }


def difference_within(
    method: Sequence[ErrorCounts], reference: Sequence[ErrorCounts], unit: int = WORDS
) -> dict[str, Any] | None:
    """As `difference`, for these same speakers. None if a tally is from an older checkpoint."""
    first, second = rate_within(method, unit), rate_within(reference, unit)
    if first is None or second is None:
        return None
    gap = replace(first, by_seed=first.by_seed - second.by_seed, draws=first.draws - second.draws)
    found = {"difference": gap.value, "ci95": gap.interval(), "p": None, "effect_size": None}
    if gap.sampling_freedom < FEWEST_UTTERANCES - 1:
        return found
    if found["ci95"] is None:  # each speaker's utterances moved alike
        p = 2.0**-gap.sampling_freedom
    else:
        p = float(2 * stats.t.sf(abs(gap.value) / gap.standard_error, gap.freedom))
    # Student's t trusts a handful of changed words too much. No sign test on them could beat this.
    least = 2.0 ** (1 - abs(gap.value) * gap.total)
    return found | {"p": min(1.0, max(p, least))}


def family(pairs: Mapping[str, Pair], unit: int = WORDS) -> dict[str, dict[str, Any]]:
    """Each pair's test for new speakers, with the test for the same ones as `within`."""
    pairs = {name: pair for name, pair in pairs.items() if pair[0][0].words}
    across = corrected({name: difference(*pair, unit) for name, pair in pairs.items()})
    same = {name: difference_within(*pair, unit) for name, pair in pairs.items()}
    within = corrected({name: entry for name, entry in same.items() if entry})
    return {name: entry | {"within": within.get(name)} for name, entry in across.items()}


def corrected(
    found: dict[str, dict[str, Any]], lower_is_better: bool = True
) -> dict[str, dict[str, Any]]:
    """Comparisons that are read together, and so corrected together."""
    tested = [name for name, entry in found.items() if entry["p"] is not None]
    adjusted = dict(zip(tested, holm([found[name]["p"] for name in tested]), strict=True))
    for name, entry in found.items():
        entry["p_adjusted"] = adjusted.get(name)
        entry["verdict"] = UNCLEAR
        if name in adjusted and adjusted[name] < ALPHA:
            entry["verdict"] = "better" if (entry["difference"] < 0) == lower_is_better else "worse"
    return found


def stability(wers: Sequence[float], sizes: Sequence[float] | None) -> dict[str, float | None]:
    """The paper's Table II: how much WER varies, and whether it follows the data per cluster."""
    varies = len(wers) > 1 and np.mean(wers) > 0
    found = {"cv": float(stats.variation(wers, ddof=1)) if varies else None, "r": None, "p": None}
    if sizes and len(wers) > 2 and np.ptp(wers) > 0 and np.ptp(sizes) > 0:
        correlation = stats.pearsonr(sizes, wers)
        found.update(r=float(correlation.statistic), p=float(correlation.pvalue))
    return found
