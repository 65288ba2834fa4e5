"""One method with one seed: from the warm-up, through the strategy's rounds, to its test score."""

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

from flwr.app import ArrayRecord

from fcpfl_app.base import seeds
from fcpfl_app.clustering.router import Clustering, ClusteringError
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition import masked, scores
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, Round, State
from fcpfl_app.coordinator.recognition.decoder_choice import DecoderChoice, scoring_key
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.model import EVERYONE, FederatedModel
from fcpfl_app.coordinator.recognition.momentum import steps_between
from fcpfl_app.coordinator.recognition.plans import Plan
from fcpfl_app.coordinator.recognition.preparation import Preparation
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.coordinator.recognition.stopping import Stopping, Verdict
from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy
from fcpfl_app.metrics.results.recognition import Metric
from fcpfl_app.protocol.messages import POOLED
from fcpfl_app.protocol.recognition import EvaluateReply, RouteReply, RouteRequest
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech import adapters

FillCaches = Callable[[Plan], None]


class _EnoughError(Exception):
    """Ends Flower's loop, which has no early stop of its own."""


class Trial:
    """It carries on from its latest checkpoint."""

    def __init__(
        self,
        label: str,
        title: str,
        plan: Plan,
        stopping: Stopping,
        store: Checkpoints,
        enrolment: Enrolment,
        preparation: Preparation,
        decoding: DecoderChoice,
        progress: Progress,
    ) -> None:
        """`title` tells this trial from all others in the run, those of a sweep included."""
        self.label, self.title, self.plan, self.store = label, title, plan, store
        self.stopping, self.rounds = stopping, stopping.most
        self._enrolment, self._cohort = enrolment, enrolment.cohort
        self._preparation, self._decoding, self._progress = preparation, decoding, progress
        self._mark = self._cohort.meter()

    def verdict(self, state: State) -> Verdict:
        return self.stopping.judge(state, self._cohort.names)

    def finished(self) -> State | None:
        state = self.store.state()
        if state and self.verdict(state).stopped:
            return state if set(self._cohort.names) <= set(self._tested(state)) else None
        return None

    def _tested(self, state: State | None) -> dict[str, EvaluateReply]:
        """The test scores that still hold. A site that is away now keeps its earlier ones."""
        if not state or state.groupings != self.plan.groupings:
            return {}
        return (state.test or {}) if state.tested == self.verdict(state).which(state) else {}

    def doubt_late_rounds(self, state: State | None) -> None:
        """For the estimate of time left."""
        late = range(self.stopping.expected(state, self._cohort.names) + 1, self.rounds + 1)
        self._progress.doubt(self.label, itertools.product([self.label], ("train", "dev"), late))

    def run(self, fill_caches: FillCaches) -> State:
        if done := self.finished():
            self._track(done)
            return done
        if self.plan.method.training == "none":
            fill_caches(self.plan)
            return self._score_pretrained()
        if resumed := self.store.state():
            self._progress.say(f"{self.label}: resuming after round {resumed.round}")
            fill_caches(self.plan)
        state = self._train(resumed or self.begin(fill_caches))
        self._track(state)
        self._cohort.sidelined = set()
        test = self._tested(state)
        if not set(self._cohort.names) <= set(test):
            test = dict(sorted((test | self._score_best(state)).items()))
        tested = self.verdict(state).which(state)
        state = self._advanced(state, test=test, tested=tested, groupings=self.plan.groupings)
        self.store.amend(state)
        return state

    def _track(self, state: State) -> None:
        for entry in state.history:
            numbers = entry.model_dump(include={"loss", "dev_wer", "dev_cer"})
            self._progress.on_round(self.title, entry.round, numbers)

    def _score_best(self, state: State) -> dict[str, EvaluateReply]:
        setup, model = self.best(state)
        if setup.layout.fuses_posteriors and not self.verdict(state).best.round:
            warm_up = model.network(EVERYONE, 0)  # every cluster's, so one pass will do
            with self._step("test", 0):
                return scores.of_one_model(
                    self._cohort, self.plan, self.title, warm_up, "test", [setup.decoder]
                )
        strategy = FcpflStrategy(setup)
        strategy.score(model.record(), "test")
        return strategy.scores

    def _train(self, state: State) -> State:
        setup = self.setup(state)
        if self.plan.server_momentum and state.round:
            before = self.model(self.store.state(state.round - 1) or state)
            setup.last_steps = steps_between(before, self.model(state))
        strategy, self._mark = FcpflStrategy(setup), self._cohort.meter()

        def between_rounds(server_round: int, arrays: ArrayRecord) -> None:
            nonlocal state
            if server_round:
                state = self._save_round(state, setup, strategy, arrays)
            self._track(state)
            self._admit(state.round, setup, strategy, arrays)
            state = self._advanced(state, setup)
            self.doubt_late_rounds(state)
            verdict = self.stopping.judge(state, self._cohort.present())
            setup.best_own_rounds, setup.resting = verdict.own_rounds, verdict.resting
            if not verdict.stopped:
                self._say_idle(strategy, state.round + 1)
            elif self.stopping.auto:
                self._progress.say(f"{self.label}: {self.stopping.explain(verdict)}")
                raise _EnoughError

        arrays, left = self.model(state).record(), self.rounds - state.round
        with suppress(_EnoughError):
            strategy.start(self._cohort.grid, arrays, left, evaluate_fn=between_rounds)
        return state

    def best(self, state: State) -> tuple[Setup, FederatedModel]:
        """The model that is tested, exported and delivered."""
        verdict, setup = self.verdict(state), self.setup(state)
        setup.own_rounds = dict(verdict.own_rounds)
        if self.stopping.alone or verdict.best.round == state.round:
            return setup, self.model(state)
        return setup, self.model(self.store.state(verdict.best.round) or state)

    def _layout(self, clustering: Clustering) -> Layout:
        return Layout(router=clustering.router, owners=self.plan.method.owners)

    def setup(self, state: State) -> Setup:
        return Setup(
            self._cohort,
            self.plan,
            self._layout(state.clustering),
            self.title,
            decoder=self._decoding.chosen.decoder,
            usage=dict(state.usage),
            own_rounds=dict(state.own_rounds),
            rounds_done=state.round,
            step=self._step,
        )

    def model(self, state: State) -> FederatedModel:
        """What the coordinator holds of the model of that state's round."""
        layout, method = self._layout(state.clustering), self.plan.method
        if method.training == "none":
            return FederatedModel.starting_from(layout, self._preparation.untrained(self.plan))
        by_site = None if method.sharing == "cluster" else state.files
        read = partial(self.store.weights, round_number=state.round)
        model = FederatedModel.of_files(layout, read, by_site)
        if method.sharing == "site" and by_site and EVERYONE not in by_site:
            # Format 1 did not keep the start of a site that comes late.
            start = self._preparation.warm_up(self.plan).weights()
            model.held |= FederatedModel.starting_from(layout, start).held
        return model

    def _step(self, kind: str, number: int) -> AbstractContextManager[object]:
        if kind == "test":
            return self._progress.step((self.label, kind), f"{self.label}: scoring on test")
        doing = "sites are training" if kind == "train" else "scoring on dev"
        return self._progress.step((self.label, kind, number), f"{self._round(number)}: {doing}")

    def _round(self, number: int) -> str:
        return f"{self.label}: round {number} of {'at most ' * self.stopping.auto}{self.rounds}"

    def _outcome(self, entry: Round) -> str:
        text = _outcome(entry, self.stopping.metric)
        return text.removeprefix("nothing trained, ") if self.plan.noise else text  # no loss leaves

    def _say_idle(self, strategy: FcpflStrategy, number: int) -> None:
        for cluster in strategy.idle_clusters(number):
            self._progress.say(
                f"{self._round(number)}: no site has an utterance for cluster {cluster + 1}, "
                "which keeps its model"
            )

    def _admit(self, done: int, setup: Setup, strategy: FcpflStrategy, arrays: ArrayRecord) -> None:
        """Give a place to each site that came late, or was away when the others were routed."""
        self._enrolment.admit_newcomers()
        self._cohort.sidelined = set()
        if self.plan.method.training != "federated":
            return
        unrouted = [site for site in self._cohort.names if site not in setup.usage]
        routed = self._route(setup.layout, unrouted)
        setup.usage |= routed
        self._cohort.sidelined = set(unrouted) - set(routed)
        if self.plan.method.sharing == "site":  # or it would be scored on the warm-up
            for site, number in itertools.product(routed, range(1, done + 1)):
                strategy.catch_up(site, number, arrays)

    def _advanced(self, state: State, setup: Setup | None = None, **changes: object) -> State:
        """`state` with the time and traffic since the last mark added to it."""
        then, self._mark = self._mark, self._cohort.meter()
        if setup:
            changes |= {"usage": dict(setup.usage), "own_rounds": dict(setup.own_rounds)}
        return state.spent(then, self._mark, **changes)

    def _save_round(
        self, state: State, setup: Setup, strategy: FcpflStrategy, arrays: ArrayRecord
    ) -> State:
        dev = {site: sums for site, sums in state.history[-1].dev.items() if site in setup.resting}
        dev |= {site: reply.sums for site, reply in strategy.scores.items()}
        entry = Round.of(state.round + 1, strategy.loss, dev, self._cohort.names)
        entry = entry.model_copy(update={"own_rounds": dict(setup.own_rounds)})
        tested = state.tested or (state.round, state.own_rounds)  # which is no longer the latest
        history = [*state.history, entry]
        state = self._advanced(state, setup, round=entry.round, history=history, tested=tested)
        state = self._save(state, FederatedModel.of_record(setup.layout, arrays))
        self._progress.say(f"{self._round(entry.round)}: {self._outcome(entry)}")
        return state

    def _save(self, state: State, model: FederatedModel) -> State:
        holders = sorted({site for site, _ in model.held})
        by_site, files = model.files(holders) if model.sites else ({}, model.networks())
        state = state.model_copy(update={"files": by_site})
        # The coordinator holds only the start of sites' own parts, which every round has.
        keep = [] if self.stopping.alone else [self.verdict(state).best.round]
        self.store.save(state, files, keep + [state.round - 1] * bool(self.plan.server_momentum))
        return state

    def _score_pretrained(self) -> State:
        self._mark = self._cohort.meter()
        activity, decoder = f"{self.label}: scoring on test", self._decoding.chosen.decoder
        with self._progress.step((self.label, "test"), activity, may_be_cached=True):
            found = scores.of_one_model(
                self._cohort, self.plan, self.title, None, "test", [decoder]
            )
        test = self._tested(self.store.state()) | found
        state = self._advanced(State(), test=test, groupings=self.plan.groupings)
        self.store.save(state, [])
        return state

    def begin(self, fill_caches: FillCaches) -> State:
        """Cluster, warm up and route the sites, as far as the checkpoint of round 0."""
        clustering = self._preparation.cluster(self.plan)
        if clustering.router.blocks:
            self._progress.say(f"{self.label}: {_describe(clustering)}")
        layout, warm = self._layout(clustering), self._preparation.warm_up(self.plan)
        fill_caches(self.plan)
        start, weights = self._scored_warm_up(warm), warm.weights()
        self._mark = self._cohort.meter()
        training = self.plan.method.training
        routed = {"federated": self._cohort.names, "pooled": [POOLED]}.get(training, [])
        usage = self._route(layout, routed)
        summed = self._summed_usage(layout) if routed and self._masks_usage(layout) else None
        known = [summed] if summed else usage.values()
        if routed and not any(any(site.by_network(layout)) for site in known):
            minimum = self.plan.spec.splits.simulated_min_speakers
            no_minimum = self._cohort.simulated and minimum == 1
            raise ClusteringError(_why_no_cluster(layout, no_minimum))
        if layout.mixes_adapters:
            seed = seeds.derive(self.plan.seed, "cluster adapters")
            weights = adapters.with_clusters(weights, layout.router.clusters, seed)
        state = self._advanced(start, clustering=clustering, usage=usage, summed_usage=summed)
        return self._save(state, FederatedModel.starting_from(layout, weights))

    def _scored_warm_up(self, warm: Checkpoints) -> State:
        """The warm-up is scored on dev once, for all the methods that start from it."""
        state, decoder = warm.state() or State(), self._decoding.chosen.decoder
        name = self.stopping.start
        if (key := scoring_key(self.plan, decoder)) not in state.scores:
            with self._progress.step((warm.folder, "dev"), f"Scoring {name} on dev"):
                found = scores.of_one_model(
                    self._cohort, self.plan, self.title, warm.weights(), "dev", [decoder]
                )
            dev = {site: reply.sums for site, reply in found.items()}
            entry = Round.of(0, state.history[0].loss, dev, self._cohort.names)
            state = state.model_copy(update={"scores": state.scores | {key: entry}})
            warm.amend(state)
        outcome = self._outcome(state.scores[key])
        self._progress.say_once(f"{name.removeprefix('the ').capitalize()}: {outcome}")
        return state.model_copy(update={"history": [state.scores[key]], "scores": {}})

    def _masks_usage(self, layout: Layout) -> bool:
        return self._cohort.masked and layout.router.clusters > 1

    def _summed_usage(self, layout: Layout) -> RouteReply:
        activity = f"{self.label}: sites are computing memberships"
        with self._progress.step((self.label, "route"), activity):
            return masked.summed_usage(self._cohort, self.plan, layout)

    def _route(self, layout: Layout, names: list[str]) -> dict[str, RouteReply]:
        if not names:
            return {}
        if self._masks_usage(layout):
            data = self._enrolment.data
            return {s: RouteReply.hidden(s, data[s].splits["train"].utterances) for s in names}
        requests = [RouteRequest(site=site, spec=self.plan.spec, layout=layout) for site in names]
        fault = partial(self._enrolment.usage_fault, layout.router.clusters)
        activity = f"{self.label}: sites are computing memberships"
        with self._progress.step((self.label, "route"), activity):
            return self._cohort.ask(requests, RouteReply, fault)


def _why_no_cluster(layout: Layout, no_minimum: bool) -> str:
    """The sites have train rows, so only the threshold or their speaker minimum can be at fault."""
    lower = 'membership-threshold or set it to "auto"'
    if no_minimum:
        cause = f"every membership is below the threshold. Lower {lower}"
    else:
        cause = "none has enough of one site's speakers. Lower clusters or the sites' min-speakers"
        cause += f", or lower {lower}" if layout.router.fuzzifier else ""
    return f"No site can train any cluster, since {cause}, in a new run folder."


def _describe(clustering: Clustering) -> str:
    router = clustering.router
    text = f"{router.clusters} clusters on {', '.join(router.features)}"
    if router.fuzzifier is None:
        return text
    return f"{text}; fuzzifier {router.fuzzifier:g}, threshold {router.threshold:.3f}"


def _outcome(entry: Round, metric: Metric) -> str:
    loss = "nothing trained" if entry.loss is None else f"loss {entry.loss:.1f}"
    name, rate = f"dev {metric.upper()}", entry.dev_wer if metric == "wer" else entry.dev_cer
    return f"{loss}, " + (f"no {name}" if rate is None else f"{name} {rate:.3f}")
