"""From features in their own units to the space in which distances are taken."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.values import Features, Floats, Items, Positive, Text, Value

_LIMIT = 4.0  # in standard deviations: one odd recording must not claim a cluster


class Block(Value):
    """One feature, of one or several values."""

    name: Text
    mean: Items[float]
    components: Items[Items[float]] | None = None
    deviation: Items[Positive] | None = None

    @property
    def width(self) -> int:
        """How many values it has once placed."""
        return len(self.components or self.mean)

    def place(self, values: Floats) -> Floats:
        centred = np.nan_to_num(values - np.array(self.mean))  # an undefined value is average
        if self.components is not None:
            centred = centred @ np.array(self.components).T
        if self.deviation is None:
            return np.asarray(centred)
        standard = np.clip(centred / np.array(self.deviation), -_LIMIT, _LIMIT)
        # Each block gets a total variance of one, so 13 MFCCs do not drown a single value.
        return np.asarray(standard / np.sqrt(len(self.deviation)))


def place(blocks: Sequence[Block], features: Features) -> Floats:
    return np.hstack([block.place(features[block.name]) for block in blocks])
