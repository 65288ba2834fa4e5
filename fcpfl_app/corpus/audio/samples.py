"""A recording that is held in memory, prepared as a file of the same samples would be."""

from numbers import Real
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import MAX_RECORDING_SECONDS, RATE
from fcpfl_app.corpus.audio.source import RATES

_MAX_CHANNELS = 32  # more would be a batch or a spectrogram
_MAX_PEAK = 16  # filters overshoot 1 a little, and unscaled integers by far


def read(samples: object, rate: object) -> Floats:
    """The whole recording as 16 kHz mono, for screening.

    Raises:
        InputError: The samples or the rate are unusable, or the recording lasts over an hour.
    """
    wave, seconds = converted(samples, rate)
    if seconds > MAX_RECORDING_SECONDS:
        raise InputError(
            f"The samples last {seconds:.0f} s, and the limit is {MAX_RECORDING_SECONDS} s. "
            "Give a part of them."
        )
    return wave


def converted(samples: object, rate: object) -> tuple[Floats, float]:
    """The recording as 16 kHz mono, and its length in seconds.

    Raises:
        InputError: The samples or the rate are unusable.
    """
    frames = _scaled(_frames(samples))
    if not isinstance(rate, Real) or not RATES[0] <= (hertz := float(rate)) <= RATES[1]:
        raise InputError(f"rate is {rate!r}. Give the samples' rate in hertz, such as 16000.")
    mono = frames.mean(axis=1)
    wave = mono if hertz == RATE else soxr.resample(mono, hertz, RATE)
    if not len(wave):
        raise InputError("The samples hold no audio. Give a longer recording.")
    return wave, len(frames) / hertz


def _frames(samples: object) -> NDArray[Any]:
    """As frames by channels. soundfile puts time first, and librosa and torchaudio put it last."""
    cure = "Give a file's path, or an array of integers or floats with its rate."
    try:
        array = np.asarray(samples)
    except (TypeError, ValueError, RuntimeError) as error:  # ragged, or a tensor on a GPU
        raise InputError(f"The samples do not make an array ({error}). {cure}") from error
    if array.dtype.kind not in "iuf" or array.ndim == 0:
        raise InputError(f"The audio is neither a path nor an array of real numbers. {cure}")
    if not array.size:
        raise InputError("The samples hold no audio. Give a longer recording.")
    if array.ndim == 1:
        return array[:, None]
    if array.ndim > 2 or min(array.shape) > _MAX_CHANNELS:
        raise InputError(
            f"The samples have the shape {array.shape}. Give one recording, with an axis of time "
            f"and at most one more, of up to {_MAX_CHANNELS} channels."
        )
    return array if array.shape[0] >= array.shape[1] else array.T


def _scaled(frames: NDArray[Any]) -> Floats:
    """From -1 to 1. No audio has 64-bit integers, so Python's own count as 16-bit samples."""
    if frames.dtype.kind == "f":
        low, high = float(frames.min()), float(frames.max())
        if not np.isfinite([low, high]).all():
            raise InputError("Some samples are not numbers, or are infinite. Replace them.")
        if (peak := max(-low, high)) > _MAX_PEAK:
            raise InputError(
                f"The samples reach {peak:g}, but floats must lie from -1 to 1. Scale them, or "
                "give them in their own integer type."
            )
        return np.ascontiguousarray(frames, np.float32)
    limits = np.iinfo(np.int16 if frames.dtype.itemsize == 8 else frames.dtype)
    if frames.min() < limits.min or frames.max() > limits.max:
        raise InputError(
            "The samples are 64-bit integers beyond the range of 16-bit audio. Give them as "
            "int32, or as floats from -1 to 1."
        )
    half = np.float32(2 ** (limits.bits - 1))
    scaled: Floats = np.ascontiguousarray(frames, np.float32) / half
    return scaled if limits.min else scaled - 1
