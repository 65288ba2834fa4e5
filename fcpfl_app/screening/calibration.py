"""Probabilities that mean what they say, fitted to held-out margins from sums alone.

It is a multinomial logistic regression with one slope and an offset for each label. The slope
undoes overconfidence, and the offsets undo the weight that training gives to rare labels.
"""

from collections.abc import Callable

import numpy as np

from fcpfl_app.base.values import Floats, Items, NonNegative, Share, Value, Weights
from fcpfl_app.screening.cases import Integers, softmax

_STEPS, _SETTLED = 12, 1e-2  # Newton's. The error after a step is about the square of its length.
_RIDGE = 0.1  # keeps the fit finite when the folds are told apart perfectly


class Calibration(Value):
    slope: NonNegative
    offsets: Items[float]
    thresholds: Items[Share]  # above which each label is flagged

    def apply(self, margins: Floats) -> Floats:
        return softmax(self.slope * margins.astype(float) + self.offsets)


def derivatives(point: Floats, margins: Floats, labels: Integers) -> Weights:
    """Of the summed log loss. `point` is the slope, and then the offsets."""
    classes = margins.shape[1]
    chances = softmax(point[0] * margins + point[1:])
    inputs = np.dstack([margins, np.broadcast_to(np.eye(classes), (*margins.shape, classes))])
    centred = inputs - np.einsum("rc,rcp->rp", chances, inputs)[:, None]
    return {
        "gradient": -centred[np.arange(len(labels)), labels].sum(axis=0),
        "hessian": np.einsum("rc,rcp,rcq->pq", chances, centred, centred),
    }


def fit(summed: Callable[[Floats], Weights], counts: Floats) -> Calibration:
    """`summed` gives the derivatives at a point. `counts` are the labels' in training."""
    shares = (counts + 0.5) / (counts + 0.5).sum()
    start = point = np.r_[0.0, np.log(shares)]
    for _ in range(_STEPS):
        sums = summed(point)
        curvature = sums["hessian"] + _RIDGE * np.eye(len(point))
        step = np.linalg.solve(curvature, sums["gradient"] + _RIDGE * (point - start))
        point = point - step
        if np.abs(step).max() < _SETTLED:
            break
    if point[0] < 0:  # it did worse than chance on the folds, so only the shares are known
        point = start
    # For calibrated probabilities, a label's share maximises sensitivity plus specificity.
    return Calibration(slope=point[0], offsets=point[1:].tolist(), thresholds=shares.tolist())
