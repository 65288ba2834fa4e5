"""Recordings as 16 kHz mono float32, whole or in pieces."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import channels, decoding
from fcpfl_app.corpus.audio.source import AudioError, Source, Stretch
from fcpfl_app.corpus.manifest.channels import SPELLINGS

RATE = 16_000
MAX_UTTERANCE_SECONDS = 60
MAX_RECORDING_SECONDS = 3600  # for screening, which measures a recording whole
END_SLACK_SECONDS = 0.1  # annotation tools round the last boundary up
_PIECE_SECONDS = (4, 12)  # about as long as the utterances that the router was fitted on
_ESTIMATE_SECONDS = 0.25  # a header's length can count an encoder's padding
_FULL_SCALE = 0.98  # mu-law and 8-bit audio stop short of 1
_NO_SAMPLE = 1e20  # only a damaged file holds more, and mixing it could overflow

Part = tuple[float | None, float | None]  # seconds; None is the recording's own start or end


@dataclass(frozen=True)
class Doubts:
    """Why a row's sound may not be what was meant, though it can be read."""

    channels: int = 1  # of the recording
    cancel: bool = False  # its channels do, when they are mixed
    voiced: tuple[int, ...] = ()  # the mixed channels that have a sound of their own
    tracks: int = 1
    cut_short: bool = False  # the row runs to an end that comes before the header's


@dataclass(frozen=True)
class Scan:
    samples: int
    spread: float  # from the lowest sample to the highest
    clipped: float  # the share of frames at full scale
    digest: bytes  # of the samples, so the same for a WAV file and its FLAC copy
    doubts: Doubts
    as_cached: bool  # the samples are those that earlier releases cached features of


def duration(path: Path) -> float:
    return _described(path).seconds


def channel_count(path: Path) -> int:
    return _described(path).channels


def read(
    path: Path,
    start: float | None = None,
    end: float | None = None,
    longest: float = MAX_UTTERANCE_SECONDS,
) -> Floats:
    """One utterance: the whole file, or the part between `start` and `end` seconds."""
    return joined(path, [(start, end)], longest)


def joined(path: Path, parts: Sequence[Part], longest: float, channel: int | None = None) -> Floats:
    """`channel` is counted from 1. Without it, the channels are mixed."""
    return np.concatenate([step.wave for step in _stream(path, parts, longest, channel)])


def scan(path: Path, parts: Sequence[Part], longest: float, channel: int | None = None) -> Scan:
    """Describe what `joined` would give, in bounded memory."""
    source = decoding.source(path)
    digest, low, high = hashlib.sha256(), np.inf, -np.inf
    samples = frames = clipped = 0
    comparison = channels.Comparison(source.channels)
    for block, rate, mono, wave in _stream(path, parts, longest, channel):
        digest.update((wave + 0.0).tobytes())  # the sum turns -0.0 into 0.0
        samples += len(wave)
        if len(block):
            # Before resampling, which rings at the edges of a flat signal.
            low, high = min(low, float(mono.min())), max(high, float(mono.max()))
            frames += len(block)
            if max(-block.min(), block.max()) >= _FULL_SCALE:
                clipped += int((np.abs(block) >= _FULL_SCALE).any(axis=1).sum())
            comparison.add(block, rate)
    to_the_end = (end := parts[-1][1]) is None or end >= source.seconds
    cut_short = to_the_end and source.lacking > _ESTIMATE_SECONDS
    doubts = Doubts(source.channels, comparison.cancel, comparison.voiced, source.tracks, cut_short)
    return Scan(samples, high - low, clipped / frames, digest.digest(), doubts, source.as_cached)


def _described(path: Path) -> Source:
    """For those who ask about the whole recording."""
    source = decoding.source(path)
    if _is_broken(source):
        raise _breaks_off(path, source.seconds)
    return source


def _is_broken(source: Source) -> bool:
    return source.lacking > 0.1 * (source.seconds + source.lacking) + _ESTIMATE_SECONDS


def _breaks_off(path: Path, at: float) -> AudioError:
    return AudioError("corrupt", f"{path} breaks off by {at:.2f} s. Copy it again.")


class _Step(NamedTuple):
    block: Floats  # as it is stored, but only the wanted channels
    rate: int
    mono: Floats
    wave: Floats  # what it adds to the 16 kHz mono wave


def _stream(
    path: Path, parts: Sequence[Part], longest: float, channel: int | None = None
) -> Iterator[_Step]:
    source = decoding.source(path)
    if channel is not None and source.channels > 1 and not 1 <= channel <= source.channels:
        raise AudioError(
            "missing",
            f"{path} has {source.channels} channels, and the row's channel is none of them. "
            f"{SPELLINGS}",
        )
    for offset, stretch, first, count in _cuts(path, source, parts, longest):
        rate, got = stretch.rate, 0
        resampler = None if rate == RATE else soxr.ResampleStream(rate, RATE, 1)
        for block in stretch.blocks(first, count):
            if channel is not None and stretch.channels > 1:
                block = _one(block, channel)
            if not (np.abs(block) < _NO_SAMPLE).all():
                raise AudioError(
                    "corrupt", f"{path} holds samples that are not numbers. Export it again."
                )
            got += len(block)
            mono = np.ascontiguousarray(channels.mixed(block))
            yield _Step(block, rate, mono, resampler.resample_chunk(mono) if resampler else mono)
        if not got or count - got > 0.1 * count + _ESTIMATE_SECONDS * rate:
            raise _breaks_off(path, offset + (first + got) / rate)
        if resampler:
            nothing = np.zeros(0, np.float32)
            yield _Step(nothing, rate, nothing, resampler.resample_chunk(nothing, last=True))


def _one(block: Floats, channel: int) -> Floats:
    """Silence, in a stretch of a joined file that has fewer channels than the rest."""
    return block[:, channel - 1 : channel] if channel <= block.shape[1] else block[:, :1] * 0


def _cuts(
    path: Path, source: Source, parts: Sequence[Part], longest: float
) -> list[tuple[float, Stretch, int, int]]:
    """Each stretch that the parts reach into, after its own start: the first frame, and how many.

    All are checked before any is decoded.
    """
    found, length = [], source.seconds
    offsets = [0.0, *accumulate(stretch.seconds for stretch in source.stretches[:-1])]
    for start, end in parts:
        if _is_broken(source) and end is None:
            raise _breaks_off(path, length)
        start, end = start or 0.0, length if end is None else end
        if start >= length or end > length + END_SLACK_SECONDS:
            if end <= length + source.lacking + END_SLACK_SECONDS and source.lacking:
                raise _breaks_off(path, length)
            raise AudioError(
                "bad times",
                f"{path} lasts {length:.2f} s, so it has no part from {start:g} to "
                f"{end:g}. Give start and end in seconds.",
            )
        own = []
        for offset, stretch in zip(offsets, source.stretches, strict=True):
            first = max(0, round((start - offset) * stretch.rate))
            last = min(round((end - offset) * stretch.rate), stretch.frames)
            if last > first:
                own.append((offset, stretch, first, last - first))
        if not own:
            raise AudioError(
                "bad times",
                f"{path} holds no audio from {start:g} to {end:g} s. Correct the times.",
            )
        found += own
    if (seconds := sum(count / stretch.rate for _, stretch, _, count in found)) > longest + 1e-9:
        raise AudioError(
            "too long",
            f"{path} gives {seconds:.1f} s in one row, and the limit is {longest:g} s. "
            "Divide it into rows with start and end columns.",
        )
    return found


def blocks(path: Path, parts: Sequence[Part], channel: int | None = None) -> Iterator[Floats]:
    """What `joined` would give, of any length and in bounded memory."""
    return (step.wave for step in _stream(path, parts, np.inf, channel))


def cut(waves: Iterable[Floats]) -> Iterator[Floats]:
    """Consecutive stretches of a long recording, cut afresh at its quietest points."""
    shortest, longest = (seconds * RATE for seconds in _PIECE_SECONDS)
    held: Floats = np.zeros(0, np.float32)
    for wave in waves:
        held = np.concatenate([held, wave])
        while len(held) > longest + shortest:
            end = shortest + _quietest(held[shortest:longest])
            yield held[:end]
            held = held[end:]
    yield held


def _quietest(wave: Floats) -> int:
    width = int(0.4 * RATE)  # longer than a stop closure, so the cut falls between words
    energy = np.cumsum(np.square(wave, dtype=np.float64))
    return int(np.argmin(energy[width:] - energy[:-width])) + width // 2
