"""Features from the recogniser's own hypothesis, never from the reference."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.values import Features


def rates(words: Sequence[tuple[float, float]]) -> Features:
    """From each word's start and end in seconds. NaN marks a rate with too few words behind it."""
    rate = len(words) / (words[-1][1] - words[0][0]) if words else np.nan
    local = 1 / np.diff([start for start, _ in words])
    variance = local.var() if len(local) > 1 else np.nan
    return {"word-rate": np.array([rate]), "speech-rate-variance": np.array([variance])}


def chardiv(best_path: Sequence[int], symbols: int) -> Features:
    """The share of frames that each symbol wins, blank included, largest first."""
    shares = np.bincount(best_path, minlength=symbols) / len(best_path)
    return {"chardiv": np.sort(shares)[::-1].copy()}
