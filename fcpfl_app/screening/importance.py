"""Permutation importance, which reads the same for trees and for the MLP."""

from collections.abc import Callable

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.screening.cases import Cases, softmax

_SHUFFLES = 5


def importance(margins: Callable[[Floats], Floats], cases: Cases) -> list[float]:
    """How much the class-balanced log loss, or a score's squared error, rises with each shuffle."""
    random, count = np.random.default_rng(0), len(cases.labels)
    labels, weights = np.tile(cases.labels, _SHUFFLES), np.tile(cases.weights(1.0), _SHUFFLES)
    order = np.concatenate([random.permutation(count) for _ in range(_SHUFFLES)])
    whole = np.tile(cases.values, (_SHUFFLES, 1))

    def loss(values: Floats) -> float:
        if cases.scores is not None:
            return float(np.square(margins(values)[:, 0] - np.tile(cases.scores, _SHUFFLES)).mean())
        right = softmax(margins(values))[np.arange(len(labels)), labels]
        return float(np.mean(-weights * np.log(np.maximum(right, 1e-6))))

    before, found = loss(whole), []
    for column in range(whole.shape[1]):
        shuffled = whole.copy()
        shuffled[:, column] = cases.values[order, column]
        found.append(loss(shuffled) - before)
    return found
