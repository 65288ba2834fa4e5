"""From features in their own units to the space in which distances are taken."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.features.names import Features
from fcpfl_app.values import Floats, Value

EMBEDDING_COMPONENTS = 8
_LIMIT = 4.0  # in standard deviations: one odd recording must not claim a cluster


class Block(Value):
    """One feature, of one or several values."""

    name: str
    mean: list[float]
    components: list[list[float]] | None = None
    deviation: list[float] | None = None

    def place(self, values: Floats) -> Floats:
        centred = np.nan_to_num(values - np.array(self.mean))  # an undefined value is average
        if self.components is not None:
            centred = centred @ np.array(self.components).T
        if self.deviation is None:
            return np.asarray(centred)
        standard = np.clip(centred / np.array(self.deviation), -_LIMIT, _LIMIT)
        # Each block gets a total variance of one, so 13 MFCCs do not drown a single value.
        return np.asarray(standard / np.sqrt(len(self.deviation)))


def standardised(name: str, values: Floats) -> Block:
    defined = ~np.isnan(values)
    mean = np.nansum(values, axis=0) / np.maximum(defined.sum(axis=0), 1)
    centred = np.nan_to_num(values - mean)
    components = None
    if name == "embedding":
        _, strength, directions = np.linalg.svd(centred, full_matrices=False)
        rank = max(1, int((strength > 1e-6 * strength[0]).sum()))
        components = directions[: min(EMBEDDING_COMPONENTS, rank)]
        centred = centred @ components.T
    deviation = centred.std(axis=0)
    return Block(
        name=name,
        mean=mean.tolist(),
        components=None if components is None else components.tolist(),
        deviation=np.where(deviation > 1e-9, deviation, 1.0).tolist(),
    )


def unscaled(name: str, values: Floats) -> Block:
    return Block(name=name, mean=values.mean(axis=0).tolist())


def place(blocks: Sequence[Block], features: Features) -> Floats:
    return np.hstack([block.place(features[block.name]) for block in blocks])
