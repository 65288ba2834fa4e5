"""Rows whose audio has been checked, identified by content."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fcpfl_app.cache import Cache
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.errors import InputError
from fcpfl_app.files import content_hash
from fcpfl_app.values import Floats

_SILENCE = 1e-4  # peak to peak: about three steps of 16-bit audio


@dataclass(frozen=True)
class Clip:
    """One utterance's sound, with nothing about its speaker or text."""

    read: Callable[[], Floats]
    samples: int
    silent: bool
    owner: str = ""
    key: str = ""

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
    if not row.audio.is_file():
        raise InputError(
            f"{row.audio} does not exist. Audio paths are relative to the manifest's folder."
        )
    key = f"{content_hash(row.audio)}/{row.start}/{row.end}"
    read = partial(audio.read, row.audio, row.start, row.end, longest)
    entry = cache.get(row.site, f"{key}/probe") if cache else None
    if entry is None:
        clip = Clip.of(read())
        entry = {"probe": np.array([clip.samples, clip.silent])}
        if cache:
            cache.put(row.site, f"{key}/probe", entry)
    samples, silent = entry["probe"].tolist()
    return Clip(read, samples, bool(silent), row.site, key)
