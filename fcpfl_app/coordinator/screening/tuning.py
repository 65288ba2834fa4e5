"""Tuning by cross-validation on training speakers. Every search advances in the same messages."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.values import Value
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.screening.evaluation import evaluate
from fcpfl_app.coordinator.screening.training import Trainer
from fcpfl_app.metrics.regression import RegressionScores
from fcpfl_app.protocol.screening import Candidate, Scores
from fcpfl_app.screening import search
from fcpfl_app.screening.names import FeatureSet, Model, Paradigm, Settings

FORMAT = 1


class Arm(NamedTuple):
    features: FeatureSet
    model: Model
    paradigm: Paradigm

    def __str__(self) -> str:
        return "/".join(self)


class Trial(Value):
    settings: Settings
    sites: dict[str, float]  # macro-F1 or minus RMSE, over the site's pooled folds and repeats


class Tuned(NamedTuple):
    settings: Settings
    score: float | None  # None if nothing was tuned


def _merit(scores: Scores) -> float:
    """Higher is better."""
    if isinstance(scores, RegressionScores):
        return -float(np.mean(scores.rmse))
    return float(np.mean(scores.macro_f1))


class Tuner:
    def __init__(self, trainer: Trainer, arms: Sequence[Arm], config: Config) -> None:
        self._trainer, self._config = trainer, config
        self._path = Path(config.out) / "checkpoints" / "tuning.json"
        stored = read_versioned(self._path, FORMAT)["trials"] if self._path.exists() else {}
        try:
            self._trials = {
                a: list(map(Trial.model_validate, stored.get(str(a), []))) for a in arms
            }
        except ValidationError as error:
            raise InputError(f"{self._path} is damaged. Delete it to tune anew.") from error

    @property
    def batches(self) -> list[range]:
        """The trials that are left."""
        done, config = min(map(len, self._trials.values())), self._config
        starts = range(done, config.trials, config.trials_at_once)
        return [range(at, min(at + config.trials_at_once, config.trials)) for at in starts]

    def run(self, progress: Progress) -> dict[Arm, Tuned]:
        for batch in self.batches:
            activity = f"Tuning: trials {batch.start + 1} to {batch.stop} of {self._config.trials}"
            with progress.step(batch, activity) as reached:
                candidates = self._propose(len(batch))
                trained = self._trainer.run([candidate for _, candidate in candidates], reached)
                outcomes = evaluate(self._trainer.members, *trained)
            for (arm, candidate), outcome in zip(candidates, outcomes, strict=True):
                sites = {site: _merit(m) for site, m in outcome.scores.items()}
                self._trials[arm].append(Trial(settings=candidate.settings, sites=sites))
            self._sizes()  # a batch that leaves no site to compare by is not kept
            stored = {str(a): [t.model_dump() for t in ts] for a, ts in self._trials.items()}
            write_versioned(self._path, FORMAT, {"trials": stored})
        return {
            arm: Tuned(*max(scored, key=lambda pair: pair[1]))
            if (scored := self._scored(arm))
            else Tuned(self._untuned(arm), None)
            for arm in self._trials
        }

    def _untuned(self, arm: Arm) -> Settings:
        if self._config.dp_epsilon:
            return search.under_noise(arm.paradigm)
        return search.untuned(arm.model, arm.paradigm)

    def _propose(self, count: int) -> list[tuple[Arm, Candidate]]:
        config = self._config
        repeats = [seeds.derive(config.seed, "tuning", n) for n in range(config.tuning_repeats)]
        candidate = partial(Candidate, seeds=repeats, folds=list(range(config.folds)))
        return [
            (arm, candidate(features=arm.features, paradigm=arm.paradigm, settings=s))
            for arm in self._trials
            for s in search.propose(
                arm.model, arm.paradigm, self._scored(arm), count, config.seed, not config.target
            )
        ]

    def _sizes(self) -> dict[str, int]:
        """Of the sites that scored every trial, so that one's absence favours no trial."""
        every = [trial for trials in self._trials.values() for trial in trials]
        sizes = {
            site: site_data.size
            for site, site_data in self._trainer.members.described.items()
            if all(site in trial.sites for trial in every)
        }
        if not sizes:
            raise RunError("No site has scored every trial, so the last batch is dropped.")
        return sizes

    def _scored(self, arm: Arm) -> list[tuple[Settings, float]]:
        sizes = self._sizes()
        return [
            (t.settings, sum(t.sites[s] * size for s, size in sizes.items()) / sum(sizes.values()))
            for t in self._trials[arm]
        ]
