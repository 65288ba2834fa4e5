"""Server momentum (FedAvgM; Hsu, Qi and Brown, 2019): each round repeats a share of the last step.

Small sites take few steps in a round, so their average alone moves the model slowly.
"""

from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.coordinator.recognition.model import EVERYONE, FederatedModel

Steps = dict[Part, Weights]


def _step(start: Weights, end: Weights) -> Weights:
    return {name: end[name] - start[name] for name in start}


def steps_between(before: FederatedModel, after: FederatedModel) -> Steps:
    """How a resumed run finds its last steps again, to the bit."""
    return {
        part: _step(before.weights(EVERYONE, part), after.weights(EVERYONE, part))
        for _, part in after.held
    }


class Momentum:
    def __init__(self, share: float, last: Steps) -> None:
        self._share, self._last = share, Steps()
        self._latest = last

    def begin_round(self) -> None:
        """A part that nobody trained in the round before stood still, and has no step to repeat."""
        self._last, self._latest = self._latest, {}

    def carry(self, part: Part, start: Weights, averaged: Weights) -> Weights:
        if not self._share:
            return averaged
        if last := self._last.pop(part, None):
            averaged = {name: value + self._share * last[name] for name, value in averaged.items()}
        self._latest[part] = _step(start, averaged)
        return averaged
