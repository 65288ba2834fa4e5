"""Decoders: from a CTC model's frame posteriors to words."""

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


@dataclass(frozen=True)
class Greedy:
    """Takes each frame's likeliest symbol."""

    pause_seconds: float | None = None  # a pause this long always separates words

    def __call__(self, posteriors: Floats, backbone: CtcBackbone) -> Hypothesis:
        step = backbone.frame_seconds
        pause = round(self.pause_seconds / step) if self.pause_seconds else None
        words = backbone.words(best_path(posteriors), pause)
        return Hypothesis(
            backbone.alphabet.normalise(" ".join(word.text for word in words)),
            [(word.first_frame * step, (word.last_frame + 1) * step) for word in words],
        )


GREEDY = Greedy()
