"""Transcribing new audio with a saved model, by the code that scores it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import audio, languages
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.corpus.recordings import Recording
from fcpfl_app.recognition import fusion
from fcpfl_app.recognition.pauses import WHOLE_SECONDS, Piece, at_pauses
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.recognition.transcript import Segment, Transcript
from fcpfl_app.recognition.words import Word, words_of
from fcpfl_app.speech import hardware
from fcpfl_app.speech.batches import hearing_seconds
from fcpfl_app.speech.runner import Runner

_PAUSE_SECONDS = 0.7
_BATCHES_AT_ONCE = 8  # enough to find pieces of like length
Sound = tuple[Iterable[Floats], float]  # blocks of 16 kHz mono samples, and their seconds


@dataclass
class _Work:
    """One recording, while its pieces wait for their batches."""

    seconds: float = 0.0
    heard: list[tuple[float, float, str, list[Word], Floats]] = field(default_factory=list)
    error: InputError | None = None


class Transcriber:
    """Threads can share one."""

    def __init__(
        self,
        model: SavedModel | Path,
        device: str = "auto",
        site: str | None = None,
        vad: bool | None = None,
    ) -> None:
        """A path is an exported model as it was stored, and `site` says whose."""
        saved = SavedModel.exported(model, site) if isinstance(model, Path) else model
        self.card, self._layout, self.vad = (
            saved.card,
            saved.card.layout,
            saved.card.vad if vad is None else vad,
        )
        self.folder, self.language = saved.folder, saved.backbone.language
        # A model that is tuned on single utterances may write no break after a sentence.
        self._for_utterance, self._for_long = saved.decoder(), saved.decoder(_PAUSE_SECONDS)
        self._recogniser, self._networks = saved.load(device)

    def transcribe(self, path: Path) -> Transcript:
        return self.of_sound(Recording(str(path), path).open())

    def of_sound(self, sound: Sound) -> Transcript:
        (found,) = self.of_many([lambda: sound])
        if isinstance(found, InputError):
            raise found
        return found

    def of_many(
        self,
        sounds: Iterable[Callable[[], Sound]],
        on_progress: Callable[[int, float], None] = lambda number, share: None,
    ) -> Iterator[Transcript | InputError]:
        """In their order, with the error in place of one that cannot be read.

        `on_progress` hears which recording has been reached, and the share of it that is done.
        """
        batch = hearing_seconds(hardware.card_gigabytes(self._recogniser.device))
        budget = _BATCHES_AT_ONCE * batch * audio.RATE
        waiting, begun, size = list[tuple[_Work, Piece]](), list[_Work](), 0
        for number, open_sound in enumerate(sounds):
            begun.append(work := _Work())
            for piece in self._pieces(open_sound, work):
                waiting.append((work, piece))
                if (size := size + len(piece.wave)) >= budget:
                    self._hear(waiting)
                    on_progress(number, min(1, work.heard[-1][1] / work.seconds))
                    yield from map(self._finished, begun[:-1])
                    waiting, begun, size = [], [work], 0
        self._hear(waiting)
        yield from map(self._finished, begun)

    def _pieces(self, open_sound: Callable[[], Sound], work: _Work) -> Iterator[Piece]:
        try:
            blocks, work.seconds = open_sound()
            if self.vad:
                yield from at_pauses(blocks)
            elif work.seconds <= audio.MAX_UTTERANCE_SECONDS:
                yield Piece(0, np.concatenate(list(blocks)))
            else:
                start = 0
                for wave in audio.cut(blocks):
                    yield Piece(start, wave)
                    start += len(wave)
        except InputError as error:
            work.error = error

    def _is_long(self, work: _Work) -> bool:
        """Whether its pieces may hold several sentences."""
        return work.seconds > (WHOLE_SECONDS if self.vad else audio.MAX_UTTERANCE_SECONDS)

    def _hear(self, waiting: list[tuple[_Work, Piece]]) -> None:
        runner, layout = Runner(self._recogniser, None, keeps_states=True), self._layout
        normalise = self._recogniser.backbone.alphabet.normalise
        for is_long, decoder in enumerate((self._for_utterance, self._for_long)):
            if not (own := [item for item in waiting if self._is_long(item[0]) == is_long]):
                continue
            clips = [Clip.of(piece.wave) for _, piece in own]
            shares = memberships(runner, layout.router, clips)
            transcription = fusion.Transcription(runner, layout, clips, shares, decoder)
            transcription.of_whole(self._networks)
            for at, (work, piece) in enumerate(own):
                start, end = piece.start / audio.RATE, (piece.start + len(piece.wave)) / audio.RATE
                heard = transcription.hypotheses[at]
                words = words_of(heard, normalise, start, end, languages.has_spaces(self.language))
                work.heard.append((start, end, heard.text, words, shares[at]))

    def _finished(self, work: _Work) -> Transcript | InputError:
        if work.error:
            return work.error
        if not work.heard:
            clusters = self._layout.router.clusters
            even = (1 / clusters,) * clusters
            return Transcript("", even, (Segment(0.0, work.seconds, "", even),), has_speech=False)
        starts, ends, texts, words, shares = zip(*work.heard, strict=True)
        middles = [(end + start) / 2 for end, start in zip(ends, starts[1:], strict=False)]
        edges = pairwise([0.0, *middles, max(work.seconds, ends[-1]) if self.vad else ends[-1]])
        segments = tuple(
            Segment(start, end, text, tuple(share.tolist()), tuple(own))
            for (start, end), text, own, share in zip(edges, texts, words, shares, strict=True)
        )
        mean = np.average(shares, axis=0, weights=np.subtract(ends, starts))
        text = " ".join(segment.text for segment in segments if segment.text)
        return Transcript(text, tuple(mean.tolist()), segments)
