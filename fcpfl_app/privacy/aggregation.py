"""The one aggregator. Whatever the coordinator combines is a sum over sites."""

from collections.abc import Iterable, Mapping

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.privacy.release import WEIGHT

Shapes = Mapping[str, tuple[int, ...]]


class Aggregator:
    """Adds the sites' terms as they come, so that none has to be kept."""

    def __init__(self, shapes: Shapes) -> None:
        self.sums: Weights = {name: np.zeros(shape) for name, shape in shapes.items()}

    def add(self, terms: Iterable[tuple[str, Floats]]) -> None:
        for name, term in terms:
            self.sums[name] += term


def shapes_of(arrays: Weights) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def total(contributions: Iterable[Weights], shapes: Shapes) -> Weights:
    aggregator = Aggregator(shapes)
    for arrays in contributions:
        aggregator.add(arrays.items())
    return aggregator.sums


def conforms(arrays: Weights, shapes: Shapes) -> bool:
    """Whether these are exactly the arrays named, and finite."""
    return shapes_of(arrays) == shapes and all(np.isfinite(a).all() for a in arrays.values())


def weight_of(update: Weights) -> float:
    return float(update[WEIGHT][0])


def weighs_at_most(update: Weights, most: float) -> bool:
    return WEIGHT in update and update[WEIGHT].shape == (1,) and 0 < weight_of(update) <= most


def without_weight(update: Weights) -> Weights:
    return {name: array for name, array in update.items() if name != WEIGHT}


class Average:
    """Eq. 6: the start, plus the sum of `weight * (trained - start)` over the sum of `weight`."""

    def __init__(self, start: Weights) -> None:
        self._start = start
        self._aggregator = Aggregator(shapes_of(start) | {WEIGHT: (1,)})

    def add(self, update: Weights) -> None:
        weight = weight_of(update)
        self._aggregator.add([(WEIGHT, update[WEIGHT])])
        self._aggregator.add(
            (name, weight * (update[name].astype(np.float64) - start))
            for name, start in self._start.items()
        )

    def add_terms(self, terms: Weights) -> None:
        """Updates that the sites have multiplied out, and that are summed already."""
        self._aggregator.add(terms.items())

    def result(self) -> Weights:
        """The start, if nothing was added."""
        sums = self._aggregator.sums
        weight = weight_of(sums) or 1.0
        return {
            name: np.asarray(start + sums[name] / weight, np.float32)
            for name, start in self._start.items()
        }
