"""Decoders: from a CTC model's frame posteriors to words."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Protocol

from fcpfl_app.base.values import Floats
from fcpfl_app.speech.backbone import CtcBackbone, FrameWord


class Hypothesis(NamedTuple):
    text: str  # normalised, as it is scored
    times: list[tuple[float, float]]  # each word's start and end, in seconds
    written: Sequence[tuple[str, float]] = ()  # those words as written, each with its confidence


class Decoder(Protocol):
    def __call__(self, posteriors: Floats, backbone: CtcBackbone) -> Hypothesis: ...


def best_path(posteriors: Floats) -> list[int]:
    return [int(symbol) for symbol in posteriors.argmax(axis=1)]


def pause_frames(seconds: float | None, backbone: CtcBackbone) -> int | None:
    return round(seconds / backbone.frame_seconds) if seconds else None


def _confidence(path: Sequence[int], posteriors: Floats, word: FrameWord, blank: int) -> float:
    """The least that any of its symbols reaches at its best frame."""
    runs = groupby(range(word.first_frame, word.last_frame + 1), path.__getitem__)
    return min(float(posteriors[list(at), symbol].max()) for symbol, at in runs if symbol != blank)


def hypothesis(
    path: Sequence[int], posteriors: Floats, backbone: CtcBackbone, pause: int | None
) -> Hypothesis:
    """The words of one symbol a frame."""
    words, step = backbone.words(path, pause), backbone.frame_seconds
    return Hypothesis(
        backbone.alphabet.normalise(" ".join(word.text for word in words)),
        [(word.first_frame * step, (word.last_frame + 1) * step) for word in words],
        [(word.text, _confidence(path, posteriors, word, backbone.blank)) for word in words],
    )


@dataclass(frozen=True)
class Greedy:
    """Takes each frame's likeliest symbol."""

    pause_seconds: float | None = None  # a pause this long always separates words

    def __call__(self, posteriors: Floats, backbone: CtcBackbone) -> Hypothesis:
        pause = pause_frames(self.pause_seconds, backbone)
        return hypothesis(best_path(posteriors), posteriors, backbone, pause)


GREEDY = Greedy()
