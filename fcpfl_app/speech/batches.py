"""Length-sorted batches, so that little time goes to padding."""

from collections.abc import Sequence

import numpy as np

# Seconds of speech for each GB of a card. A batch that proves too large is split.
_TRAINED_PER_GB, _HEARD_PER_GB = 4, 12
_FEWEST_STEPS = 50  # in an epoch. On wav2vec2, 54 steps were as accurate as twice as many.
_FEWEST_HEARD = 16


def training_seconds(usual: float, total: float, card_gb: float) -> float:
    """As much as the card holds, unless that leaves `total` seconds of speech too few steps."""
    return max(usual, min(_TRAINED_PER_GB * card_gb, total / _FEWEST_STEPS))


def hearing_seconds(card_gb: float) -> float:
    return max(_FEWEST_HEARD, _HEARD_PER_GB * card_gb)


def by_length(
    seconds: Sequence[float], budget: float, random: np.random.Generator | None = None
) -> list[list[int]]:
    """Indices in batches of at most `budget` padded seconds, or of one utterance if it is longer.

    With `random`, near-equal lengths swap places and the batches come shuffled.
    """
    jitter = 1.0 if random is None else random.uniform(0.97, 1.03, len(seconds))
    batches: list[list[int]] = []
    longest = 0.0
    for index in np.argsort(np.asarray(seconds) * jitter, kind="stable").tolist():
        longest = max(longest, seconds[index])
        if batches and longest * (len(batches[-1]) + 1) <= budget:
            batches[-1].append(index)
        else:
            batches.append([index])
            longest = seconds[index]
    return batches if random is None else [batches[i] for i in random.permutation(len(batches))]
