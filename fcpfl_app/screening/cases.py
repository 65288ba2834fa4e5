"""What a classifier trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats

Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Cases:
    values: Floats  # scaled
    labels: Integers
    speakers: Integers
    classes: int  # in the whole federation

    def weights(self, exponent: float) -> Floats:
        """(1 / n_c) ^ exponent, scaled to a mean of one."""
        weights = np.bincount(self.labels)[self.labels] ** -float(exponent)
        return np.asarray(weights / weights.mean(), np.float32)


def softmax(margins: Floats) -> Floats:
    # scipy.special's takes longer to import than a site takes to train.
    raised = np.exp(margins - margins.max(axis=1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))
