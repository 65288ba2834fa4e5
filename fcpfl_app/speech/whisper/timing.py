"""When each word was said, from where the decoder attended as it wrote (OpenAI's method)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from fcpfl_app.base.values import Floats


def boundaries(scores: Floats) -> list[int]:
    """Shares the frames out among the tokens, in order and at least one each, for the best sum.

    `scores` is tokens x frames. Token n has the frames from boundary n up to boundary n + 1.
    """
    sums = np.pad(scores.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    best, openings = np.where(np.arange(sums.shape[1]) == 0, 0.0, -np.inf), []
    for row in sums:
        openings.append(best - row)
        best = row + np.append(-np.inf, np.maximum.accumulate(openings[-1])[:-1])
    found = [scores.shape[1]]
    for opening in reversed(openings):
        found.append(int(opening[: found[-1]].argmax()))
    return found[::-1]


def word_frames(attention: Floats, begins_word: Sequence[bool]) -> list[tuple[int, int]]:
    """Each word's first frame and the one after its last, from heads x tokens x frames."""
    spread = attention.std(axis=1, keepdims=True) + 1e-9
    standard = (attention - attention.mean(axis=1, keepdims=True)) / spread
    edges = boundaries(ndimage.median_filter(standard, (1, 1, 7)).mean(axis=0))
    starts = [0, *(edges[n] for n, begins in enumerate(begins_word) if begins and n)]
    return list(pairwise([*starts, edges[-1]]))
