"""What Whisper's log-mel spectrogram says of a recording. Time is its first axis."""

import numpy as np
from scipy import ndimage

from fcpfl_app.base.values import Floats

_DECIBELS = 40  # in one unit of the spectrogram
_FLOOR, _DEPTH = -1.5, 2.0  # no value is lower than the first, or that far below the peak
_SMOOTHING = (10, 8)  # a tenth of a second, and eight bands
_EDGE = 3  # steps that reach past the recording's ends
_LEAST_RISE = 8  # dB. Steady noise rises by about 4 through chance, and speech by 20 to 60.


def padded(states: Floats, steps: int) -> Floats:
    """As if silence had been added to the recording."""
    silence = max(_FLOOR, states.max() - _DEPTH)
    return np.pad(states, ((0, steps - len(states)), (0, 0)), constant_values=silence)


def windows(states: Floats, steps: int) -> list[Floats]:
    """Consecutive stretches of at most `steps`, each cut where its second half is quietest."""
    found = []
    while len(states) > steps:
        # Longer than a stop closure, so the cut falls between words.
        level = ndimage.uniform_filter1d(states[:steps].mean(axis=1), 4 * _SMOOTHING[0])
        cut = steps // 2 + int(level[steps // 2 :].argmin())
        found.append(states[:cut])
        states = states[cut:]
    return [*found, states]


def sounding(states: Floats) -> range:
    """From the first step to the last that stand out. Empty for silence and steady noise."""
    if len(states) <= 2 * _EDGE:
        return range(0)
    smooth = ndimage.uniform_filter(states[_EDGE:-_EDGE], _SMOOTHING)
    rise = _DECIBELS * (smooth - np.percentile(smooth, 10, axis=0)).max(axis=1)
    steps = _EDGE + np.flatnonzero(rise >= max(_LEAST_RISE, rise.max() / 2))
    return range(steps[0], steps[-1] + 1) if len(steps) else range(0)
