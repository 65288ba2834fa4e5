"""FCPFL as a Flower strategy (Algorithm 1). Every other method is a special case of it."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy
from pydantic import ValidationError

from fcpfl_app.base import seeds
from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.coordinator.cohort_grid import CohortGrid
from fcpfl_app.coordinator.recognition import scores, shipping
from fcpfl_app.coordinator.recognition.masked import MaskedRound
from fcpfl_app.coordinator.recognition.model import EVERYONE, FederatedModel, arrays_of
from fcpfl_app.coordinator.recognition.momentum import Momentum
from fcpfl_app.coordinator.recognition.regrouping import regroup
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.privacy import aggregation
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import EvaluateReply, EvaluateRequest, TrainReply, TrainRequest
from fcpfl_app.speech.spec import TrainingSpec

log = logging.getLogger("flwr")
_TRAIN_KEYS = {"local-epochs": "epochs", "learning-rate": "learning_rate"}


class FcpflStrategy(Strategy):
    """Fuzzy-clustered personalised federated learning.

    In each round, a site trains each cluster's model on the utterances that belong to the cluster,
    weighted by their memberships (Eq. 5). The coordinator averages each cluster's updates by the
    sites' summed memberships (Eq. 6), and adds any `server-momentum`. The sites then score the
    models on their dev speech.

    The arrays hold every cluster's model, under keys such as `cluster-0/lm_head.bias`.

    Args:
        setup: The prepared study, as `fcpfl_app.flower.prepare` gives it.
    """

    def __init__(self, setup: Setup) -> None:
        self._setup, self._cohort, self._plan = setup, setup.cohort, setup.plan
        self._rounds_done = setup.rounds_done
        self._model = FederatedModel(setup.layout)  # the one that is being trained
        self._momentum = Momentum(setup.plan.server_momentum, setup.last_steps)
        self._asked: dict[str, list[int]] = {}  # the networks that each site trains in this round
        self._awaited: dict[str, deque[list[int]]] = {}  # those in each message that is unanswered
        self._masked: MaskedRound | None = None
        self._split: Literal["dev", "test"] = "dev"
        self.loss: float | None = None
        self.wer: float | None = None
        self.scores: dict[str, EvaluateReply] = {}

    def summary(self) -> None:
        """Log the method and its number of clusters."""
        log.info("%s with %d clusters", self._plan.method.name, self._setup.layout.router.clusters)

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        timeout: float | None = None,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Run Flower's own loop. A later call carries on with the next seeds and the momentum.

        Args:
            grid: The ServerApp's grid.
            initial_arrays: The study's `initial_arrays`, or the arrays of an earlier result.
            num_rounds: How many rounds to train.
            timeout: Seconds to wait for the sites in each exchange, if not `round-timeout`.
            train_config: It may set `local-epochs` and `learning-rate`.
            evaluate_config: It may set `split` to `"test"`, in place of `"dev"`.
            evaluate_fn: Called with the round and the arrays, before the first and after each.

        Returns:
            Flower's result, with the final arrays, and each round's `loss` and `wer`.

        Raises:
            InputError: The arrays or a config do not suit the study.
            RunError: Fewer sites than the quorum answered.
        """
        result = super().start(
            CohortGrid(grid, self._cohort),  # which sends in waves, and holds to the quorum
            initial_arrays,
            num_rounds,
            self._cohort.timeout if timeout is None else timeout,
            train_config,
            evaluate_config,
            evaluate_fn,
        )
        self._rounds_done += num_rounds
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Send each sampled site the models of the clusters in which it has utterances.

        Args:
            server_round: The round, counted from 1 in each call to `start`.
            arrays: The models to start from.
            config: It may set `local-epochs` and `learning-rate`.
            grid: Unused, since the study knows its sites' nodes.

        Returns:
            The messages, each built when it is taken.

        Raises:
            InputError: The arrays or the config do not suit the study.
        """
        number = self._rounds_done + server_round
        return self._train_messages(
            number, arrays, self._recipe(number, config), self._sample(number)
        )

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord | None]:
        """Average each part's updates by their weights. A part that no site trained is kept.

        Args:
            server_round: The round, counted from 1 in each call to `start`.
            replies: The sites' replies. One that is not sound is left out, and its site named.

        Returns:
            The new arrays, and the mean `loss` per utterance if anything was trained.

        Raises:
            RunError: Fewer sites than the quorum sent a sound update.
        """
        number = self._rounds_done + server_round
        with self._setup.step("train", number):
            arrays = self._aggregate(number, replies)
        return arrays, None if self.loss is None else MetricRecord({"loss": self.loss})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Send every site the whole model, to be scored on its own speech.

        Args:
            server_round: The round, counted from 1 in each call to `start`.
            arrays: The models to score.
            config: It may set `split` to `"test"`, in place of `"dev"`.
            grid: Unused, since the study knows its sites' nodes.

        Returns:
            The messages, each built when it is taken.

        Raises:
            InputError: The arrays or the config do not suit the study.
        """
        for key, value in config.items():
            check_choice("key of evaluate_config", key, ["split"])
            check_choice("split", str(value), ["dev", "test"])
        self._split = "test" if config.get("split") == "test" else "dev"
        model = FederatedModel.of_record(self._setup.layout, arrays)
        return self._evaluate_messages(model) if self._setup.scores_rounds else []

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Pool the sites' errors and words. A mean of their rates would be wrong.

        Args:
            server_round: The round, counted from 1 in each call to `start`.
            replies: The sites' replies.

        Returns:
            The `wer`, or None if there are no words or a site is missing.

        Raises:
            RunError: Fewer sites than the quorum answered.
        """
        self.scores, self.wer = {}, None
        if not self._setup.scores_rounds:
            return None
        fault = partial(scores.fault, self._split, [self._setup.decoder])
        with self._setup.step(self._split, self._rounds_done + server_round):
            for reply in self._cohort.read(replies, EvaluateReply, fault):
                if reply.body.complete:
                    self.scores[reply.body.site] = reply.body
        totals = [site.total for site in self.scores.values() if site.total]
        words = sum(total.words for total in totals)
        # Without its hardest site, any model would seem to gain.
        if not words or len(self.scores) < len(self._cohort.names):
            return None
        self.wer = sum(total.errors for total in totals) / words
        return MetricRecord({"wer": self.wer})

    # The rest is internal.

    def score(self, arrays: ArrayRecord, split: str) -> None:
        """Score outside a round, into `scores` and `wer`."""
        cohort, config = self._cohort, ConfigRecord({"split": split})
        messages = self.configure_evaluate(0, arrays, config, cohort.grid)
        self.aggregate_evaluate(0, cohort.send(messages, cohort.grid, cohort.timeout))

    def catch_up(self, site: str, number: int, arrays: ArrayRecord) -> None:
        """Have a latecomer train its own parts for a round that it missed."""
        cohort, recipe = self._cohort, self._recipe(number, ConfigRecord())
        messages = self._train_messages(number, arrays, recipe, {site} & cohort.reachable())
        self._aggregate(number, cohort.send(messages, cohort.grid, cohort.timeout))

    def idle_clusters(self, number: int) -> list[int]:
        """Those for which no site that is sampled in that round has an utterance."""
        if self._cohort.masked:  # only the sum will show
            return []
        weights = np.sum([self._setup.usage[site].weights for site in self._sample(number)], axis=0)
        return [int(cluster) for cluster in np.flatnonzero(weights == 0)]

    def _sample(self, number: int) -> list[str]:
        names = sorted(self._cohort.reachable() & set(self._setup.usage) - self._setup.resting)
        fewest = 1
        if self._cohort.masked and self._plan.method.joins:  # a sum needs enough that can train
            names = [name for name in names if self._setup.usage[name].utterances]
            fewest = self._cohort.smallest_sum
        size = min(
            len(names), max(fewest, math.floor(round(self._plan.site_fraction * len(names), 9)))
        )
        random = np.random.default_rng(seeds.derive(self._plan.seed, "sample", number))
        return [names[index] for index in random.choice(len(names), size, replace=False)]

    def _recipe(self, number: int, config: ConfigRecord) -> TrainingSpec:
        values = self._plan.recipe.model_dump()
        values["epochs"] += self._plan.head_start * (number == 1)
        for key, value in config.items():
            check_choice("key of train_config", key, _TRAIN_KEYS)
            values[_TRAIN_KEYS[key]] = value
        try:
            return TrainingSpec.model_validate(values)
        except ValidationError as error:
            raise InputError(
                "local-epochs must be a whole number from 1, and learning-rate a number above 0."
            ) from error

    def _train_messages(
        self, number: int, arrays: ArrayRecord, recipe: TrainingSpec, sites: Iterable[str]
    ) -> Iterator[Message]:
        setup, plan = self._setup, self._plan
        self._model = FederatedModel.of_record(setup.layout, arrays)
        self._asked = {
            site: np.flatnonzero(setup.usage[site].by_network(setup.layout)).tolist()
            for site in sorted(sites)
        }

        self._awaited = {site: deque() for site in self._asked}
        if self._cohort.masked and plan.method.joins:
            self._masked = MaskedRound(setup, [s for s in self._asked if self._asked[s]])

        def message(shipment: shipping.Shipment) -> Message:
            site = shipment.site
            self._awaited[site].append(shipment.networks)
            request = TrainRequest(
                site=site,
                spec=plan.spec,
                layout=setup.layout,
                trial=setup.trial,
                own_round=setup.own_rounds.get(site),
                round=number,
                best_own_round=setup.best_own_rounds.get(site),
                seeds={n: seeds.derive(plan.seed, site, number, n) for n in shipment.networks},
                recipe=recipe,
                fewest_steps=plan.method.fewest_steps,
                trains_on_all=plan.method.trains_on_all,
                averaging=plan.method.averaging,
                half=plan.half_updates and not self._masked,  # a masked term has its own rounding
                noise=plan.noise,
            )
            if self._masked:
                request = self._masked.masked(request, shipment.parts)
            return self._cohort.address(Envelope(request, shipment.parts))

        return map(
            message, shipping.shipments(self._model, plan.spec.model, self._asked, setup.own_rounds)
        )

    def _aggregate(self, number: int, replies: Iterable[Message]) -> ArrayRecord:
        if self._masked:
            self.loss = self._masked.average(replies, self._model, self._momentum)
            return self._model.record()
        updates = self._updates(number, replies)
        if self._plan.method.needs_single_replies:
            if single := dict(updates):
                seed = seeds.derive(self._plan.seed, "regroup", number)
                regroup(self._model, single, self._cohort.names, seed)
        else:
            self._average(updates)
        return self._model.record()

    def _updates(
        self, number: int, replies: Iterable[Message]
    ) -> Iterator[tuple[tuple[str, Part], Weights]]:
        """Each sound update by site and part, as it comes. It notes the loss on the way."""
        own = [part for part in self._setup.layout.networks[0] if not part.may_leave]
        loss = weight = 0.0
        for reply in self._cohort.read(replies, TrainReply, self._fault):
            site, loss, weight = reply.body.site, loss + reply.body.loss, weight + reply.body.weight
            for part in own:  # from now on the site starts from what it keeps
                self._setup.own_rounds[site] = number
                self._model.held.pop((site, part), None)
            yield from (((site, part), update) for part, update in reply.parts.items())
        self.loss = loss / weight if weight else None

    def _average(self, updates: Iterable[tuple[tuple[str, Part], Weights]]) -> None:
        """A part is finished as soon as its last update is in, which frees its sums."""
        model, averages = self._model, dict[Part, aggregation.Average]()
        due = Counter(part for site in self._asked for part in self._parts_of(self._asked[site]))
        self._momentum.begin_round()

        def finish(part: Part) -> None:
            start, averaged = model.weights(EVERYONE, part), averages.pop(part).result()
            model.held[EVERYONE, part] = arrays_of(self._momentum.carry(part, start, averaged))

        for (_, part), update in updates:
            if part not in averages:
                averages[part] = aggregation.Average(model.weights(EVERYONE, part))
            averages[part].add(update)
            due[part] -= 1
            if not due[part]:
                finish(part)
        for part in list(averages):
            finish(part)

    def _parts_of(self, networks: list[int]) -> list[Part]:
        every = self._setup.layout.networks
        return [part for number in networks for part in every[number] if part.may_leave]

    def _fault(self, reply: Envelope[TrainReply]) -> str | None:
        site = reply.body.site
        networks, usage = self._awaited[site].popleft(), self._setup.usage[site]
        due = [
            p for p in self._parts_of(networks) if p.owner != "cluster" or usage.weights[p.number]
        ]
        if set(reply.parts) != set(due):
            return "other parts of the model than it was asked for"
        for part, update in reply.parts.items():
            shapes = {name: tuple(a.shape) for name, a in self._model.arrays(site, part).items()}
            if not aggregation.conforms(aggregation.without_weight(update), shapes):
                return "weights that are misshapen or not finite"
        most = 1 if self._plan.method.averaging == "equal" else usage.utterances
        possible = 0 <= reply.body.weight <= len(networks) * usage.utterances and all(
            aggregation.weighs_at_most(update, most) for update in reply.parts.values()
        )
        return None if possible else "an impossible weight"

    def _evaluate_messages(self, model: FederatedModel) -> Iterator[Message]:
        setup, plan = self._setup, self._plan
        sites = [site for site in self._cohort.present() if site not in setup.resting]
        for shipment in shipping.whole_model(model, plan.spec.model, sites, setup.own_rounds):
            request = EvaluateRequest(
                site=shipment.site,
                spec=plan.spec,
                layout=setup.layout,
                trial=setup.trial,
                own_round=setup.own_rounds.get(shipment.site),
                networks=shipment.networks,
                split=self._split,
                groupings=plan.groupings if self._split == "test" else [],
                decoder=setup.decoder,
            )
            yield self._cohort.address(Envelope(request, shipment.parts))
