"""Fitting a study's routers from sums, whoever holds the utterances."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fcpfl_app.clustering import fuzzy, selection
from fcpfl_app.clustering.exchanges import Ask, Talk, hold, request, together
from fcpfl_app.clustering.questions import Profile
from fcpfl_app.clustering.router import Clustering, ClusteringError, Evidence, Router
from fcpfl_app.clustering.scaling import Scale, measure
from fcpfl_app.clustering.search import Schedule, search
from fcpfl_app.features.names import ACOUSTIC, ELEVEN
from fcpfl_app.method import Method
from fcpfl_app.values import Floats, Value

# A fuzzy router, or the feature on which a hard router clusters.
Kind = Literal["fuzzy", "blended", "selected", "embedding", "chardiv"]

# Unless features are named. It needs no pass through the backbone, so a blend transcribes in one.
_BLENDED_ON = ("mfcc",)
ROUGH, FINAL = Schedule(3, 7), Schedule(5, 10)
_RAW = Schedule(8, 16)  # alongside the others
# One each for the moments, for Eq. 8, and for the threshold and profiles.
MOST_EXCHANGES = 3 + selection.NEWTON_STEPS + sum(s.restarting + s.refining for s in (ROUGH, FINAL))


class Settings(Value):
    """None means automatic."""

    features: tuple[str, ...] | None
    clusters: int | None
    max_clusters: int
    fuzzifier: float | None
    threshold: float | None
    seed: int


@dataclass(frozen=True)
class _Chosen:
    scales: list[Scale]
    partition: fuzzy.Partition
    evidence: dict[str, Evidence]


def kind_of(method: Method) -> Kind | None:
    if method.routing == "single":
        return None
    return method.feature if method.routing == "hard" else method.routing


def widths_of(backbone_config: Mapping[str, Any]) -> dict[str, int]:
    """How many values each feature has."""
    wide = {"embedding": backbone_config["hidden_size"], "chardiv": backbone_config["vocab_size"]}
    return dict.fromkeys(ELEVEN, 1) | {"mfcc": 13} | wide


def features_needed(settings: Settings, kinds: Collection[Kind]) -> list[str]:
    """All that `fit` can ask about."""
    raw = [kind for kind in kinds if kind in ("embedding", "chardiv")]
    return sorted({*ACOUSTIC, *raw, *(n for kind in kinds for n in _candidates(settings, kind))})


def _candidates(settings: Settings, kind: Kind) -> tuple[str, ...]:
    return settings.features or (_BLENDED_ON if kind == "blended" else ELEVEN)


def fit(
    ask: Ask, settings: Settings, kinds: Collection[Kind], widths: Mapping[str, int]
) -> dict[Kind, Clustering]:
    """The routers of these kinds, in at most `MOST_EXCHANGES` calls. None sways another."""
    return hold(_fit(settings, sorted(set(kinds)), widths), ask)


def _fit(
    settings: Settings, kinds: list[Kind], widths: Mapping[str, int]
) -> Talk[dict[Kind, Clustering]]:
    raw = [kind for kind in kinds if kind in ("embedding", "chardiv")]
    talks: dict[str, Talk[Any]] = {name: _raw(name, settings, widths) for name in raw}
    # Hard methods get FCPFL's number of clusters, and so as many models as it has.
    if {"fuzzy", "selected"} & set(kinds) or (raw and not settings.clusters):
        talks["chosen"] = _choose(settings, widths)
    if "blended" in kinds:
        own = settings.model_copy(update={"features": _candidates(settings, "blended")})
        talks["blended"] = _choose(own, widths)
    found = yield from together(talks)
    closing: dict[Kind, Talk[Clustering]] = {}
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
        known = {*ACOUSTIC, *_candidates(settings, kind)}
        described = [name for name in ELEVEN if widths[name] == 1 and name in known]
        closing[kind] = _close(router, described, chosen, settings.threshold)
    return (yield from together(closing))


def _close(
    router: Router, described: list[str], chosen: _Chosen | None, threshold: float | None
) -> Talk[Clustering]:
    talks: dict[str, Talk[Any]] = {"profiles": _profiles(router, described)}
    if not (router.fuzzifier and chosen):
        return Clustering(router=router, profiles=(yield from talks["profiles"]))
    talks["threshold"] = fuzzy.threshold(router, threshold, chosen.scales[0].utterances)
    closed = yield from together(talks)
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
    centres, blended = partition.centres.tolist(), kind == "blended"
    return Router(blocks=blocks, centres=centres, fuzzifier=partition.fuzzifier, blended=blended)


def _choose(settings: Settings, widths: Mapping[str, int]) -> Talk[_Chosen]:
    names, seed = settings.features or ELEVEN, settings.seed
    scales = yield from together({n: measure(n, widths[n], standardise=True) for n in names})
    utterances, evidence = scales[names[0]].utterances, dict[str, Evidence]()
    counts = fuzzy.candidate_counts(settings.clusters, settings.max_clusters, utterances)
    known = [scale for scale in scales.values() if scale.known]
    if settings.features is None:
        # The user's count and fuzzifier are for the selected features, and do not sway the choice.
        every = fuzzy.candidate_counts(None, settings.max_clusters, utterances)
        rough = yield from fuzzy.partition(known, every, None, ROUGH, seed)
        best, evidence = yield from selection.select(
            _router(known, rough, "fuzzy"), utterances, seed
        )
        known = [scales[name] for name in best]
    elif unknown := [name for name in names if not scales[name].known]:
        raise ClusteringError(
            f"{unknown[0]} is undefined in these recordings, or defined for too few speakers. "
            "Choose other features."
        )
    final = yield from fuzzy.partition(known, counts, settings.fuzzifier, FINAL, seed)
    return _Chosen(known, final, evidence)


def _raw(
    name: str, settings: Settings, widths: Mapping[str, int]
) -> Talk[tuple[Scale, dict[int, Floats]]]:
    """K-means for every count that FCPFL may choose, so as not to wait for its choice."""
    scale = yield from measure(name, widths[name], standardise=False)
    counts = fuzzy.candidate_counts(settings.clusters, settings.max_clusters, scale.utterances)
    if counts == [1]:
        return scale, {1: np.zeros((1, widths[name]))}
    fits = yield from search([scale], counts, [], _RAW, settings.seed)
    return scale, {count: found.centres for (count, _), found in fits.items()}


def _profiles(router: Router, names: list[str]) -> Talk[dict[str, list[float | None]]]:
    found = yield from request(Profile(router=router, described=names))
    return {
        name: [float(s / w) if w else None for s, w in zip(sums, weights, strict=True)]
        for name, sums, weights in zip(names, found["sums"], found["weights"], strict=True)
    }
