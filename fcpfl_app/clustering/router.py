"""A router maps utterances to an N x c matrix that is all ones, one-hot or fuzzy."""

from typing import Annotated

import numpy as np
from pydantic import Field

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Features, Floats, Items, Share, Value
from fcpfl_app.clustering.space import Block, place

Fuzzifier = Annotated[float, Field(gt=1)]


class ClusteringError(InputError):
    """These settings give no usable clusters on this data."""


def shares(squared: Floats, fuzzifier: float | None) -> Floats:
    """Eq. 2, or its one-hot limit when there is no fuzzifier. Clusters are on the first axis."""
    if fuzzifier is None:
        return np.asarray(np.equal.outer(np.arange(len(squared)), squared.argmin(axis=0)), float)
    squared = np.maximum(squared, 1e-30)
    # Relative to the nearest centre, so that the power cannot overflow.
    closeness = (squared.min(axis=0) / squared) ** (1 / (fuzzifier - 1))
    return np.asarray(closeness / closeness.sum(axis=0))


def squared_distances(points: Floats, centres: Floats) -> Floats:
    return np.stack([np.square(points - centre).sum(axis=1) for centre in centres])


def memberships(points: Floats, centres: Floats, fuzzifier: float | None) -> Floats:
    return shares(squared_distances(points, centres), fuzzifier).T


class Router(Value):
    """With no arguments, it sends everything to one model."""

    blocks: Items[Block] = []
    centres: Items[Items[float]] = [[]]
    fuzzifier: Fuzzifier | None = None
    threshold: Share = 0.5

    @property
    def clusters(self) -> int:
        return len(self.centres)

    @property
    def features(self) -> list[str]:
        return [block.name for block in self.blocks]

    def memberships(self, features: Features, count: int) -> Floats:
        if not self.blocks or not count:
            return np.ones((count, self.clusters))
        return memberships(place(self.blocks, features), np.array(self.centres), self.fuzzifier)

    def valid(self, degrees: Floats) -> Floats:
        return np.where(degrees >= self.threshold, degrees, 0.0)

    def fusion_weights(self, degrees: Floats) -> Floats:
        """Eq. 7's renormalised weights. An utterance that is valid nowhere takes its best."""
        weights = self.valid(degrees)
        nowhere = np.flatnonzero(weights.sum(axis=1) == 0)
        weights[nowhere, degrees[nowhere].argmax(axis=1)] = 1.0
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class Evidence(Value):
    information: float
    frequency: float | None = None  # None if the filter dropped the feature
    importance: float | None = None


class Clustering(Value):
    """A router, and how it was arrived at."""

    router: Router = Router()
    xie_beni: dict[int, float] = {}
    selection: dict[str, Evidence] = {}
    profiles: dict[str, list[float | None]] = {}  # each cluster's mean, in the feature's own units
