"""The FCPFL strategy (Algorithm 1). Every other method is a special case of it."""

import logging
import math
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.recognition import shipping
from fcpfl_app.coordinator.recognition.regrouping import group_alike
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.privacy import aggregation
from fcpfl_app.protocol.messages import (
    POOLED,
    Envelope,
    RecognitionSpec,
    Score,
    Scores,
    Split,
    Train,
    Update,
    Usage,
)
from fcpfl_app.recognition.method import Method
from fcpfl_app.speech.spec import TrainingSpec

log = logging.getLogger("flwr")


@dataclass(frozen=True)
class Plan:
    method: Method
    setting: RecognitionSpec
    recipe: TrainingSpec
    site_fraction: float
    groupings: list[Grouping]
    seed: int
    head_start: int = 0  # epochs added to the first round, in place of a warm-up


def first_slots(method: Method, sites: list[str], clusters: int) -> dict[str, list[int]]:
    """For each site, which model serves each cluster."""
    own = method.sharing == "site"
    return {
        site: [index * clusters * own + cluster for cluster in range(clusters)]
        for index, site in enumerate(sites)
    }


class FcpflStrategy(Strategy):
    """Holds the cluster models and each site's membership weights.

    Flower's `arrays` carry one model, so they go unused. `config` may name the `clusters` whose
    models travel in this exchange, the `sites` to ask, whether `more` sites follow before the
    average is taken, and the `split` to score.
    """

    def __init__(
        self,
        sites: Cohort,
        plan: Plan,
        router: Router,
        usage: dict[str, Usage],
        models: list[Weights],
        slots: dict[str, list[int]],
        label: str,
    ) -> None:
        self.sites, self.plan, self.router, self._label = sites, plan, router, label
        self.usage, self.models, self.slots = usage, models, slots
        self.scores: dict[str, Scores] = {}
        self._sent: dict[str, list[int]] = {}
        self._scoring: list[str] = []
        self._averages: dict[int, aggregation.Average] = {}
        self._more = False
        self._token = uuid.uuid4().hex

    def summary(self) -> None:
        log.info("%s with %d clusters", self.plan.method.name, self.router.clusters)

    def seat(self, site: str, warm: Weights) -> None:
        """A latecomer takes the shared models, or starts its own from the warm-up."""
        if self.plan.method.sharing == "site":
            self.slots[site] = [len(self.models) + c for c in range(self.router.models)]
            self.models += [warm] * self.router.models
        else:
            self.slots[site] = list(self.slots[min(self.slots)])

    def sample(self, server_round: int) -> list[str]:
        names = sorted(set(self.usage) & {*self.sites.present(), POOLED})
        size = min(len(names), max(1, math.floor(round(self.plan.site_fraction * len(names), 9))))
        random = np.random.default_rng(seeds.derive(self.plan.seed, "sample", server_round))
        return [names[index] for index in sorted(random.choice(len(names), size, replace=False))]

    def idle_clusters(self, server_round: int) -> list[int]:
        """Those for which no sampled site has an utterance. They keep their models."""
        weights = np.sum([self.usage[site].weights for site in self.sample(server_round)], axis=0)
        return [int(cluster) for cluster in np.flatnonzero(weights == 0)]

    def _clusters(self, config: ConfigRecord) -> list[int]:
        named = config.get("clusters")
        return list(map(int, named if isinstance(named, list) else range(self.router.models)))

    def _models_for(self, site: str, clusters: list[int]) -> dict[int, Weights]:
        return {cluster: self.models[self.slots[site][cluster]] for cluster in clusters}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        named, present = config.get("sites"), {*self.sites.present(), POOLED}
        sampled = list(map(str, named)) if isinstance(named, list) else self.sample(server_round)
        self._sent = {
            site: clusters
            for site in sampled
            if site in present
            if (clusters := [c for c in self._clusters(config) if self._held(site, c) > 0])
        }
        self._more = bool(config.get("more"))
        epochs = self.plan.recipe.epochs + self.plan.head_start * (server_round == 1)
        outgoing = []
        for site, clusters in self._sent.items():
            task = Train(
                site=site,
                setting=self.plan.setting,
                router=self.router,
                trains_on_all=self.plan.method.trains_on_all,
                recipe=self.plan.recipe.model_copy(update={"epochs": epochs}),
                seeds={c: seeds.derive(self.plan.seed, site, server_round, c) for c in clusters},
            )
            outgoing.append(self.sites.address(Envelope(task, self._models_for(site, clusters))))
        return outgoing

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[None, MetricRecord]:
        envelopes = self.sites.collect(replies, self._sent, Update, self._fault)
        updates = {(s, c): p.models[c] for s, p in envelopes.items() for c in self._sent[s]}
        if updates and self.plan.method.sharing == "similar":
            self._regroup(updates, server_round)
        for (site, cluster), update in updates.items():
            if (slot := self.slots[site][cluster]) not in self._averages:
                self._averages[slot] = aggregation.Average(self.models[slot])
            self._averages[slot].add(update, self._weight(site, cluster), self.usage[site].weights)
        while self._averages and not self._more:
            slot, average = self._averages.popitem()
            self.models[slot] = average.result()
        bodies = [envelope.body for envelope in envelopes.values()]
        sums = {"loss": sum(b.loss for b in bodies), "weight": sum(b.weight for b in bodies)}
        return None, MetricRecord(dict(sums))

    def _fault(self, envelope: Envelope[Update]) -> str | None:
        site, asked = envelope.body.site, self._sent[envelope.body.site]
        if not all(aggregation.fits(envelope.models.get(c, {}), self.models[0]) for c in asked):
            return "weights that are misshapen or not finite"
        possible = 0 <= envelope.body.weight <= len(asked) * self.usage[site].utterances
        return None if possible else "an impossible weight"

    def _held(self, site: str, cluster: int) -> float:
        return self.usage[site].by_model(self.router)[cluster]

    def _weight(self, site: str, cluster: int) -> float:
        return 1.0 if self.plan.method.averaging == "equal" else self._held(site, cluster)

    def _regroup(self, updates: dict[tuple[str, int], Weights], server_round: int) -> None:
        """FL-TAC: new slots for alike adapters. One that was not trained follows its cluster."""
        seed = seeds.derive(self.plan.seed, "regroup", server_round)
        labels = group_alike(list(updates.values()), self.router.clusters, seed)
        new = {key: len(self.models) + label for key, label in zip(updates, labels, strict=True)}
        for cluster in {cluster for _, cluster in updates}:
            heaviest = max((k for k in updates if k[1] == cluster), key=lambda k: self._weight(*k))
            for site, slots in self.slots.items():
                slots[cluster] = new.get((site, cluster), new[heaviest])
        used = sorted({slot for slots in self.slots.values() for slot in slots})
        # A new slot holds a placeholder until the average replaces it.
        self.models = [self.models[slot if slot < len(self.models) else 0] for slot in used]
        self.slots = {site: [used.index(s) for s in slots] for site, slots in self.slots.items()}

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        clusters = self._clusters(config)
        split: Split = "test" if config.get("split") == "test" else "dev"
        # A site that missed one cluster's model cannot finish the mixture.
        able = self.slots if clusters[0] == 0 else self.scores
        self._scoring = [s for s in self.sites.present() if s in able and _asks(config, s)]
        self.scores = {s: scores for s, scores in self.scores.items() if not _asks(config, s)}
        outgoing = []
        for site in self._scoring:
            task = Score(
                site=site,
                setting=self.plan.setting,
                router=self.router,
                split=split,
                groupings=self.plan.groupings if split == "test" else [],
                token=f"{self._token}/{server_round}",
                last=clusters[-1] == self.router.models - 1,
                label=self._label,
            )
            outgoing.append(self.sites.address(Envelope(task, self._models_for(site, clusters))))
        return outgoing

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        envelopes = self.sites.collect(replies, self._scoring, Scores)
        self.scores |= {site: envelope.body for site, envelope in envelopes.items()}
        totals = [scores.total for scores in self.scores.values() if scores.total]
        words = sum(total.words for total in totals)
        if len(self.scores) < len(self.sites.names):  # without its hardest site, any model gains
            return None
        return MetricRecord({"wer": sum(t.errors for t in totals) / words}) if words else None

    def _exchanges(self, names: list[str], training: bool) -> Iterator[ConfigRecord]:
        if training and self.plan.method.sharing == "similar":  # FL-TAC compares all its adapters
            yield ConfigRecord({"sites": names})
            return
        whole, model = self.plan.setting.model.tuning == "full", self.models[0]
        waves = shipping.waves(names, model)
        with self.sites.in_waves() as failed:
            for clusters in shipping.shipments(model, self.router.models, len(names), whole):
                for wave in waves:
                    # Asked again, a hung site would cost a timeout for each shipment.
                    sites = [site for site in wave if not (training and site in failed)]
                    more = wave is not waves[-1]
                    yield ConfigRecord({"clusters": clusters, "sites": sites, "more": more})

    def train_round(self, server_round: int, only: str | None = None) -> float | None:
        """The mean CTC loss per utterance, or None if no sampled site had any to train on."""
        grid, loss, weight = self.sites.grid, 0.0, 0.0
        names = [site for site in self.sample(server_round) if only in (None, site)]
        for config in self._exchanges(names, training=True):
            replies = self.sites.send(
                self.configure_train(server_round, ArrayRecord(), config, grid)
            )
            _, sums = self.aggregate_train(server_round, replies)
            del replies
            loss, weight = loss + _number(sums, "loss"), weight + _number(sums, "weight")
        return loss / weight if weight else None

    def score(self, server_round: int, split: Split) -> float | None:
        """The pooled WER, or None without words or without a site. `scores` holds the counts."""
        grid, metrics, self.scores = self.sites.grid, None, {}
        for config in self._exchanges(self.sites.names, training=False):
            config["split"] = split
            replies = self.sites.send(
                self.configure_evaluate(server_round, ArrayRecord(), config, grid)
            )
            metrics = self.aggregate_evaluate(server_round, replies)
        return _number(metrics, "wer") if metrics else None


def _asks(config: ConfigRecord, site: str) -> bool:
    named = config.get("sites")
    return not isinstance(named, list) or site in named


def _number(metrics: MetricRecord, name: str) -> float:
    return float(np.asarray(metrics[name]))
