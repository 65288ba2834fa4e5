"""The one loop for every paradigm. All the jobs take each round together, in few messages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Weights
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.metrics.counts import DRAWS
from fcpfl_app.protocol.messages import POOLED, Envelope
from fcpfl_app.protocol.screening import (
    Candidate,
    Examine,
    Examined,
    Fit,
    Fitted,
    Job,
    Roster,
    ScreeningSpec,
    scaler_slot,
)
from fcpfl_app.screening.learners import LEARNERS
from fcpfl_app.screening.names import FeatureSet
from fcpfl_app.screening.table import TEST

_MESSAGE_BYTES = 100e6
T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    marks: dict[str, ClassifierScores]  # by site
    importance: dict[str, list[float]]
    model: Weights | None  # the shared one, of the first seed and fold


@dataclass(frozen=True)
class _Shared:
    job: Job
    pooled: bool


def _shared(candidate: Candidate) -> list[list[_Shared]]:
    """A personalised candidate starts from a federated one, and shares its training."""
    if candidate.paradigm == "local":
        return []
    settings = candidate.settings.model_copy(update={"personal_steps": 0})
    return [
        [
            _Shared(
                Job(features=candidate.features, settings=settings, fold=fold, seed=seed),
                candidate.paradigm == "centralised",
            )
            for fold in candidate.folds
        ]
        for seed in candidate.seeds
    ]


def _loads(items: Sequence[T], weigh: Callable[[T], int]) -> Iterator[list[T]]:
    load: list[T] = []
    total = 0
    for item in items:
        if load and total + weigh(item) > _MESSAGE_BYTES:
            yield load
            load, total = [], 0
        load.append(item)
        total += weigh(item)
    if load:
        yield load


def _bytes(model: Weights) -> int:
    return sum(array.nbytes for array in model.values())


@dataclass(frozen=True)
class Trainer:
    sites: Cohort
    design: ScreeningSpec
    rosters: Mapping[str, Roster]
    scalers: Mapping[FeatureSet, Weights]

    def run(
        self, candidates: Sequence[Candidate], reached: Callable[[float], None]
    ) -> list[Outcome]:
        needs = [_shared(candidate) for candidate in candidates]
        jobs = list(dict.fromkeys(job for need in needs for by_fold in need for job in by_fold))
        place = {job: slot for slot, job in enumerate(jobs)}
        models = self._train(jobs, lambda share: reached(0.7 * share))
        return self._examine(
            [
                candidate.model_copy(update={"slots": [[place[j] for j in js] for js in need]})
                for candidate, need in zip(candidates, needs, strict=True)
            ],
            models,
        )

    def _scalers_for(self, names: set[FeatureSet]) -> dict[int, Weights]:
        return {scaler_slot(name): self.scalers[name] for name in names}

    def _width(self, name: FeatureSet) -> int:
        return len(self.scalers[name]["deviation"])

    def _train(self, shared: list[_Shared], reached: Callable[[float], None]) -> list[Weights]:
        jobs, classes = [item.job for item in shared], len(self.design.labels)
        models = [
            LEARNERS[j.settings.model].start(j.settings, self._width(j.features), classes, j.seed)
            for j in jobs
        ]
        rounds = max((job.settings.rounds for job in jobs), default=0)
        for number in range(rounds):
            active = [slot for slot, job in enumerate(jobs) if _steps(job, number)]
            for load in _loads(active, lambda slot: _bytes(models[slot])):
                self._round({slot: shared[slot] for slot in load}, models, number)
            reached((number + 1) / rounds)
        return models

    def _round(self, shared: dict[int, _Shared], models: list[Weights], number: int) -> None:
        able = [
            site for site in self.sites.present() if self.rosters[site].splits["train"].speakers
        ]
        work: dict[str, dict[int, Job]] = {}
        for slot, item in shared.items():
            for site in [POOLED] if item.pooled else _sample(able, item.job, number):
                work.setdefault(site, {})[slot] = item.job
        envelopes = [
            Envelope(
                Fit(site=site, design=self.design, jobs=jobs, round=number),
                {slot: models[slot] for slot in jobs}
                | self._scalers_for({job.features for job in jobs.values()}),
            )
            for site, jobs in sorted(work.items())
        ]

        def fault(envelope: Envelope[Fitted]) -> str | None:
            site, sizes = envelope.body.site, envelope.body.sizes
            most = 2 * sum(  # with an augmented copy of each recording
                roster.splits["train"].utterances
                for name, roster in self.rosters.items()
                if site in (name, POOLED)
            )
            if not all(0 < size <= most for size in sizes.values()):
                return "an impossible weight"
            sound = sizes.keys() == envelope.models.keys() <= work[site].keys() and all(
                self._accepts(work[site][slot], update, models[slot], number)
                for slot, update in envelope.models.items()
            )
            return None if sound else "an update that is misshapen or not finite"

        replies = self.sites.exchange(envelopes, Fitted, fault).values()
        for slot, item in shared.items():
            if parts := [reply for reply in replies if slot in reply.models]:
                models[slot] = LEARNERS[item.job.settings.model].merge(
                    models[slot],
                    [p.models[slot] for p in parts],
                    [p.body.sizes[slot] for p in parts],
                )

    def _accepts(self, job: Job, update: Weights, model: Weights, number: int) -> bool:
        shape = self._width(job.features), len(self.design.labels), _steps(job, number)
        return LEARNERS[job.settings.model].accepts(update, model, *shape)

    def _examine(self, candidates: list[Candidate], models: list[Weights]) -> list[Outcome]:
        def slots(index: int) -> list[int]:
            return [slot for by_fold in candidates[index].slots for slot in by_fold]

        outcomes = [Outcome({}, {}, models[c.slots[0][0]] if c.slots else None) for c in candidates]
        for load in _loads(
            range(len(candidates)), lambda i: sum(_bytes(models[s]) for s in slots(i))
        ):
            chosen = {index: candidates[index] for index in load}
            arrays = {slot: models[slot] for index in load for slot in slots(index)}
            arrays |= self._scalers_for({candidate.features for candidate in chosen.values()})
            envelopes = [
                Envelope(Examine(site=site, design=self.design, candidates=chosen), arrays)
                for site in self.sites.names
            ]
            replies = self.sites.exchange(envelopes, Examined, partial(_misfit, chosen))
            for site, reply in replies.items():
                for index, marks in reply.body.marks.items():
                    outcomes[index].marks[site] = marks
                for index, values in reply.body.importance.items():
                    outcomes[index].importance[site] = values
        return outcomes


def _steps(job: Job, number: int) -> int:
    settings = job.settings
    active = number < settings.rounds
    return LEARNERS[settings.model].steps_in_round(settings, number) if active else 0


def _sample(names: list[str], job: Job, number: int) -> list[str]:
    size = max(1, round(job.settings.site_fraction * len(names)))
    random = np.random.default_rng(seeds.derive(job.seed, "sample", job.fold, number))
    return [names[index] for index in random.permutation(len(names))[:size]]


def _misfit(asked: Mapping[int, Candidate], envelope: Envelope[Examined]) -> str | None:
    marks = envelope.body.marks
    sound = envelope.body.importance.keys() <= marks.keys() <= asked.keys() and all(
        len(found.macro_f1) == len(asked[index].seeds)
        and (asked[index].folds != [TEST] or (len(found.draws) == DRAWS and found.speakers > 0))
        for index, found in marks.items()
    )
    return None if sound else "scores that do not fit the task"
