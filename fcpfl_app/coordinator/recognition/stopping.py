"""When a trial's rounds end, and which round's model it keeps.

Both follow from the stored history alone, so a resumed run decides as an unbroken one does.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fcpfl_app.coordinator.recognition.checkpoints import Round, State
from fcpfl_app.metrics.results.recognition import Metric
from fcpfl_app.protocol.recognition import ErrorSums

PATIENCE = 2  # rounds without a new best, after which training stops
AMPLE_DEV = 1000  # words, or characters under CER. With so many, one such round is enough.
# Below so many, the score stands still for rounds while the model learns, so training waits longer.
SCANT_DEV, SCANT_PATIENCE = 300, 5
NEAR_TIE = 2  # word errors. On a small dev set so few are chance, so characters decide.
Stop = Literal["fixed", "no gain", "limit", "no dev"]
Dev = Mapping[str, ErrorSums]  # by site


def _excess(dev: Dev, other: Dev, metric: Metric) -> int:
    """How many more errors `dev` has, at the sites that scored both."""
    return sum(dev[s].errors_in(metric) - other[s].errors_in(metric) for s in dev if s in other)


@dataclass(frozen=True)
class Verdict:
    best: Round  # whose model is tested and exported
    stopped: Stop | None  # None while training goes on
    own_rounds: dict[str, int] = field(default_factory=dict)  # of the sites' own parts in `best`
    resting: frozenset[str] = frozenset()  # sites that train alone, and have stopped

    def which(self, state: State) -> tuple[int, dict[str, int]] | None:
        """Names the best model. None is the latest."""
        named = (self.best.round, self.own_rounds)
        return None if named == (state.round, state.own_rounds) else named


@dataclass(frozen=True)
class Stopping:
    most: int
    auto: bool = False
    metric: Metric = "wer"
    alone: bool = False  # each site has its own model, and goes by its own dev rows
    start: str = "the warm-up"  # what round 0 is

    def judge(self, state: State, present: Collection[str]) -> Verdict:
        """A site that trains alone keeps the rounds going only while it is `present`."""
        last = state.history[-1] if state.history else Round(round=0, loss=None, dev_wer=None)
        if not self.auto:
            return Verdict(last, "fixed" if state.round >= self.most else None, state.own_rounds)
        if self.alone:
            return self._each_alone(state, present)
        best, stopped = self._follow(state.history, [entry.dev for entry in state.history])
        return Verdict(best or last, stopped)

    def expected(self, state: State | None, present: Collection[str]) -> int:
        """A guess at the last round: a model that has just gained may gain once more."""
        if not self.auto:
            return self.most
        if not state:
            return min(self.most, 1 + PATIENCE)
        verdict = self.judge(state, present)
        if verdict.stopped:
            return state.round
        best, patience = verdict.best.round, self._patience(verdict.best.dev.values())
        return min(self.most, max(state.round + 1, best + patience + (best == state.round)))

    def explain(self, verdict: Verdict) -> str:
        score = f"dev {self.metric.upper()}"
        why = {
            "no gain": f"{score} has stopped improving",
            "limit": f"max-rounds is {self.most}. To go on, raise it and resume",
        }.get(verdict.stopped or "", f"there is no {score} to go by")
        kept = f"round {verdict.best.round}" if verdict.best.round else self.start
        if self.alone and verdict.own_rounds:
            kept = ", ".join(f"round {n} at {site}" for site, n in verdict.own_rounds.items())
            kept += f", and {self.start} elsewhere" * (
                len(verdict.best.dev) > len(verdict.own_rounds)
            )
        return f"stopped, since {why}. Keeping {kept}."

    def _follow(
        self, history: Sequence[Round], scores: Sequence[Dev]
    ) -> tuple[Round | None, Stop | None]:
        """The best round, if any has a dev score. One that cannot be compared does not count."""
        best, stale = None, 0
        kept: Dev = {}
        lowest: Dev = {}  # near ties are measured from this, so that they cannot add up
        for entry, dev in zip(history, scores, strict=True):
            # Without its hardest site, any model would seem to gain.
            common = [site for site in dev if dev[site].words and (not best or site in lowest)]
            if not common:
                continue
            if not best or _excess(dev, lowest, self.metric) < 0:
                best, kept, lowest, stale = entry, dev, dev, 0
            elif self._wins_near_tie(dev, kept, lowest):
                best, kept, stale = entry, dev, 0
            elif (stale := stale + 1) >= self._patience(dev[site] for site in common):
                return best, "no gain"
        done = history[-1].round
        if not best and done and any(scores):
            return None, "no dev"
        return best, "limit" if done >= self.most else None

    def _patience(self, compared: Iterable[ErrorSums]) -> int:
        sums = ErrorSums.total(compared)
        size = sums.words if self.metric == "wer" else sums.characters
        return 1 if size >= AMPLE_DEV else PATIENCE if size >= SCANT_DEV else SCANT_PATIENCE

    def _wins_near_tie(self, dev: Dev, kept: Dev, lowest: Dev) -> bool:
        near = self.metric == "wer" and _excess(dev, lowest, "wer") <= NEAR_TIE
        return near and _excess(dev, kept, "cer") < 0

    def _each_alone(self, state: State, present: Collection[str]) -> Verdict:
        own_rounds, dev, stops = dict[str, int](), dict[str, ErrorSums](), dict[str, Stop | None]()
        for site in sorted(state.usage):
            scores = [{site: e.dev[site]} if site in e.dev else {} for e in state.history]
            best, stops[site] = self._follow(state.history, scores)
            if number := (best or state).own_rounds.get(site):
                own_rounds[site] = number
            if sums := (best or state.history[-1]).dev.get(site):
                dev[site] = sums
        reasons = {stop for site, stop in stops.items() if stop or site in present}
        order: tuple[Stop | None, ...] = (None, "limit", "no gain")
        return Verdict(
            Round.of(max(own_rounds.values(), default=0), None, dev, state.usage),
            next((stop for stop in order if stop in reasons), "no dev"),
            own_rounds,
            frozenset(site for site, stop in stops.items() if stop),
        )
