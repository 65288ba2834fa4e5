"""From a recording to a feature vector, through the cache."""

import importlib.util
import math
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.screening import augmentation, rhythm
from fcpfl_app.screening.names import MEASURES, FeatureSet
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.spec import ModelSpec

if TYPE_CHECKING:
    from fcpfl_app.speech.recogniser import Recogniser

_LOUDNESS = 0.05  # RMS: -26 dB full scale
_PEAK = 0.99  # openSMILE converts to 16 bits, and wraps around at 1.0
_PIECE_SECONDS = 20
_LIBRARIES = {"egemaps": "opensmile", "rhythm": "parselmouth", "embedding": "librosa"}
_local = threading.local()
_praat = threading.Lock()  # Praat keeps global state


class MissingExtraError(InputError):
    pass


def require(names: Iterable[FeatureSet]) -> None:
    for name in names:
        for measure in MEASURES[name]:
            if importlib.util.find_spec(_LIBRARIES[measure]) is None:
                raise MissingExtraError(
                    f"The {name} features need {_LIBRARIES[measure]}. In fcpfl's folder, run "
                    "pip install '.[screening]'. It brings openSMILE, which is under audEERING's "
                    "research licence, and Parselmouth, which is GPL-3.0."
                )


def normalised(wave: Floats) -> Floats:
    """The same loudness for every recording, unless that would clip."""
    centred = wave.astype(np.float64) - wave.mean(dtype=np.float64)
    gain = min(_LOUDNESS / centred.std(), _PEAK / np.abs(centred).max())
    return np.asarray(centred * gain, np.float32)


def _smile() -> Any:
    if not hasattr(_local, "smile"):
        import opensmile

        _local.smile = opensmile.Smile("eGeMAPSv02", opensmile.FeatureLevel.Functionals)
    return _local.smile


def column_names(name: FeatureSet) -> list[str] | None:
    """None for embeddings, whose dimensions have no names."""
    if "embedding" in MEASURES[name]:
        return None
    acoustic = list(_smile().feature_names) if "egemaps" in MEASURES[name] else []
    return acoustic + (list(rhythm.NAMES) if "rhythm" in MEASURES[name] else [])


class Extractor:
    def __init__(self, cache: Cache | None, backbone: Backbone | None, device: str) -> None:
        self._cache, self._backbone, self._device = cache, backbone, device

    def vector(self, clip: Clip, name: FeatureSet, augmented_by: int | None = None) -> Floats:
        """`augmented_by` is a seed. It is safe in threads."""
        return np.concatenate([self._cached(clip, kind, augmented_by) for kind in MEASURES[name]])

    def has(self, clip: Clip, name: FeatureSet, augmented_by: int | None) -> bool:
        keys = (self._key(clip, measure, augmented_by) for measure in MEASURES[name])
        return all(self._cache and self._cache.get(clip.owner, key) for key in keys)

    def _key(self, clip: Clip, measure: str, seed: int | None) -> str:
        model = self._backbone.digest if self._backbone and measure == "embedding" else ""
        return f"{clip.key}/screening/{measure}/{model}/{seed}"

    def _cached(self, clip: Clip, measure: str, seed: int | None) -> Floats:
        key = self._key(clip, measure, seed)
        if self._cache and (entry := self._cache.get(clip.owner, key)):
            return entry["values"]
        wave = normalised(clip.read())
        if seed is not None:
            wave = augmentation.augment(wave, seeds.derive(seed, clip.name))
        values = np.asarray(self._measure(wave, measure), np.float32)
        if not np.isfinite(values).all():
            raise InputError(f"Its {measure} features are not all numbers. Leave it out.")
        if self._cache:
            self._cache.put(clip.owner, key, {"values": values})
        return values

    def _measure(self, wave: Floats, measure: str) -> Floats:
        if measure == "egemaps":
            return np.asarray(_smile()(wave, RATE)).ravel()
        if measure == "rhythm":
            with _praat:
                return rhythm.measure(wave)
        from fcpfl_app.speech.runner import Runner  # it loads torch

        # In pieces, since attention over minutes would take gigabytes.
        pieces = np.array_split(wave, math.ceil(len(wave) / RATE / _PIECE_SECONDS))
        clips = [Clip.of(piece) for piece in pieces]
        found = dict(Runner(self._recogniser, None).recognise(self._recogniser.pretrained, clips))
        embeddings, frames = zip(
            *((r.embedding, r.frames) for _, r in sorted(found.items())), strict=True
        )
        return np.asarray(np.average(embeddings, 0, frames))

    @cached_property
    def _recogniser(self) -> "Recogniser":
        assert self._backbone, "embeddings are asked for together with their backbone"
        spec = ModelSpec(backbone="", tuning="lora", frozen_layers=0, lora_rank=1)
        return self._backbone.load(spec, self._device)
