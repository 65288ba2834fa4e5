"""Combining the sites' updates."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.speech.adapters import is_per_cluster


class Average:
    """Eq. 6, summed as the updates come, so that none has to be kept."""

    def __init__(self, start: Weights) -> None:
        self._start = start
        self._sums = {name: np.zeros(value.shape) for name, value in start.items()}
        self._weights: dict[str, Floats] = {name: np.zeros(()) for name in start}

    def add(self, update: Weights, weight: float, by_cluster: Sequence[float] = ()) -> None:
        """`by_cluster` weighs the cluster adapters, and `weight` all the rest."""
        for name, value in update.items():
            own = np.reshape(by_cluster, (-1, 1, 1)) if is_per_cluster(name) else weight
            self._sums[name] += own * (value.astype(np.float64) - self._start[name])
            self._weights[name] = self._weights[name] + own

    def result(self) -> Weights:
        """A cluster adapter that no site trained stays as it was."""
        moved = {}
        for name, weight in self._weights.items():
            change = self._sums[name] / np.where(weight > 0, weight, 1)
            moved[name] = np.asarray(self._start[name] + change, np.float32)
        return moved


def fits(update: Weights, model: Weights) -> bool:
    return update.keys() == model.keys() and all(
        value.shape == model[name].shape and np.isfinite(value).all()
        for name, value in update.items()
    )
