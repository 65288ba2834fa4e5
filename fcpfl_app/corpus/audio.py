"""Recordings as 16 kHz mono float32, whole or in pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from fcpfl_app.errors import InputError
from fcpfl_app.values import Floats

RATE = 16_000
MAX_UTTERANCE_SECONDS = 60
MAX_RECORDING_SECONDS = 3600  # for screening, which measures a recording whole
_PIECE_SECONDS = (4, 12)  # about as long as the utterances that the router was fitted on
_END_SLACK_SECONDS = 0.1  # annotation tools round the last boundary up


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Correct the path.")
    try:
        with soundfile.SoundFile(path) as file:
            if file.frames == 0:
                raise InputError(f"{path} holds no audio. Replace it or leave it out.")
            yield file
    except (soundfile.SoundFileError, TypeError) as error:
        reason = getattr(error, "error_string", str(error)).rstrip(".")
        raise InputError(
            f"{path} is not readable audio ({reason}). Save it as WAV, FLAC, Ogg or MP3."
        ) from error


def _mono(block: Floats, path: Path) -> Floats:
    if not np.isfinite(block).all():
        raise InputError(f"{path} holds samples that are not numbers. Export it again.")
    return np.asarray(block.mean(axis=1))


def duration(path: Path) -> float:
    with _opened(path) as file:
        return float(file.frames / file.samplerate)


def read(
    path: Path,
    start: float | None = None,
    end: float | None = None,
    longest: float = MAX_UTTERANCE_SECONDS,
) -> Floats:
    """One utterance: the whole file, or the part between `start` and `end` seconds."""
    with _opened(path) as file:
        rate, length = file.samplerate, file.frames / file.samplerate
        start, end = start or 0.0, length if end is None else end
        if start >= length or end > length + _END_SLACK_SECONDS:
            raise InputError(
                f"{path} lasts {length:.2f} s, so it has no part from {start:g} to {end:g}. "
                "Give start and end in seconds."
            )
        if end - start > longest:
            raise InputError(
                f"{path} gives an utterance of {end - start:.0f} s, and the limit is "
                f"{longest:g} s. Divide it into rows with start and end columns."
            )
        if start:
            file.seek(round(start * rate))
        block = file.read(round(end * rate) - round(start * rate), "float32", always_2d=True)
    if not len(block):
        raise InputError(f"{path} holds no audio from {start:g} to {end:g} s. Correct the times.")
    wave = _mono(block, path)
    return wave if rate == RATE else np.asarray(soxr.resample(wave, rate, RATE))


def pieces(path: Path) -> Iterator[Floats]:
    """The whole recording in bounded memory: as it is if short, else cut at its quietest points."""
    if duration(path) <= MAX_UTTERANCE_SECONDS:
        yield read(path)
        return
    shortest, longest = (seconds * RATE for seconds in _PIECE_SECONDS)
    held: Floats = np.zeros(0, np.float32)
    for block in _blocks(path):
        held = np.concatenate([held, block])
        while len(held) > longest + shortest:
            cut = shortest + _quietest(held[shortest:longest])
            yield held[:cut]
            held = held[cut:]
    yield held


def _blocks(path: Path) -> Iterator[Floats]:
    with _opened(path) as file:
        resampler = soxr.ResampleStream(file.samplerate, RATE, 1)
        while len(block := file.read(5 * file.samplerate, "float32", always_2d=True)):
            yield resampler.resample_chunk(_mono(block, path))
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _quietest(wave: Floats) -> int:
    width = int(0.4 * RATE)  # longer than a stop closure, so the cut falls between words
    energy = np.cumsum(np.square(wave, dtype=np.float64))
    return int(np.argmin(energy[width:] - energy[:-width])) + width // 2
