"""The one loop: a method's way from the warm-up through its rounds to its test score."""

import time
from collections.abc import Callable

from fcpfl_app.clustering.router import Clustering, ClusteringError, Router
from fcpfl_app.federation.checkpoints import Checkpoints, Round, State
from fcpfl_app.federation.coordinator import Coordinator
from fcpfl_app.federation.messages import POOLED, Route, Score, Scores, Usage
from fcpfl_app.federation.progress import Progress
from fcpfl_app.federation.sites import Sites
from fcpfl_app.federation.strategy import FcpflStrategy, Plan, first_slots
from fcpfl_app.values import Weights


def rounds_of(plan: Plan, rounds: int) -> int:
    return rounds if plan.method.training in ("federated", "pooled") else 0


class Trial:
    """One method with one seed. It carries on from its latest checkpoint."""

    def __init__(
        self, label: str, plan: Plan, store: Checkpoints, sites: Sites, progress: Progress
    ) -> None:
        self.label, self.plan, self.store = label, plan, store
        self._sites, self._progress = sites, progress
        self._mark = self._meter()

    def finished(self, rounds: int) -> State | None:
        state = self.store.state()
        wanted = (rounds_of(self.plan, rounds), self.plan.groupings)
        return state if state and state.test and (state.round, state.groupings) == wanted else None

    def run(self, coordinator: Coordinator, rounds: int, prepare: Callable[[Plan], None]) -> State:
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
        self._mark = self._meter()
        for number in range(state.round + 1, rounds + 1):
            state = self._round(strategy, state, number, rounds)
        with self._progress.step((self.label, "test"), f"{self.label}: scoring on test"):
            strategy.score(state.round, "test")
        state = self._advanced(state, test=strategy.scores, groupings=self.plan.groupings)
        self.store.amend(state)
        return state

    def _meter(self) -> tuple[float, int, int]:
        return time.monotonic(), self._sites.bytes_up, self._sites.bytes_down

    def _advanced(self, state: State, **changes: object) -> State:
        """`state` with the time and traffic since the last mark added to it."""
        then, now = self._mark, self._meter()
        self._mark = now
        spent = {
            "seconds": state.seconds + now[0] - then[0],
            "bytes_up": state.bytes_up + now[1] - then[1],
            "bytes_down": state.bytes_down + now[2] - then[2],
        }
        return state.model_copy(update=spent | changes)

    def _strategy(self, state: State, models: list[Weights]) -> FcpflStrategy:
        slots = {site: list(slots) for site, slots in state.slots.items()}
        router = state.clustering.router
        return FcpflStrategy(self._sites, self.plan, router, state.usage, models, slots)

    def _score_pretrained(self) -> State:
        self._mark = self._meter()
        tasks = [
            Score(
                site=site,
                setting=self.plan.setting,
                router=None,
                split="test",
                groupings=self.plan.groupings,
                token="",
                last=True,
            )
            for site in self._sites.names
        ]
        activity = f"{self.label}: scoring on test"
        with self._progress.step((self.label, "test"), activity, may_be_cached=True):
            scores = self._sites.ask(tasks, Scores)
        state = self._advanced(State(), test=scores, groupings=self.plan.groupings)
        self.store.save(state, [])
        return state

    def _begin(self, coordinator: Coordinator, prepare: Callable[[Plan], None]) -> State:
        clustering = coordinator.cluster(self.plan)
        if clustering.router.blocks:
            self._progress.say(f"{self.label}: {_describe(clustering)}")
        warm = coordinator.warm_up(self.plan)
        prepare(self.plan)
        start, (model,) = self._scored_warm_up(warm), warm.models()
        self._mark = self._meter()
        usage = self._route(clustering.router) if rounds_of(self.plan, 1) else {}
        names = sorted({*self._sites.names, *usage})
        slots = first_slots(self.plan.method, names, clustering.router.clusters)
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

    def _route(self, router: Router) -> dict[str, Usage]:
        names = [POOLED] if self.plan.method.training == "pooled" else self._sites.names
        tasks = [Route(site=site, setting=self.plan.setting, router=router) for site in names]
        activity = f"{self.label}: sites are computing memberships"
        with self._progress.step((self.label, "route"), activity):
            usage = self._sites.ask(tasks, Usage)
        if not any(any(site.weights) for site in usage.values()):
            raise ClusteringError(
                "No site has an utterance to train on in any cluster. "
                'Lower membership-threshold or set it to "auto", in a new run folder.'
            )
        return usage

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
    return f"{loss}, " + (
        "no dev rows" if entry.dev_wer is None else f"dev WER {entry.dev_wer:.3f}"
    )
