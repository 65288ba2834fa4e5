"""The one loop for every paradigm. All the jobs take each round together, in few messages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Weights
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import masked_sum
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.screening.noisy_rounds import NoisyRounds
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.metrics.counts import DRAWS
from fcpfl_app.privacy.aggregation import Average, weighs_at_most, weight_of, without_weight
from fcpfl_app.privacy.noise import Noise, calibrated
from fcpfl_app.protocol.messages import POOLED, Envelope, Parts
from fcpfl_app.protocol.screening import (
    Candidate,
    DescribeRecordingsReply,
    EvaluateClassifiersReply,
    EvaluateClassifiersRequest,
    FitReply,
    FitRequest,
    Job,
    ScreeningSpec,
    model_part,
    scaler_part,
)
from fcpfl_app.screening.learners import LEARNERS
from fcpfl_app.screening.mlp import noisy_steps
from fcpfl_app.screening.names import FeatureSet
from fcpfl_app.screening.table import TEST

_MESSAGE_BYTES = 100e6
_SAMPLE_RATE, _CLIP = 0.25, 1.0  # under noise
T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    scores: dict[str, ClassifierScores]  # by site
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
    cohort: Cohort
    spec: ScreeningSpec
    described: Mapping[str, DescribeRecordingsReply]
    scalers: Mapping[FeatureSet, Weights]
    noise: Noise | None = None
    rounds_done: NoisyRounds | None = None

    def with_noise(self, config: Config, candidates: Sequence[Candidate]) -> "Trainer":
        """With enough for all the shared models of these candidates, if the run asks for any."""
        if not config.dp_epsilon:
            return self
        rate = _SAMPLE_RATE if config.dp_sample_rate == "auto" else config.dp_sample_rate
        clip = _CLIP if config.dp_clip == "auto" else config.dp_clip
        jobs = {item.job for c in candidates for by_fold in _shared(c) for item in by_fold}
        steps = sum(job.settings.rounds * noisy_steps(job.settings, rate) for job in jobs)
        noise = calibrated(config.dp_epsilon, config.dp_delta, max(1, steps), rate, clip)
        return replace(self, noise=noise, rounds_done=NoisyRounds(Path(config.out)))

    def _label_weights(self) -> list[float]:
        """From the counts that the sites have disclosed. The rarest label's is 1."""
        sites = self.described.values()
        counts = [sum(site.labels.get(label, 0) for site in sites) for label in self.spec.labels]
        return [min(counts) / count for count in counts] if self.noise else []

    def _request(
        self, site: str, jobs: dict[int, Job], models: list[Weights], number: int
    ) -> Envelope[FitRequest]:
        request = FitRequest(
            site=site,
            spec=self.spec,
            jobs=jobs,
            round=number,
            noise=self.noise,
            label_weights=self._label_weights(),
        )
        scalers = self._scalers_for({job.features for job in jobs.values()})
        return Envelope(request, {model_part(at): models[at] for at in jobs} | scalers)

    def run(
        self, candidates: Sequence[Candidate], reached: Callable[[float], None]
    ) -> list[Outcome]:
        needs = [_shared(candidate) for candidate in candidates]
        jobs = list(dict.fromkeys(job for need in needs for by_fold in need for job in by_fold))
        place = {job: at for at, job in enumerate(jobs)}
        models = self._train(jobs, lambda share: reached(0.7 * share))
        return self._evaluate(
            [
                candidate.model_copy(update={"models": [[place[j] for j in js] for js in need]})
                for candidate, need in zip(candidates, needs, strict=True)
            ],
            models,
        )

    def _scalers_for(self, names: set[FeatureSet]) -> Parts:
        return {scaler_part(name): self.scalers[name] for name in names}

    def _width(self, name: FeatureSet) -> int:
        return len(self.scalers[name]["deviation"])

    def _train(self, shared: list[_Shared], reached: Callable[[float], None]) -> list[Weights]:
        jobs, classes = [item.job for item in shared], len(self.spec.labels)
        models = [
            LEARNERS[j.settings.model].start(j.settings, self._width(j.features), classes, j.seed)
            for j in jobs
        ]
        rounds = max((job.settings.rounds for job in jobs), default=0)
        done = self.rounds_done.restore(models) if self.rounds_done else 0
        for number in range(done, rounds):
            active = [at for at, job in enumerate(jobs) if _steps(job, number)]
            for load in _loads(active, lambda at: _bytes(models[at])):
                self._round({at: shared[at] for at in load}, models, number)
            if self.rounds_done:
                self.rounds_done.save(number + 1, models)
            reached((number + 1) / rounds)
        return models

    def _round(self, shared: dict[int, _Shared], models: list[Weights], number: int) -> None:
        able = [
            site for site in self.cohort.present() if self.described[site].splits["train"].speakers
        ]
        if self.cohort.masked:
            if joint := {at: item.job for at, item in shared.items() if not item.pooled}:
                self._masked_round(able, joint, models, number)
            if not (shared := {at: item for at, item in shared.items() if item.pooled}):
                return
        work: dict[str, dict[int, Job]] = {}
        for at, item in shared.items():
            for site in [POOLED] if item.pooled else _sample(able, item.job, number):
                work.setdefault(site, {})[at] = item.job
        envelopes = [self._request(site, work[site], models, number) for site in sorted(work)]

        def fault(reply: Envelope[FitReply]) -> str | None:
            site = reply.body.site
            most = 2 * sum(  # with an augmented copy of each recording
                data.splits["train"].utterances
                for name, data in self.described.items()
                if site in (name, POOLED)
            )
            if not all(weighs_at_most(update, most) for update in reply.parts.values()):
                return "an impossible weight"
            sound = set(reply.parts) <= set(map(model_part, work[site])) and all(
                self._accepts(work[site][n], without_weight(update), models[n], number)
                for (_, n), update in reply.parts.items()
            )
            return None if sound else "an update that is misshapen or not finite"

        replies = self.cohort.exchange(envelopes, FitReply, fault).values()
        for at, item in shared.items():
            part = model_part(at)
            if updates := [reply.parts[part] for reply in replies if part in reply.parts]:
                models[at] = LEARNERS[item.job.settings.model].merge(models[at], updates)

    def _masked_round(
        self, sites: list[str], jobs: dict[int, Job], models: list[Weights], number: int
    ) -> None:
        """Every site takes part whatever `site_fraction` is, since a few would hide too little."""
        requests = [self._request(site, jobs, models, number) for site in sites]
        total = masked_sum.total(self.cohort, requests)
        most = 2 * sum(self.described[site].splits["train"].utterances for site in total.sites)
        for at in jobs:
            sums, average = total.parts[model_part(at)], Average(models[at])
            if not weight_of(sums):
                self.cohort.say_once(
                    "Warning: too few sites could train a shared network to hide their updates, so "
                    "it keeps the weights that it had."
                )
            elif not weighs_at_most(sums, most):
                raise RunError("The sites' summed weight is impossible. Masks hide whose it is.")
            average.add_terms(sums)
            models[at] = average.result()

    def _accepts(self, job: Job, update: Weights, model: Weights, number: int) -> bool:
        shape = self._width(job.features), len(self.spec.labels), _steps(job, number)
        return LEARNERS[job.settings.model].accepts(update, model, *shape)

    def _evaluate(self, candidates: list[Candidate], models: list[Weights]) -> list[Outcome]:
        def used_by(index: int) -> list[int]:
            return [at for by_fold in candidates[index].models for at in by_fold]

        outcomes = [
            Outcome({}, {}, models[c.models[0][0]] if c.models else None) for c in candidates
        ]
        for load in _loads(
            range(len(candidates)), lambda i: sum(_bytes(models[s]) for s in used_by(i))
        ):
            chosen = {index: candidates[index] for index in load}
            arrays = {model_part(at): models[at] for index in load for at in used_by(index)}
            arrays |= self._scalers_for({candidate.features for candidate in chosen.values()})
            envelopes = [
                Envelope(
                    EvaluateClassifiersRequest(site=site, spec=self.spec, candidates=chosen), arrays
                )
                for site in self.cohort.names
            ]
            replies = self.cohort.exchange(
                envelopes, EvaluateClassifiersReply, partial(_scores_fault, chosen)
            )
            for site, reply in replies.items():
                for index, scores in reply.body.scores.items():
                    outcomes[index].scores[site] = scores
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


def _scores_fault(
    asked: Mapping[int, Candidate], envelope: Envelope[EvaluateClassifiersReply]
) -> str | None:
    scores = envelope.body.scores
    sound = envelope.body.importance.keys() <= scores.keys() <= asked.keys() and all(
        len(found.macro_f1) == len(asked[index].seeds)
        and (asked[index].folds != [TEST] or (len(found.draws) == DRAWS and found.speakers > 0))
        for index, found in scores.items()
    )
    return None if sound else "scores that do not fit the task"
