"""Varying an utterance each time that it is trained on: its speed, its noise, and SpecAugment."""

import numpy as np
import soxr

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE

SPEEDS = (0.9, 1.0, 1.1)
_SIGNAL_TO_NOISE = (10, 40)  # dB
# For each axis of the states: how many masks, and the share of the axis that one may cover.
_MASKS = ((4, 0.05), (2, 0.2))


def at_speed(wave: Floats, speed: float) -> Floats:
    """As a tape would play it, so that the pitch moves too."""
    return wave if speed == 1 else np.asarray(soxr.resample(wave, RATE * speed, RATE))


def with_noise(wave: Floats, random: np.random.Generator) -> Floats:
    level = wave.std() * 10 ** (-random.uniform(*_SIGNAL_TO_NOISE) / 20)
    return np.asarray(wave + level * random.standard_normal(len(wave)), wave.dtype)


def masked(states: Floats, random: np.random.Generator) -> Floats:
    """SpecAugment: stretches of time and bands of features take the utterance's mean."""
    hidden = np.zeros(states.shape, bool)
    for axis, (count, share) in enumerate(_MASKS):
        size = states.shape[axis]
        for width in random.integers(0, int(share * size), count, endpoint=True):
            start = random.integers(0, size - width, endpoint=True)
            hidden.swapaxes(0, axis)[start : start + width] = True
    return np.where(hidden, states.mean(axis=0), states)
