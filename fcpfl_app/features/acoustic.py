"""The features that come from the waveform alone. NaN marks one that is undefined."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from fcpfl_app.base.values import Features, Floats
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.mel import mel_filters

HOP, WINDOW = 160, 400
PITCHED = {"f0-std", "voiced-rate"}
_MIN_PAUSE_FRAMES = 20  # 0.2 s: stop closures are shorter
_MIN_SPEECH_FRAMES = 5  # clicks are shorter
_BELOW_PEAK_DB, _ABOVE_FLOOR_DB, _NEAREST_PEAK_DB = 30.0, 6.0, 15.0
_SHORTEST_LAG, _LONGEST_LAG = RATE // 600, RATE // 60  # from children to low male voices
_LAGS = _LONGEST_LAG - _SHORTEST_LAG + 1
_APERIODICITY, _HOARSE = 0.25, 0.45
_TIMBRE_RANGE_DB = 60  # further down, a quiet recording has only its rounding noise


def measure(wave: Floats, with_pitch: bool = True) -> Features:
    """Without pitch, which takes most of the time, the features in PITCHED are left out."""
    long_frames = _frames(wave)
    frames = long_frames[:, :WINDOW]
    level = _level(frames)
    active = _speech(level)
    first, last = np.flatnonzero(active)[[0, -1]]
    gaps = _run_lengths(~active[first : last + 1])
    # A frame is quiet only when its whole window is, which shortens each gap by the overlap.
    pauses = (gaps[gaps >= _MIN_PAUSE_FRAMES - 1] * HOP + WINDOW - HOP) / RATE
    values = {
        "mfcc": mfcc(frames[active]).mean(axis=0),
        "energy-mean": level[active].mean(),
        "energy-std": level[active].std(),
        "pause-rate": pauses.sum() / (((last - first) * HOP + WINDOW) / RATE),
        "pause-mean": pauses.mean() if len(pauses) else 0.0,
        "pause-count": len(pauses),
    }
    if with_pitch:
        f0 = pitch(long_frames[active])
        voiced = f0[~np.isnan(f0)]
        values |= {"f0-std": _spread_in_semitones(voiced), "voiced-rate": len(voiced) / len(f0)}
    return {name: np.atleast_1d(np.asarray(value, np.float64)) for name, value in values.items()}


def speech_span(wave: Floats) -> tuple[float, float]:
    """When the first speech starts and the last speech ends, in seconds."""
    first, last = np.flatnonzero(_speech(_level(_frames(wave)[:, :WINDOW])))[[0, -1]]
    return first * HOP / RATE, (last * HOP + WINDOW) / RATE


def _frames(wave: Floats) -> Floats:
    """Each window, followed by the samples that the longest pitch lag reaches."""
    padded = np.pad(wave - wave.mean(), (0, max(0, WINDOW - len(wave)) + _LONGEST_LAG + 1))
    return sliding_window_view(padded, WINDOW + _LONGEST_LAG + 1)[::HOP]


def _level(frames: Floats) -> Floats:
    return np.asarray(10 * np.log10(np.square(frames).mean(axis=1) + 1e-10))


def _speech(level: Floats) -> NDArray[np.bool_]:
    floor, peak = np.percentile(level, [5, 99])
    gate = max(peak - _BELOW_PEAK_DB, min(floor + _ABOVE_FLOOR_DB, peak - _NEAREST_PEAK_DB))
    loud = level >= gate
    lasting = ndimage.binary_opening(loud, np.ones(_MIN_SPEECH_FRAMES))
    return np.asarray(lasting if lasting.any() else loud)


def _run_lengths(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.bincount(ndimage.label(flags)[0])[1:]


def _spread_in_semitones(f0: Floats) -> float:
    if len(f0) < 2:
        return float("nan")
    semitones = 12 * np.log2(f0 / np.percentile(f0, 50, method="nearest"))
    return float(semitones[np.abs(semitones) < 10].std())  # further out lie octave errors


def periodic_frames(wave: Floats) -> int:
    """By a lenient test, which a hoarse voice passes and noise does not."""
    frames = _frames(wave)
    frames = frames[_level(frames[:, :WINDOW]) > -90]
    return int(np.isfinite(pitch(frames, _HOARSE)).sum())


def pitch(frames: Floats, aperiodicity: float = _APERIODICITY) -> Floats:
    """F0 in Hz by YIN, and NaN for unvoiced frames. librosa's YIN has no voicing decision."""
    size = fft.next_fast_len(frames.shape[1], real=True)
    frames = frames.astype(np.float64)
    spectrum = fft.rfft(frames, size) * fft.rfft(frames[:, :WINDOW], size).conj()
    correlation = fft.irfft(spectrum, size)[:, 1 : _LONGEST_LAG + 2]
    energy = np.pad(np.cumsum(np.square(frames), axis=1), ((0, 0), (1, 0)))
    windowed = energy[:, WINDOW:] - energy[:, :-WINDOW]
    difference = np.maximum(windowed[:, :1] + windowed[:, 1:] - 2 * correlation, 0) + 1e-12
    lags = np.arange(1, _LONGEST_LAG + 2)
    normalised = difference * lags / np.cumsum(difference, axis=1)
    before, here, after = (normalised[:, _SHORTEST_LAG - 2 + i :][:, :_LAGS] for i in range(3))
    dips = (here < aperiodicity) & (here <= before) & (here < after)
    # The first dip that is nearly the deepest: later ones are multiples of the period.
    dips &= here <= here.min(axis=1, keepdims=True) + 0.05
    at = (np.arange(len(frames)), dips.argmax(axis=1))
    curvature = np.maximum(before[at] - 2 * here[at] + after[at], 1e-12)
    lag = _SHORTEST_LAG + at[1] + np.clip((before[at] - after[at]) / (2 * curvature), -1, 1)
    return np.where(dips.any(axis=1), RATE / lag, np.nan)


def timbre(wave: Floats) -> Floats:
    """The mean MFCCs without the first, which is the level. No gain changes them."""
    # At full scale, so that the fixed floors below lie as deep under every recording.
    frames = _frames(wave / (np.abs(wave - wave.mean()).max() or 1))[:, :WINDOW]
    power = _mel_power(frames[_speech(_level(frames))])
    floor = power.max() / 10 ** (_TIMBRE_RANGE_DB / 10)
    return np.asarray(_cepstra(np.maximum(power, floor))[:, 1:].mean(axis=0))


def mfcc(frames: Floats) -> Floats:
    return _cepstra(_mel_power(frames))


def _mel_power(frames: Floats) -> Floats:
    power = np.abs(fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    return np.asarray(power @ mel_filters(WINDOW))


def _cepstra(mel_power: Floats) -> Floats:
    decibels = 10 * np.log10(np.maximum(mel_power, 1e-10))
    return np.asarray(fft.dct(decibels, norm="ortho")[:, :13])
