"""A site's recordings as one matrix, with each speaker in one fold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.screening import scaling
from fcpfl_app.screening.cases import Cases, Integers
from fcpfl_app.screening.names import FeatureSet

TEST = -1  # in place of a fold


def folds_of(rows: Sequence[Row], count: int, seed: int) -> dict[str, int]:
    """Each site deals its training speakers out label by label, so that the folds are alike."""
    folds: dict[str, int] = {}
    dealt = Counter[str]()
    training = (row for row in rows if row.split == "train")
    for row in sorted(training, key=lambda r: (r.site, r.label, seeds.derive(seed, r.speaker))):
        if row.speaker not in folds:
            folds[row.speaker] = dealt[row.site] % count
            dealt[row.site] += 1
    return folds


@dataclass(frozen=True)
class Table:
    values: Floats
    labels: Integers
    speakers: Integers
    folds: Integers
    augmented: NDArray[np.bool_]
    scores: Floats  # all zero where labels are predicted

    def training(self, held_out: int) -> NDArray[np.bool_]:
        return np.asarray((self.folds != TEST) & (self.folds != held_out))

    def scored(self, fold: int) -> NDArray[np.bool_]:
        return np.asarray((self.folds == fold) & ~self.augmented)

    def people(self, rows: NDArray[np.bool_]) -> int:
        return len(np.unique(self.speakers[rows]))

    def moments(self, name: FeatureSet, classes: int) -> Weights:
        """Of the training rows' features, and of what is predicted from them."""
        rows = self.training(TEST)
        found, scores = scaling.moments(self.values[rows], name), self.scores[rows]
        if classes == 1:
            return found | {scaling.SCORE: np.array([scores.sum(), np.square(scores).sum()])}
        return found | {scaling.LABELS: np.bincount(self.labels[rows], None, classes).astype(float)}

    def cases(
        self, rows: NDArray[np.bool_], scaler: Weights, classes: int, weigh_alike: bool = False
    ) -> Cases:
        """With `weigh_alike`, a label's weight follows the scaler's counts and not these rows'."""
        counts = scaler.get(scaling.LABELS) if weigh_alike else None
        values = scaling.apply(scaler, self.values[rows])
        scores = scaling.scaled_scores(scaler, self.scores[rows]) if classes == 1 else None
        return Cases(values, self.labels[rows], self.speakers[rows], classes, scores, counts)
