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

    def training(self, held_out: int) -> NDArray[np.bool_]:
        return np.asarray((self.folds != TEST) & (self.folds != held_out))

    def scored(self, fold: int) -> NDArray[np.bool_]:
        return np.asarray((self.folds == fold) & ~self.augmented)

    def people(self, rows: NDArray[np.bool_]) -> int:
        return len(np.unique(self.speakers[rows]))

    def cases(self, rows: NDArray[np.bool_], scaler: Weights, classes: int) -> Cases:
        values = scaling.apply(scaler, self.values[rows])
        return Cases(values, self.labels[rows], self.speakers[rows], classes)
