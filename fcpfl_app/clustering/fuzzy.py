"""The choice of the cluster count (Eq. 4), the fuzzifier and the threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.clustering.exchanges import Algorithm, request
from fcpfl_app.clustering.queries import MembershipHistogramQuery
from fcpfl_app.clustering.router import ClusteringError, Router, squared_distances
from fcpfl_app.clustering.scaling import Scale
from fcpfl_app.clustering.search import Fit, Key, Schedule, search

FUZZIFIERS = (2.0, 1.8, 1.6, 1.5, 1.4, 1.3, 1.2, 1.1)
PRIMARY_VALID_RATIO = 0.75
_APART = 0.5  # of the gap between the closest k-means centres, which never merge
_THRESHOLDS = np.linspace(1e-3**0.5, 1, 33)[:-1] ** 2  # closer where memberships crowd


@dataclass(frozen=True)
class Partition:
    centres: Floats
    fuzzifier: float
    xie_beni: dict[int, float]  # for each cluster count that was considered
    hard_centres: Floats  # of k-means, with the same count


def too_few(clusters: int, utterances: int) -> ClusteringError:
    return ClusteringError(
        f"The {utterances} utterances take too few distinct feature values, or have too few "
        f"speakers at a site behind each group: too few for {clusters} clusters. Lower clusters, "
        "choose other features, add speakers or lower the sites' min-speakers."
    )


def candidate_counts(clusters: int | None, max_clusters: int, utterances: int) -> list[int]:
    counts = [clusters] if clusters else [*range(2, max(2, min(max_clusters, utterances // 2)) + 1)]
    if counts[0] > utterances:
        raise too_few(counts[0], utterances)
    return counts


def _closest(fit: Fit) -> float:
    """The squared distance between the closest two centres."""
    squared = squared_distances(fit.centres, fit.centres)
    return float(squared[np.triu_indices(len(squared), 1)].min())


def xie_beni(fit: Fit, utterances: int) -> float:
    return fit.objective / (utterances * _closest(fit))


def partition(
    scales: Sequence[Scale],
    counts: Sequence[int],
    fuzzifier: float | None,
    schedule: Schedule,
    seed: int,
) -> Algorithm[Partition]:
    """None means automatic. All counts share one fuzzifier, so that their indices compare."""
    fuzzifiers, utterances = [fuzzifier] if fuzzifier else FUZZIFIERS, scales[0].utterances
    if list(counts) == [1]:
        mean = np.zeros((1, sum(scale.block.width for scale in scales)))
        return Partition(mean, fuzzifiers[0], {}, mean)
    fits = yield from search(scales, counts, fuzzifiers, schedule, seed)
    hard = _worth_comparing(fits, counts, utterances)
    for m in fuzzifiers:
        apart = {
            count: fit
            for count, reference in hard.items()
            if (fit := fits.get((count, m))) and _closest(fit) >= _APART**2 * _closest(reference)
        }
        if len(apart) == len(hard):
            break
    if not apart:
        if not any((count, m) in fits for count in hard):
            raise too_few(counts[0], utterances)
        cure = 'Set fuzzifier = "auto" or lower it' if fuzzifier else "Choose other features"
        raise ClusteringError(
            f"With fuzzifier {m:g} the cluster centres merge, so the memberships would say "
            f"nothing. {cure}, or lower clusters."
        )
    index = {count: xie_beni(fit, utterances) for count, fit in apart.items()}
    best = min(index, key=index.__getitem__)
    return Partition(apart[best].centres, m, index, hard[best].centres)


def _worth_comparing(
    fits: Mapping[Key, Fit], counts: Sequence[int], utterances: int
) -> dict[int, Fit]:
    hard = {count: fits[count, None] for count in counts if (count, None) in fits}
    if not hard:
        raise too_few(counts[0], utterances)
    # Xie-Beni falls to zero as c nears the number of distinct points, where k-means is exact.
    exact = [count for count, fit in hard.items() if fit.objective < 1e-9 * utterances]
    most = max(min(hard), min(exact) // 2) if exact else max(hard)
    return {count: fit for count, fit in hard.items() if count <= most}


def threshold(router: Router, chosen: float | None, utterances: int) -> Algorithm[float]:
    """Unless one is chosen, the M at which utterances over (utterance, cluster) pairs is 0.75."""
    edges = [chosen] if chosen else _THRESHOLDS.tolist()
    counts = (yield from request(MembershipHistogramQuery(router=router, edges=edges)))["counts"]
    reaching = np.cumsum(counts[::-1])[::-1][1:]
    if not reaching[0]:
        raise ClusteringError(
            f"No membership reaches membership-threshold {edges[0]:g} for enough speakers, so "
            'nothing would be trained. Lower it, or set it to "auto".'
        )
    pairs = utterances / PRIMARY_VALID_RATIO
    return chosen or float(np.interp(-pairs, -reaching, edges))
