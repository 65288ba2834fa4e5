"""Fuzzy c-means (Eq. 1-3) and k-means from sums, for many candidates in few exchanges."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.clustering.exchanges import Algorithm, request
from fcpfl_app.clustering.queries import CentresQuery, Group
from fcpfl_app.clustering.scaling import Scale
from fcpfl_app.clustering.space import Block

_RESTARTS, _FINALISTS = 16, 2
_MESSAGE = 300_000  # values: wide features with many counts get fewer restarts
_MEMORY, _STRIDE = 5, 2.5
_SETTLED = 1e-8
_TIE = 1 + 1e-11  # closer objectives are equal, so that rounding does not choose between them

Key = tuple[int, float | None]  # a cluster count and a fuzzifier, which is None for k-means


@dataclass(frozen=True)
class Schedule:
    restarting: int  # exchanges of k-means from every start
    refining: int  # exchanges from the best starts, for every fuzzifier


@dataclass(frozen=True)
class Fit:
    centres: Floats
    objective: float  # Eq. 1


class Descent:
    """One set of centres on its way down Eq. 1."""

    def __init__(self, start: Floats, fuzzifier: float | None, spread: Floats, seed: int) -> None:
        self.key: Key = (len(start), fuzzifier)
        self.next = start  # by Eq. 3
        self.best: Fit | None = None  # among those that had weight behind every centre
        self.settled = False
        self._spread, self._random = spread, np.random.default_rng(seed)
        self._history: list[tuple[Floats, Floats]] = []

    def proposals(self, accelerate: bool) -> list[Floats]:
        """Eq. 3's own step is always among them, so that acceleration cannot do worse."""
        if not accelerate or not self._history:
            return [self.next]
        plain = [self.next, self.next + (_STRIDE - 1) * (self.next - self._history[-1][0])]
        return [self._anderson(), *plain] if len(self._history) > 1 else plain

    def _anderson(self) -> Floats:
        """The mixture of recent steps whose movements most nearly cancel."""
        before, after = (np.reshape(a, (len(a), -1)) for a in zip(*self._history, strict=True))
        moves = after - before
        changes = np.diff(moves, axis=0)
        gram = changes @ changes.T
        ridge = 1e-6 * gram.diagonal() + 1e-3 * _SETTLED**2
        mixture = np.linalg.solve(gram + np.diag(ridge), changes @ moves[-1])
        return np.asarray(self.next - (mixture @ np.diff(after, axis=0)).reshape(self.next.shape))

    def learn(self, tried: Floats, sums: Floats, weights: Floats, objectives: Floats) -> None:
        full = (weights > 0).all(axis=1)
        at = _lowest(np.where(full | ~full.any(), objectives, np.inf))
        centres, empty = tried[at], weights[at] == 0
        self.next = sums[at] / np.where(empty, 1, weights[at])[:, None]
        if empty.any():
            self._history = []
            if not empty.all():
                self._split(np.flatnonzero(empty).tolist(), weights[at])
            return
        if self.best is None or objectives[at] <= _TIE * self.best.objective:
            self.best = Fit(centres, float(objectives[at]))
        self._history = [*self._history[-_MEMORY:], (centres, self.next)]
        self.settled = bool(abs(self.next - centres).max() <= _SETTLED * self._spread.max())

    def _split(self, empty: list[int], weights: Floats) -> None:
        """A centre with nothing behind it moves next to one that has plenty."""
        for index in empty:
            host = self._random.choice(len(weights), p=weights / weights.sum())
            nudge = 0.05 * self._spread * self._random.standard_normal(len(self._spread))
            self.next[index] = self.next[host] + nudge


def _lowest(objectives: Sequence[float] | Floats) -> int:
    return int(np.argmax(np.asarray(objectives) <= _TIE * min(objectives)))


def descend(
    blocks: list[Block], descents: Sequence[Descent], exchanges: int, *, accelerate: bool
) -> Algorithm[None]:
    for _ in range(exchanges):
        moving = [(d, np.array(d.proposals(accelerate))) for d in descents if not d.settled]
        if not moving:
            return
        groups = [
            Group(candidates=sum(len(tried) for _, tried in alike), clusters=count, fuzzifier=m)
            for (count, m), alike in groupby(moving, lambda pair: pair[0].key)
        ]
        centres = np.concatenate([tried.reshape(-1, tried.shape[2]) for _, tried in moving])
        found = yield from request(CentresQuery(blocks=blocks, groups=groups), centres=centres)
        row = candidate = 0
        for descent, tried in moving:
            rows = slice(row, row := row + tried.shape[0] * tried.shape[1])
            descent.learn(
                tried,
                found["sums"][rows].reshape(tried.shape),
                found["weights"][rows].reshape(tried.shape[:2]),
                found["objectives"][candidate : (candidate := candidate + len(tried))],
            )


def _leaders(descents: Sequence[Descent], most: int) -> list[Descent]:
    """Best first, and no two alike."""
    left, found = [(d.best.objective, d) for d in descents if d.best], list[Descent]()
    while left and len(found) < most:
        lowest, leader = left[_lowest([objective for objective, _ in left])]
        found.append(leader)
        left = [pair for pair in left if pair[0] > _TIE * lowest]
    return found


def search(
    scales: Sequence[Scale],
    counts: Sequence[int],
    fuzzifiers: Sequence[float],
    schedule: Schedule,
    seed: int,
) -> Algorithm[dict[Key, Fit]]:
    """K-means and each fuzzifier, for each count. What could not be filled is left out."""
    blocks, spread = [s.block for s in scales], np.concatenate([s.spread for s in scales])
    restarts = min(_RESTARTS, max(_FINALISTS, _MESSAGE // (sum(counts) * len(spread))))
    starts: dict[int, list[Descent]] = {}
    for count in counts:
        # Drawn around the mean, so that no start is anyone's utterance.
        random = np.random.default_rng([seed, count])
        drawn = 0.7 * spread * random.standard_normal((restarts, count, len(spread)))
        starts[count] = [Descent(v, None, spread, int(random.integers(2**32))) for v in drawn]
    everyone = [descent for group in starts.values() for descent in group]
    yield from descend(blocks, everyone, schedule.restarting, accelerate=False)
    finalists = {
        (count, m): [
            Descent(start.next, m, spread, seed + rank)
            for rank, start in enumerate(_leaders(group, _FINALISTS) or group[:_FINALISTS])
        ]
        for count, group in starts.items()
        for m in [None, *fuzzifiers]
    }
    everyone = [descent for group in finalists.values() for descent in group]
    yield from descend(blocks, everyone, schedule.refining, accelerate=True)
    fits = {}
    for (count, m), group in finalists.items():
        for leader in _leaders(group if m else group + starts[count], 1):
            if best := leader.best:
                order = np.lexsort(best.centres.round(6).T[::-1])
                fits[count, m] = Fit(best.centres[order], best.objective)
    return fits
