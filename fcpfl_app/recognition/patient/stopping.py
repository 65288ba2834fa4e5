"""When training on one patient ends, and which round's model is kept.

A few held-back words make a coarse score, which can stand still for rounds while the model learns.
Their loss moves at once, so it keeps training going and settles near ties.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from fcpfl_app.metrics.results.recognition import Stopped

NEAR_TIE = 2  # errors. So few are chance.
T = TypeVar("T")


class Standing(NamedTuple):
    """On the rows that choose the round. Less is better, and errors come first."""

    errors: int
    loss: float


@dataclass(frozen=True)
class Choice(Generic[T]):
    round: int  # 0 if no round beat the start
    model: T
    stopped: Stopped


def choose(
    start: tuple[T, Standing], rounds: Iterable[tuple[T, Standing]], patience: int
) -> Choice[T]:
    """It takes no more of `rounds` than it needs, and never keeps more errors than `start` has."""
    (model, kept), best, stale = start, 0, 0
    # Not the start's: a model that got worse in its first round may be on its way back.
    fewest, lowest = math.inf, math.inf
    for number, (trained, now) in enumerate(rounds, 1):
        stale = 0 if now.errors < fewest or now.loss < lowest else stale + 1
        fewest, lowest = min(fewest, now.errors), min(lowest, now.loss)
        replaces = not best or now.loss < kept.loss or kept.errors > fewest + NEAR_TIE
        if replaces and now < start[1] and now.errors <= fewest + NEAR_TIE:
            model, kept, best = trained, now, number
        if stale == patience:
            return Choice(best, model, "no gain")
    return Choice(best, model, "limit")
