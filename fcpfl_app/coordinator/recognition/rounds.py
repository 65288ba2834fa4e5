"""The one loop: a method's way from the warm-up through its rounds to its test score."""

import itertools
from collections.abc import Callable
from functools import partial

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Weights
from fcpfl_app.clustering.router import Clustering, ClusteringError, Router
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, Round, State
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.preparation import Preparation
from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy, Plan, first_slots
from fcpfl_app.protocol.messages import POOLED, Route, Score, Scores, Usage
from fcpfl_app.speech import adapters


def rounds_of(plan: Plan, rounds: int) -> int:
    return rounds if plan.method.training in ("federated", "pooled") else 0


class Trial:
    """One method with one seed. It carries on from its latest checkpoint."""

    def __init__(
        self,
        label: str,
        title: str,
        plan: Plan,
        store: Checkpoints,
        members: Enrolment,
        progress: Progress,
    ) -> None:
        """`title` tells this trial from all others in the run, those of a sweep included."""
        self.label, self._title, self.plan, self.store = label, title, plan, store
        self._members, self._sites, self._progress = members, members.sites, progress
        self._mark = self._sites.meter()

    def finished(self, rounds: int) -> State | None:
        state = self.store.state()
        if state and state.round == rounds_of(self.plan, rounds):
            return state if set(self._sites.names) <= set(self._tested(state)) else None
        return None

    def _tested(self, state: State | None) -> dict[str, Scores]:
        """The test scores that still hold. A site that is away now keeps its earlier ones."""
        return (state.test or {}) if state and state.groupings == self.plan.groupings else {}

    def run(self, coordinator: Preparation, rounds: int, prepare: Callable[[Plan], None]) -> State:
        if done := self.finished(rounds):
            return done
        rounds, state = rounds_of(self.plan, rounds), self.store.state()
        if self.plan.method.training == "none":
            prepare(self.plan)
            return self._score_pretrained()
        if state:
            self._progress.say(f"{self.label}: resuming after round {state.round}")
            prepare(self.plan)
        else:
            state = self._begin(coordinator, prepare)
        strategy = self._strategy(state, self.store.models())
        self._mark = self._sites.meter()
        for number in range(state.round + 1, rounds + 1):
            state = self._round(strategy, self._enrol(strategy, state, coordinator), number, rounds)
        state = self._enrol(strategy, state, coordinator)
        self._sites.sidelined = set()
        with self._progress.step((self.label, "test"), f"{self.label}: scoring on test"):
            strategy.score(state.round, "test")
        test = self._tested(state) | strategy.scores
        state = self._advanced(state, test=test, groupings=self.plan.groupings)
        if self.plan.method.sharing == "site":  # a latecomer may have added a model
            self.store.save(state, strategy.models)
        else:
            self.store.amend(state)
        return state

    def _enrol(self, strategy: FcpflStrategy, state: State, coordinator: Preparation) -> State:
        """Give a place to each site that came late, or was away when the others were routed."""
        self._members.admit_newcomers()
        for site in self._sites.names:
            if site not in strategy.slots:
                strategy.seat(site, coordinator.warm_up(self.plan).models()[0])
        self._sites.sidelined = set()
        if self.plan.method.training == "federated":
            unrouted = [site for site in self._sites.names if site not in strategy.usage]
            routed = self._route(strategy.router, unrouted)
            strategy.usage = strategy.usage | routed
            self._sites.sidelined = set(unrouted) - set(routed)
            if self.plan.method.sharing == "site":  # or it would be scored on the warm-up
                for site, number in itertools.product(routed, range(1, state.round + 1)):
                    strategy.train_round(number, site)
        slots = {site: list(slots) for site, slots in strategy.slots.items()}
        return state.model_copy(update={"usage": strategy.usage, "slots": slots})

    def _advanced(self, state: State, **changes: object) -> State:
        """`state` with the time and traffic since the last mark added to it."""
        then, self._mark = self._mark, self._sites.meter()
        return state.spent(then, self._mark, **changes)

    def _strategy(self, state: State, models: list[Weights]) -> FcpflStrategy:
        slots = {site: list(slots) for site, slots in state.slots.items()}
        router = state.clustering.router
        return FcpflStrategy(
            self._sites, self.plan, router, state.usage, models, slots, self._title
        )

    def _score_pretrained(self) -> State:
        self._mark = self._sites.meter()
        tasks = [
            Score(
                site=site,
                setting=self.plan.setting,
                router=None,
                split="test",
                groupings=self.plan.groupings,
                token="",
                last=True,
                label=self._title,
            )
            for site in self._sites.names
        ]
        activity = f"{self.label}: scoring on test"
        with self._progress.step((self.label, "test"), activity, may_be_cached=True):
            scores = self._tested(self.store.state()) | self._sites.ask(tasks, Scores)
        state = self._advanced(State(), test=scores, groupings=self.plan.groupings)
        self.store.save(state, [])
        return state

    def _begin(self, coordinator: Preparation, prepare: Callable[[Plan], None]) -> State:
        clustering = coordinator.cluster(self.plan)
        if clustering.router.blocks:
            self._progress.say(f"{self.label}: {_describe(clustering)}")
        warm = coordinator.warm_up(self.plan)
        prepare(self.plan)
        start, (model,) = self._scored_warm_up(warm), warm.models()
        self._mark = self._sites.meter()
        routed = {"federated": self._sites.names, "pooled": [POOLED]}.get(self.plan.method.training)
        usage = self._route(clustering.router, routed or [])
        if routed and not any(any(site.by_model(clustering.router)) for site in usage.values()):
            raise ClusteringError(
                "No site has an utterance to train on in any cluster. "
                'Lower membership-threshold or set it to "auto", in a new run folder.'
            )
        if clustering.router.blended:
            seed = seeds.derive(self.plan.seed, "cluster adapters")
            model = adapters.with_clusters(model, clustering.router.clusters, seed)
        names = sorted({*self._sites.names, *usage})
        slots = first_slots(self.plan.method, names, clustering.router.models)
        state = self._advanced(start, clustering=clustering, usage=usage, slots=slots)
        self.store.save(state, [model] * (max(map(max, slots.values())) + 1))
        return state

    def _scored_warm_up(self, warm: Checkpoints) -> State:
        """The warm-up is scored on dev once, for all the methods that start from it."""
        state = warm.state() or State()
        if not state.slots:
            state = state.model_copy(update={"slots": {site: [0] for site in self._sites.names}})
            with self._progress.step((warm.folder, "dev"), "Scoring the warm-up on dev"):
                wer = self._strategy(state, warm.models()).score(0, "dev")
            entry = state.history[0].model_copy(update={"dev_wer": wer})
            state = state.model_copy(update={"history": [entry]})
            warm.amend(state)
            self._progress.say(f"Warm-up: {_outcome(entry)}")
        return state

    def _route(self, router: Router, names: list[str]) -> dict[str, Usage]:
        if not names:
            return {}
        tasks = [Route(site=site, setting=self.plan.setting, router=router) for site in names]
        activity = f"{self.label}: sites are computing memberships"
        with self._progress.step((self.label, "route"), activity):
            return self._sites.ask(tasks, Usage, partial(self._members.odd_usage, router.clusters))

    def _round(self, strategy: FcpflStrategy, state: State, number: int, rounds: int) -> State:
        title = f"{self.label}: round {number} of {rounds}"
        for cluster in strategy.idle_clusters(number):
            self._progress.say(
                f"{title}: no site has an utterance for cluster {cluster + 1}, "
                "which keeps its model"
            )
        with self._progress.step((self.label, "train", number), f"{title}: sites are training"):
            loss = strategy.train_round(number)
        with self._progress.step((self.label, "dev", number), f"{title}: scoring on dev"):
            wer = strategy.score(number, "dev")
        entry = Round(round=number, loss=loss, dev_wer=wer)
        slots = {site: list(slots) for site, slots in strategy.slots.items()}
        state = self._advanced(
            state, round=number, slots=slots, history=[*state.history, entry], test=None
        )
        self.store.save(state, strategy.models)
        self._progress.say(f"{title}: {_outcome(entry)}")
        return state


def _describe(clustering: Clustering) -> str:
    router = clustering.router
    text = f"{router.clusters} clusters on {', '.join(router.features)}"
    if router.fuzzifier is None:
        return text
    return f"{text}; fuzzifier {router.fuzzifier:g}, threshold {router.threshold:.3f}"


def _outcome(entry: Round) -> str:
    loss = "nothing trained" if entry.loss is None else f"loss {entry.loss:.1f}"
    return f"{loss}, " + ("no dev WER" if entry.dev_wer is None else f"dev WER {entry.dev_wer:.3f}")
