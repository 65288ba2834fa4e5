"""Fitting a router to the coordinator's utterances."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.clustering import fuzzy, selection, space
from fcpfl_app.clustering.router import Clustering, ClusteringError, Evidence, Router, memberships
from fcpfl_app.features.names import ELEVEN, Features
from fcpfl_app.values import Value


class Settings(Value):
    """None means automatic."""

    features: tuple[str, ...] | None
    clusters: int | None
    max_clusters: int
    fuzzifier: float | None
    threshold: float | None
    seed: int


def fit_fuzzy(features: Features, settings: Settings) -> Clustering:
    def cluster(
        blocks: Sequence[space.Block], count: int | None, fuzzifier: float | None
    ) -> fuzzy.Partition:
        points = space.place(blocks, features)
        return fuzzy.partition(points, count, settings.max_clusters, fuzzifier, settings.seed)

    blocks = {n: space.standardised(n, features[n]) for n in settings.features or ELEVEN}
    names, evidence = list(blocks), dict[str, Evidence]()
    if settings.features is None:
        # The user's count and fuzzifier are for the selected features, and do not sway the choice.
        rough = cluster(list(blocks.values()), None, None)
        placed = {name: block.place(features[name]) for name, block in blocks.items()}
        labels = memberships(np.hstack(list(placed.values())), rough.centres, rough.fuzzifier)
        names, evidence = selection.select(placed, labels, settings.seed)
    chosen = [blocks[name] for name in names]
    final = cluster(chosen, settings.clusters, settings.fuzzifier)
    degrees = memberships(space.place(chosen, features), final.centres, final.fuzzifier)
    router = Router(
        blocks=chosen,
        centres=final.centres.tolist(),
        fuzzifier=final.fuzzifier,
        threshold=settings.threshold or fuzzy.automatic_threshold(degrees),
    )
    if not router.training_weights(degrees).any():
        raise ClusteringError(
            f"No membership reaches membership-threshold {router.threshold:g}, so nothing would "
            'be trained. Lower it, or set it to "auto".'
        )
    return Clustering(
        router=router,
        xie_beni=final.xie_beni,
        selection=evidence,
        profiles=_profiles(router, features),
    )


def fit_hard(
    features: Features, blocks: Sequence[space.Block], clusters: int, seed: int
) -> Clustering:
    centres = fuzzy.hard_centres(space.place(blocks, features), clusters, seed)
    router = Router(blocks=list(blocks), centres=centres[np.lexsort(centres.T[::-1])].tolist())
    return Clustering(router=router, profiles=_profiles(router, features))


def _profiles(router: Router, features: Features) -> dict[str, list[float | None]]:
    degrees = router.memberships(features, len(next(iter(features.values()))))
    profiles: dict[str, list[float | None]] = {}
    for name, values in features.items():
        if values.shape[1] == 1:
            defined = ~np.isnan(values[:, 0])
            sums, totals = values[defined, 0] @ degrees[defined], degrees[defined].sum(axis=0)
            profiles[name] = [s / t if t else None for s, t in zip(sums, totals, strict=True)]
    return profiles
