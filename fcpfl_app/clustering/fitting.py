"""Fitting a study's routers from sums, whoever holds the utterances."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fcpfl_app.base.values import Floats, Value
from fcpfl_app.clustering import fuzzy, selection
from fcpfl_app.clustering.exchanges import Algorithm, Ask, request, run, together
from fcpfl_app.clustering.queries import ProfileQuery
from fcpfl_app.clustering.router import Clustering, ClusteringError, Evidence, Router
from fcpfl_app.clustering.scaling import Scale, measure
from fcpfl_app.clustering.search import Schedule, search

# A fuzzy router, or the feature on which a hard router clusters.
Kind = Literal["fuzzy", "blended", "selected", "embedding", "chardiv"]


@dataclass(frozen=True)
class Budget:
    """How the exchanges are shared out among the stages."""

    rough: Schedule  # for the soft labels
    newton_steps: int
    final: Schedule
    named: Schedule  # in place of those three, if the features are named
    raw: Schedule  # alongside the others

    @property
    def exchanges(self) -> int:
        """With one each for the moments, for Eq. 8, and for the threshold and profiles."""
        searching = sum(s.restarting + s.refining for s in (self.rough, self.final))
        shared = self.newton_steps == 1  # with Eq. 8
        return 3 + self.newton_steps - shared + searching


LONG = Budget(Schedule(3, 7), 6, Schedule(5, 10), Schedule(5, 10), Schedule(8, 16))
# For sums from sites, where each exchange takes seconds and discloses a little more.
SHORT = Budget(Schedule(2, 2), 1, Schedule(1, 4), Schedule(3, 7), Schedule(3, 7))


class Settings(Value):
    """None means automatic."""

    features: tuple[str, ...] | None
    clusters: int | None
    max_clusters: int
    fuzzifier: float | None
    threshold: float | None
    seed: int
    blended_on: tuple[str, ...]  # a blend's features, unless `features` names some
    short: bool = False

    @property
    def budget(self) -> Budget:
        return SHORT if self.short else LONG


@dataclass(frozen=True)
class FeatureCatalogue:
    """The features that can be asked about."""

    widths: Mapping[str, int]  # how many values each has
    candidates: tuple[str, ...]  # those among which the selection chooses
    acoustic: tuple[str, ...]  # those that need no backbone


@dataclass(frozen=True)
class _Chosen:
    scales: list[Scale]
    partition: fuzzy.Partition
    evidence: dict[str, Evidence]


def features_needed(
    settings: Settings, kinds: Collection[Kind], catalogue: FeatureCatalogue
) -> list[str]:
    """All that `fit` can ask about."""
    raw = [kind for kind in kinds if kind in ("embedding", "chardiv")]
    return sorted(
        {
            *catalogue.acoustic,
            *raw,
            *(n for kind in kinds for n in _candidates(settings, kind, catalogue)),
        }
    )


def _candidates(settings: Settings, kind: Kind, catalogue: FeatureCatalogue) -> tuple[str, ...]:
    return settings.features or (settings.blended_on if kind == "blended" else catalogue.candidates)


def fit(
    ask: Ask, settings: Settings, kinds: Collection[Kind], catalogue: FeatureCatalogue
) -> dict[Kind, Clustering]:
    """The routers of these kinds, within the budget of calls. None sways another."""
    return run(_fit(settings, sorted(set(kinds)), catalogue), ask)


def _fit(
    settings: Settings, kinds: list[Kind], catalogue: FeatureCatalogue
) -> Algorithm[dict[Kind, Clustering]]:
    raw = [kind for kind in kinds if kind in ("embedding", "chardiv")]
    algorithms: dict[str, Algorithm[Any]] = {name: _raw(name, settings, catalogue) for name in raw}
    # Hard methods get FCPFL's number of clusters, and so as many models as it has.
    if {"fuzzy", "selected"} & set(kinds) or (raw and not settings.clusters):
        algorithms["chosen"] = _choose(settings, catalogue)
    if "blended" in kinds:
        own = settings.model_copy(update={"features": _candidates(settings, "blended", catalogue)})
        algorithms["blended"] = _choose(own, catalogue)
    found = yield from together(algorithms)
    closing: dict[Kind, Algorithm[Clustering]] = {}
    for kind in kinds:
        chosen = found.get("blended" if kind == "blended" else "chosen")
        if kind in raw:
            scale, centres = found[kind]
            count = settings.clusters or len(found["chosen"].partition.centres)
            if count not in centres:
                raise ClusteringError(
                    f"Too few speakers differ in {kind} to fill {count} clusters. Lower clusters, "
                    f"or leave out the methods that cluster on {kind}."
                )
            router = Router(blocks=[scale.block], centres=centres[count].tolist())
        else:
            assert chosen
            router = _router(chosen.scales, chosen.partition, kind)
        # The acoustic features need no backbone, so they always describe the clusters.
        known = {*catalogue.acoustic, *_candidates(settings, kind, catalogue)}
        described = [
            name for name in catalogue.candidates if catalogue.widths[name] == 1 and name in known
        ]
        closing[kind] = _close(router, described, chosen, settings.threshold)
    return (yield from together(closing))


def _close(
    router: Router, described: list[str], chosen: _Chosen | None, threshold: float | None
) -> Algorithm[Clustering]:
    algorithms: dict[str, Algorithm[Any]] = {"profiles": _profiles(router, described)}
    if not (router.fuzzifier and chosen):
        return Clustering(router=router, profiles=(yield from algorithms["profiles"]))
    algorithms["threshold"] = fuzzy.threshold(router, threshold, chosen.scales[0].utterances)
    closed = yield from together(algorithms)
    return Clustering(
        router=router.model_copy(update={"threshold": closed["threshold"]}),
        xie_beni=chosen.partition.xie_beni,
        selection=chosen.evidence,
        profiles=closed["profiles"],
    )


def _router(scales: list[Scale], partition: fuzzy.Partition, kind: Kind) -> Router:
    blocks = [scale.block for scale in scales]
    if kind == "selected":
        return Router(blocks=blocks, centres=partition.hard_centres.tolist())
    return Router(blocks=blocks, centres=partition.centres.tolist(), fuzzifier=partition.fuzzifier)


def _choose(settings: Settings, catalogue: FeatureCatalogue) -> Algorithm[_Chosen]:
    names, seed = settings.features or catalogue.candidates, settings.seed
    scales = yield from together(
        {n: measure(n, catalogue.widths[n], standardise=True) for n in names}
    )
    utterances, evidence = scales[names[0]].utterances, dict[str, Evidence]()
    counts = fuzzy.candidate_counts(settings.clusters, settings.max_clusters, utterances)
    known = [scale for scale in scales.values() if scale.known]
    budget, last = settings.budget, settings.budget.named
    if settings.features is None:
        # The user's count and fuzzifier are for the selected features, and do not sway the choice.
        every = fuzzy.candidate_counts(None, settings.max_clusters, utterances)
        rough = yield from fuzzy.partition(known, every, None, budget.rough, seed)
        best, evidence = yield from selection.select(
            _router(known, rough, "fuzzy"), utterances, seed, budget.newton_steps
        )
        known, last = [scales[name] for name in best], budget.final
    elif unknown := [name for name in names if not scales[name].known]:
        raise ClusteringError(
            f"{unknown[0]} is undefined in these recordings, or defined for too few speakers. "
            "Choose other features."
        )
    final = yield from fuzzy.partition(known, counts, settings.fuzzifier, last, seed)
    return _Chosen(known, final, evidence)


def _raw(
    name: str, settings: Settings, catalogue: FeatureCatalogue
) -> Algorithm[tuple[Scale, dict[int, Floats]]]:
    """K-means for every count that FCPFL may choose, so as not to wait for its choice."""
    scale = yield from measure(name, catalogue.widths[name], standardise=False)
    counts = fuzzy.candidate_counts(settings.clusters, settings.max_clusters, scale.utterances)
    if counts == [1]:
        return scale, {1: np.zeros((1, catalogue.widths[name]))}
    fits = yield from search([scale], counts, [], settings.budget.raw, settings.seed)
    return scale, {count: found.centres for (count, _), found in fits.items()}


def _profiles(router: Router, names: list[str]) -> Algorithm[dict[str, list[float | None]]]:
    found = yield from request(ProfileQuery(router=router, described=names))
    return {
        name: [float(s / w) if w else None for s, w in zip(sums, weights, strict=True)]
        for name, sums, weights in zip(names, found["sums"], found["weights"], strict=True)
    }
