"""The speaker minimum, for sums in which utterances carry weights."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats
from fcpfl_app.privacy.minimum import SpeakerMinimum

# Counting speakers would not do: a fuzzy weight is above zero for everyone.
_REST = 0.05


class WeightedMinimum:
    """A party's speakers, one for each utterance. Weights have utterances on their last axis."""

    def __init__(self, speakers: Sequence[str], minimum: SpeakerMinimum) -> None:
        self._min_speakers = minimum.min_speakers
        names, owners = np.unique(np.array(speakers, str), return_inverse=True)
        self._order = np.argsort(owners, kind="stable")
        self._starts = np.searchsorted(owners[self._order], np.arange(len(names)))

    def _by_speaker(self, weights: Floats) -> Floats:
        return np.add.reduceat(np.abs(weights)[..., self._order], self._starts, axis=-1)

    def _too_few(self, by_speaker: Floats) -> NDArray[np.bool_]:
        """Whether fewer speakers than the minimum hold over 95% of the weight."""
        rest = np.sort(by_speaker)[..., : max(0, by_speaker.shape[-1] - self._min_speakers + 1)]
        return np.asarray(rest.sum(axis=-1) < _REST * by_speaker.sum(axis=-1))

    def covered(self, weights: Floats) -> Floats:
        """The weights, with zeros for each sum that too few speakers stand behind."""
        return np.where(self._too_few(self._by_speaker(weights))[..., None], 0.0, weights)

    def divided(self, costs: Floats, divide: Callable[[Floats], Floats]) -> Floats:
        """`divide(costs)`, clusters x candidates x utterances, less the too small clusters.

        Their weights are zero and their utterances go to the other clusters. If those were just
        left out, taking the other clusters from the party's total would give them away.
        """
        weights = divide(costs)
        if self._min_speakers == 1:
            return weights
        costs, unsure = costs.copy(), np.arange(costs.shape[1])
        for _ in range(len(costs) - 1):
            by_speaker = self._by_speaker(weights[:, unsure])
            mass = np.where(self._too_few(by_speaker), by_speaker.sum(axis=-1), np.inf)
            small = np.isfinite(mass).any(axis=0)
            unsure = unsure[small]
            if not len(unsure):
                return weights
            # One at a time and lightest first, since its utterances may fill another.
            costs[mass.argmin(axis=0)[small], unsure] = np.inf
            weights[:, unsure] = divide(costs[:, unsure])
        return self.covered(weights)

    def histogram(self, weights: Floats) -> Floats:
        """The sums of bins x utterances. Bins of too few speakers join their neighbours."""
        by_speaker = self._by_speaker(weights)
        mass, found = by_speaker.sum(axis=1), np.zeros(len(weights))
        runs: list[list[int]] = []
        run: list[int] = []
        for index in np.flatnonzero(mass).tolist():
            run.append(index)
            if not self._too_few(by_speaker[run].sum(axis=0)):
                runs.append(run)
                run = []
        while run and runs:
            run = runs.pop() + run
            if not self._too_few(by_speaker[run].sum(axis=0)):
                runs.append(run)
                run = []
        for run in runs:
            found[round(np.average(run, weights=mass[run]))] = mass[run].sum()
        return found
