"""What a clinician asks of one model, measured at a site and joined by the coordinator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats, Natural, Text, Value
from fcpfl_app.metrics import classification
from fcpfl_app.metrics.measures import (
    Bin,
    Integers,
    Measure,
    Measured,
    binned,
    bounded,
    mean_of,
    measured,
    over_sites,
    points,
    root_of,
)

Unit = Literal["recording", "person"]
Kind = Literal["auc", "sensitivity", "specificity"]
_PROBABILITY_EDGES = np.array([0.2, 0.4, 0.6, 0.8])
SCORE_EDGES = np.arange(-2.5, 2.6, 0.5)  # in standard deviations of the training scores


class UnitScores(Value):
    lead: Measured | None = None  # macro-F1, or the mean squared error
    auc: Measured | None = None  # the mean over labels
    labels: dict[Natural, dict[Kind, Measured]] = {}


class ClinicalScores(Value):
    units: dict[Unit, UnitScores]
    groups: dict[Text, dict[Text, Measured]]  # the lead measure, by column and group
    bins: dict[Natural, dict[Natural, Bin]]  # for each label's reliability, or for the score


@dataclass(frozen=True)
class Answers:
    """A model's answers to a site's test cases. Those about a score have one column."""

    truth: NDArray[Any]
    speakers: Integers
    votes: Floats  # the largest gives the label. For a score it is the prediction.
    chances: Floats  # calibrated, where the model is

    @property
    def scored(self) -> bool:
        return bool(self.votes.shape[1] == 1)

    def part(self, cases: NDArray[np.bool_]) -> Self:
        return replace(self, **{name: values[cases] for name, values in vars(self).items()})

    def by_person(self) -> "Answers":
        """Each person's mean. Someone whose label changed between visits is a case for each."""
        keys = np.c_[self.speakers, self.truth * (not self.scored)]
        _, first, case = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        members = np.arange(len(first))[:, None] == case.ravel()
        shares = members / members.sum(axis=1, keepdims=True)
        truth = shares @ self.truth if self.scored else self.truth[first]
        return Answers(truth, self.speakers[first], shares @ self.votes, shares @ self.chances)


def auc(has: NDArray[np.bool_], chances: Floats) -> Measure:
    """The share of pairs, one with the label and one without, that are ranked rightly."""
    order = np.argsort(chances[~has])
    below, upto = (
        np.searchsorted(chances[~has][order], chances[has], s) for s in ("left", "right")
    )

    def measure(weights: Floats) -> Floats:
        running = np.pad(weights[:, ~has][:, order].cumsum(axis=1), ((0, 0), (1, 0)))
        won = weights[:, has] * (running[:, below] + running[:, upto]) / 2
        return np.asarray(won.sum(axis=1) / weights[:, has].sum(axis=1) / running[:, -1])

    return measure


@dataclass(frozen=True)
class Examiner:
    secret: bytes
    enough: Callable[[int], bool]
    thresholds: Sequence[float] | None  # None without calibration, and for a score

    def scores(
        self, answers: Answers, groups: Mapping[str, Sequence[str]], score_edges: Floats | None
    ) -> ClinicalScores:
        """`groups` has each case's group, by column."""
        return ClinicalScores(
            units={"recording": self._unit(answers), "person": self._unit(answers.by_person())},
            groups={
                column: found
                for column, names in groups.items()
                if (found := self._groups(answers, np.array(names)))
            },
            bins=self._bins(answers, score_edges),
        )

    def _of(self, answers: Answers, measure: Measure) -> Measured | None:
        return measured([measure], answers.speakers, self.secret, len(answers.truth))

    def _lead(self, answers: Answers) -> Measured | None:
        if answers.scored:
            return self._of(answers, mean_of(np.square(answers.votes[:, 0] - answers.truth)))
        said, classes = answers.votes.argmax(axis=1), answers.votes.shape[1]

        def macro_f1(weights: Floats) -> Floats:
            matrices = classification.confusions(answers.truth, said, classes, weights)
            return classification.macro_f1(matrices)

        return self._of(answers, macro_f1)

    def _people(self, answers: Answers) -> dict[int, int]:
        labels = np.unique(answers.truth).tolist()
        return {n: len(np.unique(answers.speakers[answers.truth == n])) for n in labels}

    def _unit(self, answers: Answers) -> UnitScores:
        if answers.scored:
            return UnitScores(lead=self._lead(answers))
        people = self._people(answers)
        sides = {n: min(own, sum(people.values()) - own) for n, own in people.items()}
        wanted = (n for n, fewer in sides.items() if fewer > 1 and self.enough(fewer))
        ranked = [auc(answers.truth == n, answers.chances[:, n]) for n in wanted]
        mean = self._of(answers, lambda w: np.mean([m(w) for m in ranked], 0)) if ranked else None
        # All or none, since the other labels' figures would give away a rare one's.
        shown = range(answers.votes.shape[1]) if self.enough(min(people.values())) else ()
        labels = {label: self._label(answers, label) for label in shown}
        return UnitScores(lead=self._lead(answers), auc=mean, labels=labels)

    def _label(self, answers: Answers, label: int) -> dict[Kind, Measured]:
        has, chances = answers.truth == label, answers.chances[:, label]
        found: dict[Kind, Measured | None] = {"auc": self._of(answers, auc(has, chances))}
        if self.thresholds:
            right = is_flagged(chances, self.thresholds[label]) == has
            for kind, side in zip(get_args(Kind)[1:], (has, ~has), strict=True):
                found[kind] = (
                    self._of(answers.part(side), mean_of(right[side])) if side.any() else None
                )
        return {kind: value for kind, value in found.items() if value}

    def _groups(self, answers: Answers, names: NDArray[np.str_]) -> dict[str, Measured]:
        """The smallest are left out, until the total less those shown is of enough people too."""
        sizes = {str(n): len(np.unique(answers.speakers[names == n])) for n in np.unique(names)}
        shown = sorted(sizes, key=sizes.__getitem__)
        while shown:
            hidden = len(np.unique(answers.speakers[~np.isin(names, shown)]))
            if self.enough(sizes[shown[0]]) and (not hidden or self.enough(hidden)):
                break
            del shown[0]
        return {n: found for n in sorted(shown) if (found := self._lead(answers.part(names == n)))}

    def _bins(self, answers: Answers, score_edges: Floats | None) -> dict[int, dict[int, Bin]]:
        people, truth = (answers.speakers, self.enough), answers.truth
        if score_edges is not None:
            return {0: binned(truth, answers.votes[:, 0], score_edges, *people)}
        if not (self.thresholds and self.enough(min(self._people(answers).values()))):
            return {}
        return {
            label: binned(chances, 1.0 * (truth == label), _PROBABILITY_EDGES, *people)
            for label, chances in enumerate(answers.chances.T)
        }


def is_flagged(chance: Any, threshold: float) -> Any:
    """A model that knows nothing gives the threshold itself, and rounding must not flag that."""
    return chance > threshold + 1e-9


def describe(sites: Mapping[str, ClinicalScores], labels: Sequence[str]) -> dict[str, Any]:
    """Over the sites that gave each figure. There are no `labels` for a score."""

    def figure(given: Mapping[str, Measured | None], lead: bool = False) -> dict[str, Any] | None:
        if not (present := {site: own for site, own in given.items() if own}):
            return None
        found, rooted = over_sites(list(present.values())), lead and not labels
        found = root_of(found) if rooted else found
        bounds = bounded(found, 0.0, np.inf if rooted else 1.0)
        return {
            "value": found.value,
            "ci95": bounds,
            "speakers": found.speakers,
            "sites": [*present],
        }

    def unit(name: Unit) -> dict[str, Any]:
        scores = {site: own.units[name] for site, own in sites.items() if name in own.units}
        return {
            "macro_f1" if labels else "rmse": figure({s: u.lead for s, u in scores.items()}, True),
            "auc": figure({site: own.auc for site, own in scores.items()}),
            "labels": {
                label: {
                    kind: figure({s: u.labels.get(n, {}).get(kind) for s, u in scores.items()})
                    for kind in get_args(Kind)
                }
                for n, label in enumerate(labels)
            },
        }

    groups: dict[str, dict[str, Any]] = {}
    named = {(c, g) for own in sites.values() for c, found in own.groups.items() for g in found}
    for column, name in sorted(named):
        given = {site: own.groups.get(column, {}).get(name) for site, own in sites.items()}
        groups.setdefault(column, {})[name] = figure(given, lead=True)
    plots = [
        points({site: own.bins.get(n, {}) for site, own in sites.items()})
        for n in range(max(1, len(labels)))
    ]
    return {
        **{f"by_{name}": unit(name) for name in get_args(Unit)},
        "groups": groups,
        "reliability": dict(zip(labels, plots, strict=False)),
        "predicted_against_true": [] if labels else plots[0],
    }
