"""Rows whose audio has been checked, identified by content."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.hashes import content_hash
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.audio.decoding import check_present
from fcpfl_app.corpus.manifest import Row

_SILENCE = 1e-4  # peak to peak: about three steps of 16-bit audio
READING = 2  # raise it when FFmpeg's samples, or what a scan holds, change


@dataclass(frozen=True)
class Clip:
    """One utterance's sound, with nothing about its speaker or text."""

    read: Callable[[], Floats]
    samples: int
    silent: bool
    owner: str = ""
    key: str = ""  # under which whatever is computed from the samples is cached
    sound: bytes = b""  # a hash of the samples, whatever file holds them
    clipped: float = 0.0  # the share of it that is at full scale
    name: str = ""  # as stored runs know it. Unlike the key, it outlasts a corrected reading.
    doubts: audio.Doubts = field(default_factory=audio.Doubts)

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
    if not row.recorded:
        return _of_transcript(row)
    check_present(row.audio)
    parts: Sequence[audio.Part] = row.segments or [(row.start, row.end)]
    content = content_hash(row.audio)
    key = f"{content}/{_times(row, row.start, row.end)}"
    # What passed one limit may not pass another.
    scan = _scan(row, parts, longest, cache, f"{key}/scan {READING}/{row.channel}/{longest:g}")
    if row.channel is not None and scan.doubts.channels > 1:
        key += f"/channel {row.channel}"
    return Clip(
        read=partial(audio.joined, row.audio, parts, longest, row.channel),
        samples=scan.samples,
        silent=scan.spread < _SILENCE,
        owner=row.site,
        key=key if scan.as_cached else f"{key}/reading {READING}",
        sound=scan.digest,
        clipped=scan.clipped,
        name=f"{content}/{_times(row, *(row.typed_times or (row.start, row.end)))}",
        doubts=scan.doubts,
    )


def _of_transcript(row: Row) -> Clip:
    """It has no samples, and is identified by who said what."""
    digest = hashlib.sha256(repr((row.speaker, row.text)).encode())
    name, nothing = digest.hexdigest(), partial(np.zeros, 0, np.float32)
    return Clip(nothing, 0, False, owner=row.site, key=name, sound=digest.digest(), name=name)


def _times(row: Row, start: float | None, end: float | None) -> str:
    return ",".join(f"{a}-{b}" for a, b in row.segments) or f"{start}/{end}"


def _scan(
    row: Row, parts: Sequence[audio.Part], longest: float, cache: Cache | None, key: str
) -> audio.Scan:
    if cache and (entry := cache.get(row.site, key)):
        samples, spread, clipped, as_cached = entry["figures"].tolist()
        channels, cancel, tracks, cut_short = entry["doubts"].tolist()
        voiced = tuple(entry["voiced"].tolist())
        doubts = audio.Doubts(int(channels), bool(cancel), voiced, int(tracks), bool(cut_short))
        digest = entry["digest"].tobytes()
        return audio.Scan(int(samples), spread, clipped, digest, doubts, bool(as_cached))
    scan = audio.scan(row.audio, parts, longest, row.channel)
    if cache:
        d = scan.doubts
        entry = {
            "figures": np.array([scan.samples, scan.spread, scan.clipped, scan.as_cached]),
            "doubts": np.array([d.channels, d.cancel, d.tracks, d.cut_short]),
            "voiced": np.array(d.voiced, np.int64),
            "digest": np.frombuffer(scan.digest, np.uint8),
        }
        cache.put(row.site, key, entry)
    return scan
