"""What a model trains on. A model with one output predicts a score, and any other a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats

Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Cases:
    values: Floats  # scaled
    labels: Integers  # all zero where a score is predicted
    speakers: Integers
    classes: int  # in the whole federation, or 1 for a score
    scores: Floats | None = None  # scaled
    counts: Floats | None = None  # of each label, if the weights are not to follow these cases

    def weights(self, exponent: float) -> Floats:
        """(1 / n_c) ^ exponent, scaled to a mean of one."""
        counts = np.bincount(self.labels) if self.counts is None else self.counts
        by_label = np.maximum(counts, 1) ** -float(exponent)
        return np.asarray(by_label[self.labels] / np.average(by_label, weights=counts), np.float32)

    @property
    def targets(self) -> Floats:
        """What the outputs should be: a one-hot row, or the score."""
        if self.scores is not None:
            return self.scores[:, None]
        return np.eye(self.classes, dtype="f")[self.labels]


def softmax(margins: Floats) -> Floats:
    # scipy.special's takes longer to import than a site takes to train.
    raised = np.exp(margins - margins.max(axis=1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))
