"""A screening study, from enrolling the sites to the exported classifier."""

import itertools
import json
from pathlib import Path
from typing import Any

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.values import Weights
from fcpfl_app.config.keys import Config
from fcpfl_app.config.specs import split_spec
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.screening import inputs, results
from fcpfl_app.coordinator.screening.training import Outcome, Trainer
from fcpfl_app.coordinator.screening.tuning import Arm, Tuned, Tuner
from fcpfl_app.corpus.checks import check_labels
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.protocol.messages import Done, Envelope
from fcpfl_app.protocol.screening import (
    Candidate,
    Compare,
    Compared,
    DeliverClassifier,
    Enrol,
    Measure,
    Measured,
    Roster,
    ScreeningSpec,
    scaler_slot,
)
from fcpfl_app.screening import export, scaling
from fcpfl_app.screening.names import FeatureSet, Paradigm
from fcpfl_app.screening.table import TEST

_MEASURING_SECONDS = {True: 15.0, False: 120.0}  # between reports of progress, by whether simulated


class ScreeningStudy:
    def __init__(self, roll: NodeDirectory, config: Config) -> None:
        self._config, self._progress, self._folder = config, roll.progress, Path(config.out)
        self._inputs = inputs.load(config, simulated=bool(roll.simulated))
        self._sites = Cohort(roll, config, self._inputs.site_names)
        backbone = self._inputs.backbone
        self._design = ScreeningSpec(
            protocol=split_spec(config),
            folds=config.folds,
            feature_sets=config.feature_set_names,
            backbone=config.backbone,
            backbone_digest=backbone.digest if backbone else None,
            device=config.device,
            cache_gb=config.cache_gb,
        )
        self._rosters: dict[str, Roster] = {}
        self._card: export.Card | None = None
        self._arrays: dict[int, Weights] = {}

    def run(self) -> dict[str, Any]:
        config, progress = self._config, self._progress
        self._enrol()
        trainer = Trainer(self._sites, self._design, self._rosters, self._measure())
        grid = itertools.product(
            config.feature_set_names, config.model_names, self._inputs.paradigms
        )
        tuner = Tuner(trainer, list(itertools.starmap(Arm, grid)), config)
        per_trial = config.folds * config.tuning_repeats
        progress.plan({b: len(b) * per_trial for b in tuner.batches} | {"test": config.test_seeds})
        tuned = tuner.run(progress)
        chosen = _best_of_each(tuned)
        own = _first(chosen, "personalised", "local")
        shared = _first(chosen, "federated", "personalised", "centralised")
        candidates = [
            Candidate(
                features=arm.features,
                paradigm=arm.paradigm,
                settings=found.settings,
                seeds=[seeds.derive(config.seed, "test", n) for n in range(config.test_seeds)],
                folds=[TEST],
                explain=arm in (own, shared),
                keep=arm == own,
            )
            for arm, found in tuned.items()
        ]
        with progress.step("test", "Training the tuned models, and scoring on test") as reached:
            outcomes = dict(zip(tuned, trainer.run(candidates, reached), strict=True))
        baselines = self._baselines()
        if shared:
            self._export(shared, tuned[shared], outcomes[shared], trainer.scalers[shared.features])
        findings = results.Findings(tuned, chosen, outcomes, baselines, own, shared)
        return results.assemble(config, self._design.labels, self._rosters, findings, self._sites)

    def _enrol(self) -> None:
        sites, say = self._sites, self._progress.say
        self._progress.update(activity="Sites are checking their data")
        # The scalers and the trials so far rest on the sites that the run began with.
        earlier = run_folder.members(self._folder)
        tasks = [Enrol(site=site, design=self._design) for site in earlier or sites.names]
        self._rosters = sites.ask(tasks, Roster)
        if away := sorted(set(earlier) - set(self._rosters)):
            raise RunError(f"The run began with {', '.join(away)}. Resume when all are back.")
        sites.admit({name: roster.fingerprint for name, roster in self._rosters.items()})
        self._check_splits()
        labels = sorted({label for roster in self._rosters.values() for label in roster.labels})
        check_labels(labels, "The sites have")
        self._design = self._design.model_copy(update={"labels": labels})
        fingerprints = {f"the data of site {s}": r.fingerprint for s, r in self._rosters.items()}
        fingerprints["the set of sites"] = json.dumps(sites.names)
        fingerprints["the backbone"] = self._design.backbone_digest or ""
        run_folder.check_data(self._folder, fingerprints)
        run_folder.begin(self._folder, self._config, fingerprints, self._inputs.rows.usable)
        if spare := sum(u.row.site == SERVER for u in self._inputs.rows.usable):
            say(f"coordinator: {spare} rows go unused, since screening trains only at the sites")
        for name, roster in self._rosters.items():
            counts = ", ".join(f"{n.speakers} {split}" for split, n in roster.splits.items())
            say(f"{name}: {counts} speakers; labels {', '.join(roster.labels)}")
            for split in roster.withheld:
                say(f"{name}: its {split} rows come from too few speakers, and are withheld")
            for reason, count in roster.left_out.items():
                say(f"{name}: {count} left out ({reason})")

    def _check_splits(self) -> None:
        held = [{s for s, n in r.splits.items() if n.speakers} for r in self._rosters.values()]
        for split in ("train", "test"):
            if not any(split in splits for splits in held):
                raise InputError(
                    f"No site has {split} rows from enough speakers. Add some at a site, or lower "
                    "its min-speakers."
                )
        if "local" in self._inputs.paradigms and {"train", "test"} not in held:
            raise InputError(
                "No site has both train and test speakers, so none can be scored alone. "
                'Set paradigms = "federated".'
            )

    def _measure(self) -> dict[FeatureSet, Weights]:
        """The shared scalers. Each site first extracts its features."""
        seconds, pending = _MEASURING_SECONDS[self._sites.simulated], self._sites.names
        latest: dict[str, Envelope[Measured]] = {}
        self._progress.update(activity="Sites are measuring features")
        while pending:
            tasks = [
                Envelope(Measure(site=site, design=self._design, seconds=seconds))
                for site in pending
            ]
            replies = self._sites.exchange(tasks, Measured, _odd_moments)
            for site, reply in replies.items():
                if site in latest and reply.body.done <= latest[site].body.done:
                    raise RunError(f"Site {site!r} cannot keep its features. Raise its cache-gb.")
            latest |= replies
            pending = [site for site, r in replies.items() if r.body.done < r.body.total]
            done = sum(reply.body.done for reply in latest.values())
            total = sum(reply.body.total for reply in latest.values())
            self._progress.update(activity=f"Sites have measured {done} of {total} recordings")
        parts = [latest[site].models for site in sorted(latest) if latest[site].models]
        if not parts:
            raise RunError("No site with training rows has measured them. Resume when one is back.")
        return {
            name: scaling.fit(part[scaler_slot(name)] for part in parts)
            for name in self._design.feature_sets
        }

    def _baselines(self) -> dict[str, dict[str, ClassifierScores]]:
        found: dict[str, dict[str, ClassifierScores]] = {}
        tasks = [Compare(site=site, design=self._design) for site in self._sites.names]
        for site, reply in self._sites.ask(tasks, Compared).items():
            for name, marks in reply.marks.items():
                found.setdefault(name, {})[site] = marks
        return found

    def _export(self, arm: Arm, tuned: Tuned, outcome: Outcome, scaler: Weights) -> None:
        assert outcome.model is not None, "only local training has no shared model"
        self._card = export.Card(
            labels=self._design.labels,
            features=arm.features,
            paradigm="federated" if arm.paradigm == "personalised" else arm.paradigm,
            settings=tuned.settings,
            synthetic=any(roster.synthetic for roster in self._rosters.values()),
        )
        self._arrays = {0: outcome.model, scaler_slot(arm.features): scaler}
        folder = self._folder / MODEL
        export.export(folder, self._card, outcome.model, scaler, self._inputs.backbone)

    def deliver(self, found: dict[str, Any]) -> None:
        text = run_folder.for_sites(found)
        tasks = [
            DeliverClassifier(site=site, design=self._design, results=text, card=self._card)
            for site in self._sites.names
        ]
        self._sites.exchange([Envelope(task, self._arrays) for task in tasks], Done)


def _odd_moments(envelope: Envelope[Measured]) -> str | None:
    sound = all(map(scaling.plausible, envelope.models.values()))
    return None if sound else "moments that are misshapen or not finite"


def _best_of_each(tuned: dict[Arm, Tuned]) -> dict[Paradigm, Arm]:
    """By cross-validation, never by the test score. Untuned, it is the first that was listed."""
    ranked = sorted(tuned, key=lambda arm: -(tuned[arm].score or 0))
    paradigms = dict.fromkeys(arm.paradigm for arm in tuned)
    return {name: next(arm for arm in ranked if arm.paradigm == name) for name in paradigms}


def _first(chosen: dict[Paradigm, Arm], *wanted: Paradigm) -> Arm | None:
    return next((chosen[name] for name in wanted if name in chosen), None)
