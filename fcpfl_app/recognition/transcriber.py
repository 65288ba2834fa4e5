"""Transcribing new audio with an exported model, by the code that scored it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.model_folder import weights_path
from fcpfl_app.base.values import Floats
from fcpfl_app.base.weights import read_weights
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.features.listener import Listener
from fcpfl_app.recognition import export, fusion
from fcpfl_app.speech import backbone
from fcpfl_app.speech.recogniser import Recogniser

_PAUSE_SECONDS = 0.7


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    text: str
    memberships: list[float]


@dataclass(frozen=True)
class Transcript:
    text: str
    memberships: list[float]  # the segments' mean, by duration
    segments: list[Segment]


class Transcriber:
    def __init__(self, folder: Path, device: str = "auto", site: str | None = None) -> None:
        self.card = export.read_card(folder)
        slots = self.card.slots
        if isinstance(slots, dict):
            if site is None or site not in slots:
                raise InputError(
                    f"{self.card.method} gives each site its own model. "
                    f"Add --site with one of: {', '.join(slots)}."
                )
            slots = slots[site]
        if not (folder / "backbone").is_dir():
            raise InputError(f"{folder / 'backbone'} is missing. Copy the whole model folder.")
        self._models = [read_weights(weights_path(folder, slot)) for slot in slots]
        found = backbone.find(str(folder / "backbone"))
        self._listener = Listener(Recogniser(found, self.card.model, device), None)

    def transcribe(self, path: Path) -> Transcript:
        return self.transcribe_pieces(audio.pieces(path), audio.duration(path))

    def transcribe_pieces(self, pieces: Iterable[Floats], seconds: float) -> Transcript:
        """A recording of that length, as consecutive pieces of 16 kHz mono samples."""
        segments: list[Segment] = []
        long = seconds > audio.MAX_UTTERANCE_SECONDS
        for wave in pieces:
            start = segments[-1].end if segments else 0.0
            segments.append(self._segment(Clip.of(wave), start, long))
        mean = np.average(
            [segment.memberships for segment in segments],
            axis=0,
            weights=[segment.end - segment.start for segment in segments],
        )
        return Transcript(" ".join(s.text for s in segments if s.text), mean.tolist(), segments)

    def _segment(self, clip: Clip, start: float, long: bool) -> Segment:
        router = self.card.router
        degrees = self._listener.memberships(router, [clip])
        mixture: fusion.Mixture = {}
        models = dict(enumerate(self._models))
        fusion.add_models(mixture, self._listener, router, models, [clip], degrees)
        model_in_use, path = self._listener.recogniser.backbone, mixture[0].argmax(axis=1).tolist()
        alphabet = model_in_use.alphabet
        if long:  # a model tuned on single utterances may write no break after a sentence
            pause = round(_PAUSE_SECONDS / model_in_use.frame_seconds)
            path = alphabet.break_at_pauses(path, pause)
        text = alphabet.decode(path)
        return Segment(start, start + clip.seconds, text, degrees[0].tolist())
