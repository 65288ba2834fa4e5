"""Sixteen measures of rhythm from syllable nuclei, after de Jong and Wempe (2009)."""

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE

NAMES = (
    "syllables", "pauses", "long-pauses", "duration", "phonation-time", "pause-time",
    "speech-rate", "articulation-rate", "syllable-duration", "syllables-per-run",
    "pauses-per-minute", "pause-share", "pause-mean", "pause-median", "pause-std", "pause-max",
)  # fmt: skip
_SILENCE_DB, _DIP_DB = 25.0, 2.0
_PAUSE_SECONDS, _LONG_PAUSE_SECONDS, _SOUND_SECONDS = 0.3, 1.0, 0.1
_STEP = 0.01
# Praat's window smears each sound into the silence beside it, by this much on both sides together.
_SMEAR_SECONDS = 0.04


def measure(wave: Floats) -> Floats:
    import parselmouth
    from scipy.signal import find_peaks

    sound = parselmouth.Sound(np.pad(wave.astype(np.float64), RATE // 10), RATE)
    intensity = sound.to_intensity(minimum_pitch=75, time_step=_STEP)
    level, times = intensity.values[0], intensity.xs()
    threshold = np.quantile(level, 0.99) - _SILENCE_DB
    runs = _runs(level >= threshold)
    pitch = sound.to_pitch_ac(
        time_step=_STEP, pitch_floor=60, pitch_ceiling=600, voicing_threshold=0.25
    )
    peaks = find_peaks(np.pad(level, 1, constant_values=-400), threshold, prominence=_DIP_DB)[0] - 1
    syllables = sum(
        any(first <= peak < end for first, end in runs)
        and not np.isnan(pitch.get_value_at_time(times[peak]))
        for peak in peaks
    )
    pauses = (runs[1:, 0] - runs[:-1, 1]) * _STEP + _SMEAR_SECONDS
    duration = max((runs[-1, 1] - runs[0, 0]) * _STEP - _SMEAR_SECONDS, _STEP)
    phonation = max(duration - pauses.sum(), _STEP)
    lengths = pauses if len(pauses) else np.zeros(1)
    return np.array(
        [
            *(syllables, len(pauses), (pauses > _LONG_PAUSE_SECONDS).sum()),
            *(duration, phonation, pauses.sum()),
            *(syllables / duration, syllables / phonation, phonation / max(syllables, 1)),
            *(syllables / len(runs), 60 * len(pauses) / duration, pauses.sum() / duration),
            *(lengths.mean(), np.median(lengths), lengths.std(), lengths.max()),
        ]
    )


def _runs(loud: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The first frame and the end of each stretch of speech between pauses."""
    edges = np.flatnonzero(np.diff(np.pad(loud, 1))).reshape(-1, 2)
    apart = (edges[1:, 0] - edges[:-1, 1]) * _STEP + _SMEAR_SECONDS >= _PAUSE_SECONDS
    runs = np.column_stack([edges[np.r_[True, apart], 0], edges[np.r_[apart, True], 1]])
    lasting = (runs[:, 1] - runs[:, 0]) * _STEP >= _SOUND_SECONDS
    return np.asarray(runs[lasting] if lasting.any() else runs)
