"""What models say of the rows that they were not trained on."""

from collections.abc import Mapping

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.screening import scaling
from fcpfl_app.screening.cases import Integers
from fcpfl_app.screening.learners import LEARNERS
from fcpfl_app.screening.names import Model
from fcpfl_app.screening.table import Table


def held_out(
    table: Table, kind: Model, by_fold: Mapping[int, Weights], scaler: Weights, outputs: int
) -> tuple[Integers, Floats]:
    """The rows of each fold in turn, and their margins under that fold's model."""
    rows = [np.flatnonzero(table.scored(fold)) for fold in by_fold]
    margins = [
        LEARNERS[kind].margins(model, scaling.apply(scaler, table.values[own]), outputs)
        for model, own in zip(by_fold.values(), rows, strict=True)
    ]
    return np.concatenate(rows), np.concatenate(margins)
