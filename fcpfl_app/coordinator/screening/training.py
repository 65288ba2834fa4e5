"""The one loop for every paradigm. All the jobs take each round together, in few messages."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import size_of
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import masked_sum
from fcpfl_app.coordinator.screening import sums
from fcpfl_app.coordinator.screening.members import Members, loads
from fcpfl_app.coordinator.screening.noisy_rounds import NoisyRounds
from fcpfl_app.privacy.aggregation import Average, weighs_at_most, weight_of, without_weight
from fcpfl_app.privacy.noise import Noise, calibrated
from fcpfl_app.protocol.messages import POOLED, Envelope
from fcpfl_app.protocol.screening import (
    Candidate,
    FitReply,
    FitRequest,
    Job,
    model_part,
)
from fcpfl_app.screening.learners import LEARNERS
from fcpfl_app.screening.mlp import noisy_steps

_SAMPLE_RATE, _CLIP = 0.25, 1.0  # under noise


@dataclass(frozen=True)
class _Shared:
    job: Job
    pooled: bool


def _shared(candidate: Candidate, seed: int, folds: Iterable[int]) -> list[_Shared]:
    """A personalised candidate starts from a federated one, and shares its training."""
    if candidate.paradigm == "local":
        return []
    settings = candidate.settings.model_copy(update={"personal_steps": 0})
    job = partial(
        Job,
        features=candidate.features,
        settings=settings,
        seed=0 if settings.by_histograms else seed,
        without=candidate.without,
    )
    return [_Shared(job(fold=fold), candidate.paradigm == "centralised") for fold in folds]


@dataclass(frozen=True)
class Trainer:
    members: Members
    noise: Noise | None = None
    rounds_done: NoisyRounds | None = None

    def with_noise(self, config: Config, candidates: Sequence[Candidate]) -> "Trainer":
        """With enough for all the shared models of these candidates, if the run asks for any."""
        if not config.dp_epsilon:
            return self
        rate = _SAMPLE_RATE if config.dp_sample_rate == "auto" else config.dp_sample_rate
        clip = _CLIP if config.dp_clip == "auto" else config.dp_clip
        jobs = {item.job for c in candidates for s in c.seeds for item in _shared(c, s, c.folds)}
        steps = sum(job.settings.rounds * noisy_steps(job.settings, rate) for job in jobs)
        noise = calibrated(config.dp_epsilon, config.dp_delta, max(1, steps), rate, clip)
        return replace(self, noise=noise, rounds_done=NoisyRounds(Path(config.out)))

    def _label_weights(self) -> list[float]:
        """From the counts that the sites have disclosed. The rarest label's is 1."""
        sites = self.members.described.values()
        counts = [
            sum(site.labels.get(label, 0) for site in sites) for label in self.members.spec.labels
        ]
        return ([min(counts) / count for count in counts] or [1.0]) if self.noise else []

    def _request(
        self, site: str, jobs: dict[int, Job], models: list[Weights], number: int
    ) -> Envelope[FitRequest]:
        request = FitRequest(
            site=site,
            spec=self.members.spec,
            jobs=jobs,
            round=number,
            noise=self.noise,
            label_weights=self._label_weights(),
        )
        scalers = self.members.scalers_for(jobs.values())
        return Envelope(request, {model_part(at): models[at] for at in jobs} | scalers)

    def run(
        self, candidates: Sequence[Candidate], reached: Callable[[float], None]
    ) -> tuple[list[Candidate], list[Weights]]:
        """The shared models, and the candidates with those models' numbers."""
        place: dict[_Shared, int] = {}

        def numbers(candidate: Candidate, seed: int, folds: Iterable[int]) -> list[int]:
            return [place.setdefault(job, len(place)) for job in _shared(candidate, seed, folds)]

        def numbered(c: Candidate) -> Candidate:
            models = [found for seed in c.seeds if (found := numbers(c, seed, c.folds))]
            by_fold = numbers(c, c.seeds[0], range(self.members.spec.folds * c.calibrate))
            return c.model_copy(update={"models": models, "fold_models": by_fold})

        found = list(map(numbered, candidates))
        return found, self._train(list(place), reached)

    def _train(self, shared: list[_Shared], reached: Callable[[float], None]) -> list[Weights]:
        jobs, outputs = [item.job for item in shared], self.members.spec.outputs
        models = [
            LEARNERS[j.settings.model].start(j.settings, self.members.width(j), outputs, j.seed)
            for j in jobs
        ]
        grown = {
            at: j for at, j in enumerate(jobs) if j.settings.by_histograms and not shared[at].pooled
        }
        share = 0.4 * bool(grown)  # of the time
        for at, trees in sums.grow(self.members, grown, lambda done: reached(share * done)).items():
            models[at] = trees
        others = [at for at in range(len(jobs)) if at not in grown]
        rounds = max((jobs[at].settings.rounds for at in others), default=0)
        done = self.rounds_done.restore(models) if self.rounds_done else 0
        for number in range(done, rounds):
            active = [at for at in others if _steps(jobs[at], number)]
            for load in loads(active, lambda at: size_of(models[at])):
                self._round({at: shared[at] for at in load}, models, number)
            if self.rounds_done:
                self.rounds_done.save(number + 1, models)
            reached(share + (0.7 - share) * (number + 1) / rounds)
        return models

    def _round(self, shared: dict[int, _Shared], models: list[Weights], number: int) -> None:
        able = self.members.training()
        if self.members.cohort.masked:
            if joint := {at: item.job for at, item in shared.items() if not item.pooled}:
                self._masked_round(able, joint, models, number)
            if not (shared := {at: item for at, item in shared.items() if item.pooled}):
                return
        work: dict[str, dict[int, Job]] = {}
        for at, item in shared.items():
            others = [site for site in able if self.members.place(site) != item.job.without]
            for site in [POOLED] if item.pooled else _sample(others, item.job, number):
                work.setdefault(site, {})[at] = item.job
        envelopes = [self._request(site, work[site], models, number) for site in sorted(work)]

        def fault(reply: Envelope[FitReply]) -> str | None:
            site = reply.body.site
            most = 2 * sum(  # with an augmented copy of each recording
                data.splits["train"].utterances
                for name, data in self.members.described.items()
                if site in (name, POOLED)
            )
            if not all(weighs_at_most(update, most) for update in reply.parts.values()):
                return "an impossible weight"
            sound = set(reply.parts) <= set(map(model_part, work[site])) and all(
                self._accepts(work[site][n], without_weight(update), models[n], number)
                for (_, n), update in reply.parts.items()
            )
            return None if sound else "an update that is misshapen or not finite"

        replies = self.members.cohort.exchange(envelopes, FitReply, fault).values()
        for at, item in shared.items():
            part = model_part(at)
            if updates := [reply.parts[part] for reply in replies if part in reply.parts]:
                models[at] = LEARNERS[item.job.settings.model].merge(models[at], updates)

    def _masked_round(
        self, sites: list[str], jobs: dict[int, Job], models: list[Weights], number: int
    ) -> None:
        """Every site takes part whatever `site_fraction` is, since a few would hide too little."""
        requests = [self._request(site, jobs, models, number) for site in sites]
        total = masked_sum.total(self.members.cohort, requests)
        most = 2 * sum(
            self.members.described[site].splits["train"].utterances for site in total.sites
        )
        for at in jobs:
            terms, average = total.parts[model_part(at)], Average(models[at])
            if not weight_of(terms):
                self.members.cohort.say_once(
                    "Warning: too few sites could train a shared network to hide their updates, so "
                    "it keeps the weights that it had."
                )
            elif not weighs_at_most(terms, most):
                raise RunError("The sites' summed weight is impossible. Masks hide whose it is.")
            average.add_terms(terms)
            models[at] = average.result()

    def _accepts(self, job: Job, update: Weights, model: Weights, number: int) -> bool:
        shape = self.members.width(job), self.members.spec.outputs, _steps(job, number)
        return LEARNERS[job.settings.model].accepts(update, model, *shape)


def _steps(job: Job, number: int) -> int:
    settings = job.settings
    active = number < settings.rounds
    return LEARNERS[settings.model].steps_in_round(settings, number) if active else 0


def _sample(names: list[str], job: Job, number: int) -> list[str]:
    size = max(1, round(job.settings.site_fraction * len(names)))
    random = np.random.default_rng(seeds.derive(job.seed, "sample", job.fold, number))
    return [names[index] for index in random.permutation(len(names))[:size]]
