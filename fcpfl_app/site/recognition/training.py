"""A site's memberships, and its round of training."""

import numpy as np

from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.speakers import similar_ids
from fcpfl_app.corpus.splits import grouped
from fcpfl_app.privacy.minimum import speakers_in
from fcpfl_app.privacy.release import Contribution, halved, weighted
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.recognition import RouteReply, RouteRequest, TrainReply, TrainRequest
from fcpfl_app.recognition import noisy_training, training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships, usage_of
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.recognition import models
from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.site.recognition.loaded import runner_for
from fcpfl_app.speech.runner import Runner


def _speakers_behind(weights: Floats, data: SiteData) -> int:
    return speakers_in(data.splits["train"][index] for index in np.flatnonzero(weights))


def training_weights(layout: Layout, shares: Floats, data: SiteData) -> Floats:
    """From the memberships. A cluster with too few of the site's speakers is not trained here."""
    weights = layout.training_weights(shares)
    for column in weights.T:
        if not data.node.minimum.met(_speakers_behind(column, data)):
            column[:] = 0
    if layout.mixes_adapters:  # rows sum to 1, so a shortfall would give a withheld share away
        totals = weights.sum(axis=1, keepdims=True)
        weights /= np.where(totals > 0, totals, 1)
    return weights


def _by_cluster(request: RouteRequest | TrainRequest, data: SiteData) -> Floats:
    router, clips = request.layout.router, [utterance.clip for utterance in data.splits["train"]]
    if router.features:
        shares = memberships(runner_for(request.spec.model, data), router, clips)
    else:  # the backbone need not be loaded
        shares = router.memberships({}, len(clips))
    return training_weights(request.layout, shares, data)


def route(request: RouteRequest, data: SiteData) -> Draft:
    usage = usage_of(_by_cluster(request, data))
    return Draft(RouteReply(site=request.site, **usage))


def train(request: TrainRequest, data: SiteData, runner: Runner, parts: Parts) -> Draft:
    if request.noise and "site" not in request.layout.owners:
        return _train_with_noise(request, data, runner, parts)
    layout, recipe, utterances = request.layout, request.recipe, data.splits["train"]
    by_cluster, parts = _by_cluster(request, data), models.with_own(request, data, parts)
    everyone: Floats = np.ones(len(utterances))
    summed = by_cluster.sum(axis=0)
    trained: Parts = {}
    loss = total = 0.0
    for network, seed in sorted(request.seeds.items()):
        weights, mix = layout.for_network(by_cluster, network)
        if not weights.any():  # under masks, the coordinator cannot know which to leave out
            continue
        weights = everyone if request.trains_on_all else weights
        examples = training.examples_of(runner, utterances, weights, recipe.trim_silence, mix)
        start = layout.join(parts, network)
        longer = training.lengthened(recipe, examples, request.fewest_steps)
        result = training.train(runner.recogniser, start, examples, longer, seed)
        trained |= layout.split(result.weights, network)
        loss, total = loss + result.loss, total + float(weights.sum())

    def contribution(part: Part) -> Contribution:
        """Eq. 6: a cluster's part counts by its summed memberships."""
        behind, weight = everyone, float(len(utterances))
        if part.owner == "cluster":
            behind, weight = by_cluster[:, part.number], float(summed[part.number])
        leaving = halved(trained[part]) if request.half else trained[part]
        update = weighted(leaving, 1.0 if request.averaging == "equal" else weight)
        return Contribution(update, _speakers_behind(behind, data))

    if own := {part: weights for part, weights in trained.items() if not part.may_leave}:
        # The round that it started from stays too, since the coordinator may ask again.
        keep = (request.own_round, request.best_own_round)
        models.own_store(request, data).save(request.round, own, keep)
    if (
        request.noise
    ):  # the site's own model needs none, but its loss would be outside the guarantee
        loss = total = 0.0
    return Draft(
        TrainReply(site=request.site, loss=loss, weight=total),
        {part: contribution(part) for part in trained if part not in own},
    )


def _train_with_noise(request: TrainRequest, data: SiteData, runner: Runner, parts: Parts) -> Draft:
    """No loss leaves, since it would need noise of its own."""
    noise, recipe = request.noise, request.recipe
    people = similar_ids([utterance.row for utterance in data.splits["train"]])
    patients = grouped(data.splits["train"], lambda utterance: people[utterance.row.speaker])
    reply = TrainReply(site=request.site, loss=0.0, weight=0.0)
    if not (noise and data.node.minimum.met(len(people))):
        return Draft(reply)

    def train() -> Weights:
        examples = [
            training.examples_of(runner, own, [1.0] * len(own), recipe.trim_silence)
            for own in patients
        ]
        start, seed = parts[SHARED], request.seeds[0]
        return noisy_training.train(runner.recogniser, start, examples, recipe, seed, noise)

    trained = data.node.budget(request).once(request, parts, 1, train)
    update = weighted(trained, 1.0 if request.averaging == "equal" else len(patients))
    return Draft(reply, {SHARED: Contribution(update, len(people))})
