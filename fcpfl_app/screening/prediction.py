"""An exported model's answer for new recordings or transcripts, with the reasons to doubt it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import audio, textfile
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.corpus.importers import chat
from fcpfl_app.metrics.clinical import is_flagged
from fcpfl_app.screening import export, extraction, language, scaling
from fcpfl_app.screening.cases import softmax
from fcpfl_app.screening.learners import LEARNERS
from fcpfl_app.screening.usable import unmeasurable

_TRANSCRIPTS = (".txt", ".cha")


@dataclass(frozen=True)
class Sample:
    name: str  # what a message calls it
    values: Floats


@dataclass(frozen=True)
class Answer:
    probabilities: dict[str, float]
    calibrated: dict[str, float] | None
    flagged: tuple[str, ...] | None
    score: float | None
    strange: tuple[str, ...]  # the names of the samples that are unlike the training data


class Predictor:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.card, self._model, self._scaler, tools = export.read(folder)
        extraction.require([self.card.features])
        self._extractor = extraction.Extractor(None, tools, device)

    def of_file(self, path: Path) -> Sample:
        if (suffix := path.suffix.lower()) not in _TRANSCRIPTS:
            self._check_kind(str(path), typed=False)
            return self.of_wave(audio.read(path, longest=audio.MAX_RECORDING_SECONDS), str(path))
        self._check_kind(str(path), typed=True)
        if suffix == ".cha":
            return self.of_text(chat.text_of(path), str(path))
        return self.of_text(textfile.decode(textfile.read_bytes(path), path)[0], str(path))

    def of_wave(self, wave: Floats, name: str) -> Sample:
        """From 16 kHz mono samples."""
        self._check_kind(name, typed=False)
        if problem := unmeasurable(clip := Clip.of(wave), None):
            raise InputError(f"{name} {problem[1]}")
        return self._measured(clip, "", name)

    def of_text(self, text: str, name: str) -> Sample:
        self._check_kind(name, typed=True)
        if not language.utterances(text):
            raise InputError(f"{name} holds no words. Give what the person said.")
        return self._measured(Clip.of(np.zeros(0)), text, name)

    def _check_kind(self, name: str, *, typed: bool) -> None:
        """Typed and recognised words differ so much that a model knows only one kind."""
        if typed and not self.card.reads_text:
            raise InputError(f"{name} is text, and the model learned from audio. Give a recording.")
        if self.card.reads_text and not typed:
            raise InputError(
                f"{name} is not a transcript, and the model learned from typed ones. Give a .txt "
                'or .cha file, or train with transcripts = "recogniser".'
            )

    def _measured(self, clip: Clip, text: str, name: str) -> Sample:
        try:
            return Sample(name, self._extractor.vector(clip, self.card.features, text=text))
        except InputError as error:
            raise InputError(f"{name} cannot be measured. {error}") from error

    def named_inputs(self, sample: Sample) -> dict[str, float]:
        values = scaling.inputs(self._scaler, sample.values)
        names = extraction.column_names(self.card.features, len(values))
        return dict(zip(names, values.tolist(), strict=True))

    def answer(self, samples: Sequence[Sample]) -> Answer:
        """The mean over one person's samples."""
        card, raw = self.card, np.array([sample.values for sample in samples])
        values, outputs = scaling.apply(self._scaler, raw), max(1, len(card.labels))
        margins = LEARNERS[card.settings.model].margins(self._model, values, outputs)
        odd = scaling.unlike_training(self._scaler, raw)
        strange = tuple(sample.name for sample, is_odd in zip(samples, odd, strict=True) if is_odd)
        if card.target:
            score = float(scaling.as_scores(self._scaler, margins).mean())
            return Answer({}, None, None, score, strange)

        def named(chances: Floats) -> dict[str, float]:
            return dict(zip(card.labels, chances.mean(axis=0).tolist(), strict=True))

        if not (calibration := card.calibration):
            return Answer(named(softmax(margins)), None, None, None, strange)
        calibrated = named(calibration.apply(margins))
        limits = zip(card.labels, calibration.thresholds, strict=True)
        flagged = tuple(label for label, limit in limits if is_flagged(calibrated[label], limit))
        return Answer(named(softmax(margins)), calibrated, flagged, None, strange)
