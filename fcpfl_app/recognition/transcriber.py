"""Transcribing new audio with a saved model, by the code that scores it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.recognition import fusion
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.speech.decoding import Decoder
from fcpfl_app.speech.runner import Runner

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
    """Threads can share one."""

    def __init__(
        self, model: SavedModel | Path, device: str = "auto", site: str | None = None
    ) -> None:
        """A path is an exported model as it was stored, and `site` says whose."""
        saved = SavedModel.exported(model, site) if isinstance(model, Path) else model
        self.card, self._layout = saved.card, saved.card.layout
        # A model that is tuned on single utterances may write no break after a sentence.
        self._for_utterance, self._for_long = saved.decoder(), saved.decoder(_PAUSE_SECONDS)
        self._recogniser, self._networks = saved.load(device)

    def transcribe(self, path: Path) -> Transcript:
        return self.transcribe_pieces(audio.pieces(path), audio.duration(path))

    def transcribe_pieces(self, pieces: Iterable[Floats], seconds: float) -> Transcript:
        """A recording of that length, as consecutive pieces of 16 kHz mono samples."""
        segments: list[Segment] = []
        decoder = self._for_long if seconds > audio.MAX_UTTERANCE_SECONDS else self._for_utterance
        for wave in pieces:
            start = segments[-1].end if segments else 0.0
            segments.append(self._segment(Clip.of(wave), start, decoder))
        mean = np.average(
            [segment.memberships for segment in segments],
            axis=0,
            weights=[segment.end - segment.start for segment in segments],
        )
        return Transcript(" ".join(s.text for s in segments if s.text), mean.tolist(), segments)

    def _segment(self, clip: Clip, start: float, decoder: Decoder) -> Segment:
        runner, layout = Runner(self._recogniser, None), self._layout
        shares = memberships(runner, layout.router, [clip])
        (text,) = fusion.Transcription(runner, layout, [clip], shares, decoder).of_whole(
            self._networks
        )
        return Segment(start, start + clip.seconds, text, shares[0].tolist())
