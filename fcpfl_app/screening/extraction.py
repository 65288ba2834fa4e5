"""From a recording to a feature vector, through the cache."""

import hashlib
import importlib.util
import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.screening import augmentation, language, rhythm
from fcpfl_app.screening.language import Heard
from fcpfl_app.screening.names import MEASURES, FeatureSet, Source
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.sentences import SentenceModel
from fcpfl_app.speech.spec import ModelSpec

if TYPE_CHECKING:
    from fcpfl_app.speech.recogniser import Recogniser

_LOUDNESS = 0.05  # RMS: -26 dB full scale
_PEAK = 0.99  # openSMILE converts to 16 bits, and wraps around at 1.0
_PIECE_SECONDS = 20
_LIBRARIES = {"egemaps": "opensmile", "rhythm": "parselmouth", "embedding": "librosa"}
_COLUMNS = {
    "rhythm": rhythm.NAMES,
    "transcript": language.LEXICAL,
    "recognition": language.RECOGNITION,
}
_local = threading.local()
_praat = threading.Lock()  # Praat keeps global state


class MissingExtraError(InputError):
    pass


def require(names: Iterable[FeatureSet]) -> None:
    for name in names:
        for measure in filter(_LIBRARIES.__contains__, MEASURES[name]):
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


def column_names(name: FeatureSet, width: int) -> list[str]:
    """An embedding's dimensions have only numbers."""
    names = list(_smile().feature_names) if "egemaps" in MEASURES[name] else []
    names += [column for measure in MEASURES[name] for column in _COLUMNS.get(measure, ())]
    return names + [f"dimension {number + 1}" for number in range(width - len(names))]


@dataclass(frozen=True)
class Tools:
    """What the features depend on, beside the recording."""

    backbone: Backbone | None = None
    source: Source | None = None
    sentences: SentenceModel | None = None


class Extractor:
    def __init__(self, cache: Cache | None, tools: Tools, device: str) -> None:
        self._cache, self._tools, self._device = cache, tools, device
        self._latest: tuple[Floats, tuple[Floats, Heard]] | None = None

    def vector(
        self, clip: Clip, name: FeatureSet, augmented_by: int | None = None, text: str = ""
    ) -> Floats:
        """`augmented_by` is a seed, and `text` is the manifest's. It is safe in threads."""
        return np.concatenate([self._cached(clip, m, augmented_by, text) for m in MEASURES[name]])

    def has(self, clip: Clip, name: FeatureSet, augmented_by: int | None, text: str) -> bool:
        keys = (self._key(clip, measure, augmented_by, text) for measure in MEASURES[name])
        return all(self._cache and self._cache.get(clip.owner, key) for key in keys)

    def _is_typed(self, measure: str) -> bool:
        return (measure, self._tools.source) == ("transcript", "manifest")

    def _key(self, clip: Clip, measure: str, seed: int | None, text: str) -> str:
        backbone, sentences = self._tools.backbone, self._tools.sentences
        basis = backbone.digest if backbone and measure not in ("egemaps", "rhythm") else ""
        if self._is_typed(measure):
            basis = hashlib.sha256(text.encode()).hexdigest()
        if sentences and measure == "transcript":
            basis += sentences.digest
        return f"{clip.key}/screening/{measure}/{basis}/{seed}"

    def _cached(self, clip: Clip, measure: str, seed: int | None, text: str) -> Floats:
        key = self._key(clip, measure, seed, text) if self._cache else ""
        if self._cache and (entry := self._cache.get(clip.owner, key)):
            return entry["values"]
        if self._is_typed(measure):
            values = self._of_text(text)
        else:
            wave = normalised(clip.read())
            if seed is not None:
                wave = augmentation.augment(wave, seeds.derive(seed, clip.name))
            values = self._measure(wave, measure)
        if not np.isfinite(values := np.asarray(values, np.float32)).all():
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
        latest = self._latest  # so that a recording's sets share one pass of the recogniser
        if latest is None or not np.array_equal(latest[0], wave):
            latest = self._latest = (wave, self._recognise(wave))
        embedding, heard = latest[1]
        if measure == "embedding":
            return embedding
        return self._of_text(heard.text) if measure == "transcript" else language.recognition(heard)

    def _of_text(self, text: str) -> Floats:
        said, model = language.utterances(text), self._tools.sentences
        meaning = model.embed([" ".join(words) for words in said]) if model else np.zeros(0)
        return np.concatenate([language.lexical(said), meaning])

    def _recognise(self, wave: Floats) -> tuple[Floats, Heard]:
        from fcpfl_app.speech.runner import Runner  # it loads torch

        # In pieces, since attention over minutes would take gigabytes.
        pieces = np.array_split(wave, math.ceil(len(wave) / RATE / _PIECE_SECONDS))
        clips = [Clip.of(piece) for piece in pieces]
        by_piece = dict(
            Runner(self._recogniser, None).recognise(self._recogniser.pretrained, clips)
        )
        found = [by_piece[index] for index in range(len(clips))]
        starts = np.cumsum([0, *(clip.seconds for clip in clips[:-1])])
        times = [np.reshape(piece.hypothesis.times, (-1, 2)) for piece in found]
        heard = Heard(
            [word for piece in found for word in piece.hypothesis.text.split()],
            np.vstack([own + start for own, start in zip(times, starts, strict=True)]),
            np.concatenate([piece.confidences for piece in found]),
        )
        frames = [piece.frames for piece in found]
        return np.asarray(np.average([piece.embedding for piece in found], 0, frames)), heard

    @cached_property
    def _recogniser(self) -> "Recogniser":
        assert self._tools.backbone, "these sets are asked for together with their backbone"
        spec = ModelSpec(backbone="", tuning="lora", frozen_layers=0, lora_rank=1)
        return self._tools.backbone.load(spec, self._device)
