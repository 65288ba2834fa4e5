"""Fuzzy c-means (Eq. 1-3), and the choice of c (Eq. 4), the fuzzifier and the threshold."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist, pdist
from skfuzzy.cluster import cmeans
from sklearn.cluster import KMeans

from fcpfl_app.clustering.router import ClusteringError, memberships
from fcpfl_app.values import Floats

FUZZIFIERS = (2.0, 1.8, 1.6, 1.5, 1.4, 1.3, 1.2, 1.1)
PRIMARY_VALID_RATIO = 0.75
_APART = 0.5  # of the gap between the closest k-means centres, which never merge
_LOWEST_THRESHOLD = 1e-3


@dataclass(frozen=True)
class Partition:
    centres: Floats
    fuzzifier: float
    xie_beni: dict[int, float]  # for each cluster count that was considered


def hard_centres(points: Floats, clusters: int, seed: int) -> Floats:
    distinct = len(np.unique(points.round(9), axis=0))
    if distinct < clusters:
        raise ClusteringError(
            f"The coordinator's utterances take {distinct} distinct feature values, too few for "
            f"{clusters} clusters. Lower clusters, choose other features or add server rows."
        )
    fitted = KMeans(clusters, n_init=10, random_state=seed).fit(points)
    return np.asarray(fitted.cluster_centers_)


def fuzzy_centres(points: Floats, start: Floats, fuzzifier: float) -> Floats:
    initial = memberships(points, start, fuzzifier).T
    return np.asarray(cmeans(points.T, len(start), fuzzifier, 1e-7, 1000, init=initial)[0])


def xie_beni(points: Floats, centres: Floats, fuzzifier: float) -> float:
    weights = memberships(points, centres, fuzzifier) ** fuzzifier
    objective = (weights * cdist(points, centres, "sqeuclidean")).sum()
    return float(objective / (len(points) * pdist(centres, "sqeuclidean").min()))


def partition(
    points: Floats, clusters: int | None, max_clusters: int, fuzzifier: float | None, seed: int
) -> Partition:
    """None means automatic. All counts share one fuzzifier, so that their indices compare."""
    if clusters == 1:
        return Partition(points.mean(axis=0, keepdims=True), fuzzifier or FUZZIFIERS[0], {})
    # Xie-Beni falls to zero as c nears the number of distinct points.
    most = min(max_clusters, len(np.unique(points.round(9), axis=0)) // 2)
    counts = [clusters] if clusters else range(2, max(2, most) + 1)
    starts = {count: hard_centres(points, count, seed) for count in counts}
    for m in [fuzzifier] if fuzzifier else FUZZIFIERS:
        fits = {count: fuzzy_centres(points, start, m) for count, start in starts.items()}
        apart = {
            count: centres
            for count, centres in fits.items()
            if pdist(centres).min() >= _APART * pdist(starts[count]).min()
        }
        if len(apart) == len(fits):
            break
    if not apart:
        cure = 'Set fuzzifier = "auto" or lower it' if fuzzifier else "Choose other features"
        raise ClusteringError(
            f"With fuzzifier {m:g} the cluster centres merge, so the memberships would say "
            f"nothing. {cure}, or lower clusters."
        )
    index = {count: xie_beni(points, centres, m) for count, centres in apart.items()}
    best = apart[min(index, key=index.__getitem__)]
    return Partition(best[np.lexsort(best.T[::-1])], m, index)


def automatic_threshold(degrees: Floats) -> float:
    """The M at which utterances over (utterance, cluster) pairs is the paper's 0.75."""
    ranked = np.append(np.sort(degrees, axis=None)[::-1], 0.0)
    pairs = min(round(len(degrees) / PRIMARY_VALID_RATIO), degrees.size)
    # Halfway to the next value, so that rounding cannot move an utterance across it.
    return max(float(ranked[pairs - 1] + ranked[pairs]) / 2, _LOWEST_THRESHOLD)
