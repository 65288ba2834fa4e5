"""Recordings as 16 kHz mono float32, whole or in pieces."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio.decoding import opened
from fcpfl_app.corpus.audio.source import AudioError, Source

RATE = 16_000
MAX_UTTERANCE_SECONDS = 60
MAX_RECORDING_SECONDS = 3600  # for screening, which measures a recording whole
END_SLACK_SECONDS = 0.1  # annotation tools round the last boundary up
_PIECE_SECONDS = (4, 12)  # about as long as the utterances that the router was fitted on
_FULL_SCALE = 0.98  # mu-law and 8-bit audio stop short of 1

Part = tuple[float | None, float | None]  # seconds; None is the recording's own start or end


@dataclass(frozen=True)
class Scan:
    samples: int
    spread: float  # from the lowest sample to the highest
    clipped: float  # the share of frames at full scale
    digest: bytes  # of the samples, so the same for a WAV file and its FLAC copy


def duration(path: Path) -> float:
    with opened(path) as source:
        return source.seconds


def read(
    path: Path,
    start: float | None = None,
    end: float | None = None,
    longest: float = MAX_UTTERANCE_SECONDS,
) -> Floats:
    """One utterance: the whole file, or the part between `start` and `end` seconds."""
    return joined(path, [(start, end)], longest)


def joined(path: Path, parts: Sequence[Part], longest: float) -> Floats:
    return np.concatenate([wave for _, wave in _stream(path, parts, longest)])


def scan(path: Path, parts: Sequence[Part], longest: float) -> Scan:
    """Describe what `joined` would give, in bounded memory."""
    digest, low, high = hashlib.sha256(), np.inf, -np.inf
    samples = frames = clipped = 0
    for block, wave in _stream(path, parts, longest):
        digest.update((wave + 0.0).tobytes())  # the sum turns -0.0 into 0.0
        samples += len(wave)
        if len(block):
            # Before resampling, which rings at the edges of a flat signal.
            mono = block.mean(axis=1)
            low, high = min(low, float(mono.min())), max(high, float(mono.max()))
            frames += len(block)
            clipped += int((np.abs(block) >= _FULL_SCALE).any(axis=1).sum())
    return Scan(samples, high - low, clipped / frames, digest.digest())


def _stream(path: Path, parts: Sequence[Part], longest: float) -> Iterator[tuple[Floats, Floats]]:
    """Each block as it is stored, with what it adds to the 16 kHz mono wave."""
    with opened(path) as source:
        for first, count in _frames(path, source, parts, longest):
            resampler = None if source.rate == RATE else soxr.ResampleStream(source.rate, RATE, 1)
            got = 0
            for block in source.blocks(first, count):
                if not np.isfinite(block).all():
                    raise AudioError(
                        "corrupt", f"{path} holds samples that are not numbers. Export it again."
                    )
                got += len(block)
                mono = block.mean(axis=1)
                yield block, resampler.resample_chunk(mono) if resampler else mono
            if not got or count - got > 0.1 * count + source.rate / 4:  # some lengths are estimates
                at = (first + got) / source.rate
                raise AudioError("corrupt", f"{path} breaks off by {at:.2f} s. Copy it again.")
            if resampler:
                nothing = np.zeros(0, np.float32)
                yield nothing, resampler.resample_chunk(nothing, last=True)


def _frames(
    path: Path, source: Source, parts: Sequence[Part], longest: float
) -> list[tuple[int, int]]:
    """Each part's first frame and length, checked against the header before any is decoded."""
    found = []
    for start, end in parts:
        start, end = start or 0.0, source.seconds if end is None else end
        if start >= source.seconds or end > source.seconds + END_SLACK_SECONDS:
            raise AudioError(
                "bad times",
                f"{path} lasts {source.seconds:.2f} s, so it has no part from {start:g} to "
                f"{end:g}. Give start and end in seconds.",
            )
        first, last = round(start * source.rate), min(round(end * source.rate), source.frames)
        if last <= first:
            raise AudioError(
                "bad times",
                f"{path} holds no audio from {start:g} to {end:g} s. Correct the times.",
            )
        found.append((first, last - first))
    if (seconds := sum(count for _, count in found) / source.rate) > longest:
        raise AudioError(
            "too long",
            f"{path} gives {seconds:.1f} s in one row, and the limit is {longest:g} s. "
            "Divide it into rows with start and end columns.",
        )
    return found


def pieces(path: Path) -> Iterator[Floats]:
    """The whole recording in bounded memory: as it is if short, else cut at its quietest points."""
    if duration(path) <= MAX_UTTERANCE_SECONDS:
        yield read(path)
    else:
        yield from cut(wave for _, wave in _stream(path, [(None, None)], np.inf))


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
