"""Decoders: from a CTC model's frame posteriors to words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fcpfl_app.base.values import Floats
from fcpfl_app.speech.backbone import CtcBackbone


class Hypothesis(NamedTuple):
    text: str  # normalised, as it is scored
    times: list[tuple[float, float]]  # each word's start and end, in seconds


class Decoder(Protocol):
    def __call__(self, posteriors: Floats, backbone: CtcBackbone) -> Hypothesis: ...


def best_path(posteriors: Floats) -> list[int]:
    return [int(symbol) for symbol in posteriors.argmax(axis=1)]


def pause_frames(seconds: float | None, backbone: CtcBackbone) -> int | None:
    return round(seconds / backbone.frame_seconds) if seconds else None


def hypothesis(path: Sequence[int], backbone: CtcBackbone, pause: int | None) -> Hypothesis:
    """The words of one symbol a frame."""
    words, step = backbone.words(path, pause), backbone.frame_seconds
    return Hypothesis(
        backbone.alphabet.normalise(" ".join(word.text for word in words)),
        [(word.first_frame * step, (word.last_frame + 1) * step) for word in words],
    )


@dataclass(frozen=True)
class Greedy:
    """Takes each frame's likeliest symbol."""

    pause_seconds: float | None = None  # a pause this long always separates words

    def __call__(self, posteriors: Floats, backbone: CtcBackbone) -> Hypothesis:
        pause = pause_frames(self.pause_seconds, backbone)
        return hypothesis(best_path(posteriors), backbone, pause)


GREEDY = Greedy()
