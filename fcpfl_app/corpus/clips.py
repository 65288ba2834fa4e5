"""Rows whose audio has been checked, identified by content."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.hashes import content_hash
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.audio.decoding import check_present
from fcpfl_app.corpus.manifest import Row

_SILENCE = 1e-4  # peak to peak: about three steps of 16-bit audio


@dataclass(frozen=True)
class Clip:
    """One utterance's sound, with nothing about its speaker or text."""

    read: Callable[[], Floats]
    samples: int
    silent: bool
    owner: str = ""
    key: str = ""
    sound: bytes = b""  # a hash of the samples, whatever file holds them
    clipped: float = 0.0  # the share of it that is at full scale

    @property
    def seconds(self) -> float:
        return self.samples / audio.RATE

    @classmethod
    def of(cls, wave: Floats) -> "Clip":
        return cls(lambda: wave, len(wave), not len(wave) or bool(np.ptp(wave) < _SILENCE))


@dataclass(frozen=True)
class Utterance:
    row: Row
    clip: Clip


def open_clip(row: Row, cache: Cache | None, longest: float) -> Clip:
    """Raises AudioError if the row's audio cannot be had."""
    parts: Sequence[audio.Part] = row.segments or [(row.start, row.end)]
    scan = _cached_scan(row, parts, cache, longest) if cache else None
    scan = scan or audio.scan(row.audio, parts, longest)
    read = partial(audio.joined, row.audio, parts, longest)
    silent = scan.spread < _SILENCE
    return Clip(read, scan.samples, silent, row.site, _key(row), scan.digest, scan.clipped)


def _key(row: Row) -> str:
    times = ",".join(f"{start}-{end}" for start, end in row.segments) or f"{row.start}/{row.end}"
    return f"{content_hash(row.audio)}/{times}"


def _cached_scan(row: Row, parts: Sequence[audio.Part], cache: Cache, longest: float) -> audio.Scan:
    check_present(row.audio)
    name = f"{_key(row)}/scan/{longest:g}"  # what passed one limit may not pass another
    if entry := cache.get(row.site, name):
        samples, spread, clipped = entry["figures"].tolist()
        return audio.Scan(int(samples), spread, clipped, entry["digest"].tobytes())
    scan = audio.scan(row.audio, parts, longest)
    figures = np.array([scan.samples, scan.spread, scan.clipped])
    cache.put(row.site, name, {"figures": figures, "digest": np.frombuffer(scan.digest, np.uint8)})
    return scan
