"""A screening study, from enrolling the sites to the exported classifier."""

import itertools
import json
from functools import partial
from pathlib import Path
from typing import Any

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.values import Weights
from fcpfl_app.config.keys import Config
from fcpfl_app.config.specs import split_spec
from fcpfl_app.coordinator import masked_sum, protection, run_folder, site_copies
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.enrolment import omissions
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.screening import inputs, results
from fcpfl_app.coordinator.screening.training import Outcome, Trainer
from fcpfl_app.coordinator.screening.tuning import Arm, Tuned, Tuner
from fcpfl_app.corpus import sound_doubts
from fcpfl_app.corpus.checks import check_labels
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.protocol.messages import Acknowledgement, Envelope, Parts
from fcpfl_app.protocol.screening import (
    Candidate,
    DeliverClassifierRequest,
    DescribeRecordingsReply,
    DescribeRecordingsRequest,
    EvaluateBaselinesReply,
    EvaluateBaselinesRequest,
    ExtractFeaturesReply,
    ExtractFeaturesRequest,
    ScreeningSpec,
    model_part,
    scaler_part,
)
from fcpfl_app.screening import export, scaling
from fcpfl_app.screening.names import FeatureSet, Paradigm
from fcpfl_app.screening.table import TEST

_MEASURING_SECONDS = {True: 15.0, False: 120.0}  # between reports of progress, by whether simulated


class ScreeningStudy:
    def __init__(self, nodes: NodeDirectory, config: Config) -> None:
        self._config, self._progress, self._folder = config, nodes.progress, Path(config.out)
        self._inputs = inputs.load(config, simulated=bool(nodes.simulated))
        self._cohort = Cohort(nodes, config, self._inputs.site_names)
        backbone = self._inputs.backbone
        self._spec = ScreeningSpec(
            splits=split_spec(config),
            folds=config.folds,
            feature_sets=config.feature_set_names,
            backbone=config.backbone,
            backbone_digest=backbone.digest if backbone else None,
            device=config.device,
            cache_gb=config.cache_gb,
        )
        self._described: dict[str, DescribeRecordingsReply] = {}
        self._card: export.Card | None = None
        self._parts: Parts = {}

    def run(self) -> dict[str, Any]:
        config, progress = self._config, self._progress
        self._enrol()
        trainer = Trainer(self._cohort, self._spec, self._described, self._measure())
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
        trainer = trainer.with_noise(config, candidates)
        with progress.step("test", "Training the tuned models, and scoring on test") as reached:
            outcomes = dict(zip(tuned, trainer.run(candidates, reached), strict=True))
        baselines = self._baselines()
        if shared:
            self._export(shared, tuned[shared], outcomes[shared], trainer.scalers[shared.features])
        findings = results.Findings(tuned, chosen, outcomes, baselines, own, shared)
        privacy = protection.results(self._cohort, config)
        found = results.assemble(config, self._spec.labels, self._described, findings, self._cohort)
        return found | {"privacy": privacy}

    def _enrol(self) -> None:
        cohort, say = self._cohort, self._progress.say
        self._progress.update(activity="Sites are checking their data")
        # The scalers and the trials so far rest on the sites that the run began with.
        earlier = run_folder.members(self._folder)
        requests = [
            DescribeRecordingsRequest(site=site, spec=self._spec)
            for site in earlier or cohort.names
        ]
        self._described = cohort.ask(requests, DescribeRecordingsReply)
        if away := sorted(set(earlier) - set(self._described)):
            raise RunError(f"The run began with {', '.join(away)}. Resume when all are back.")
        cohort.admit({name: site_data.fingerprint for name, site_data in self._described.items()})
        self._check_splits()
        labels = sorted(
            {label for site_data in self._described.values() for label in site_data.labels}
        )
        check_labels(labels, "The sites have")
        self._spec = self._spec.model_copy(update={"labels": labels})
        fingerprints = {f"the data of site {s}": r.fingerprint for s, r in self._described.items()}
        fingerprints["the set of sites"] = json.dumps(cohort.names)
        fingerprints["the backbone"] = self._spec.backbone_digest or ""
        run_folder.check_data(self._folder, fingerprints)
        run_folder.begin(self._folder, self._config, fingerprints, self._inputs.rows.usable)
        for warning in sound_doubts.warnings(self._inputs.rows):
            say(warning)
        if spare := sum(u.row.site == SERVER for u in self._inputs.rows.usable):
            say(f"coordinator: {spare} rows go unused, since screening trains only at the sites")
        for name, site_data in self._described.items():
            counts = ", ".join(f"{n.speakers} {split}" for split, n in site_data.splits.items())
            say(f"{name}: {counts} speakers; labels {', '.join(site_data.labels)}")
            for line in omissions(site_data):
                say(line)

    def _check_splits(self) -> None:
        data = [{s for s, n in r.splits.items() if n.speakers} for r in self._described.values()]
        for split in ("train", "test"):
            if not any(split in splits for splits in data):
                raise InputError(
                    f"No site has {split} rows from enough speakers. Add some at a site, or lower "
                    "its min-speakers."
                )
        if "local" in self._inputs.paradigms and {"train", "test"} not in data:
            raise InputError(
                "No site has both train and test speakers, so none can be scored alone. "
                'Set paradigms = "federated".'
            )

    def _measure(self) -> dict[FeatureSet, Weights]:
        """The shared scalers. Each site first extracts its features."""
        seconds, pending = _MEASURING_SECONDS[self._cohort.simulated], self._cohort.names
        latest: dict[str, Envelope[ExtractFeaturesReply]] = {}
        self._progress.update(activity="Sites are measuring features")
        while pending:
            requests = [
                Envelope(
                    ExtractFeaturesRequest(
                        site=site, spec=self._spec, seconds=seconds, moments=not self._cohort.masked
                    )
                )
                for site in pending
            ]
            replies = self._cohort.exchange(requests, ExtractFeaturesReply, _moments_fault)
            for site, reply in replies.items():
                if site in latest and reply.body.done <= latest[site].body.done:
                    raise RunError(f"Site {site!r} cannot keep its features. Raise its cache-gb.")
            latest |= replies
            pending = [site for site, r in replies.items() if r.body.done < r.body.total]
            done = sum(reply.body.done for reply in latest.values())
            total = sum(reply.body.total for reply in latest.values())
            self._progress.update(activity=f"Sites have measured {done} of {total} recordings")
        moments = [latest[site].parts for site in sorted(latest) if latest[site].parts]
        if self._cohort.masked and (
            ready := {s: r.body for s, r in latest.items() if r.body.widths}
        ):
            moments = [self._masked_moments(ready, seconds)]
        if not moments:
            raise RunError("No site with training rows has measured them. Resume when one is back.")
        return {
            name: scaling.fit([site[scaler_part(name)] for site in moments])
            for name in self._spec.feature_sets
        }

    def _masked_moments(self, ready: dict[str, ExtractFeaturesReply], seconds: float) -> Parts:
        widths = next(iter(ready.values())).widths
        requests = [
            ExtractFeaturesRequest(site=site, spec=self._spec, seconds=seconds, widths=widths)
            for site in ready
        ]
        moments = masked_sum.total(self._cohort, list(map(Envelope, requests))).parts
        if not all(map(scaling.plausible, moments.values())):
            raise RunError(
                "The features' summed moments are impossible. Masks hide whose they are."
            )
        return moments

    def _baselines(self) -> dict[str, dict[str, ClassifierScores]]:
        found: dict[str, dict[str, ClassifierScores]] = {}
        requests = [
            EvaluateBaselinesRequest(site=site, spec=self._spec) for site in self._cohort.names
        ]
        for site, reply in self._cohort.ask(requests, EvaluateBaselinesReply).items():
            for name, scores in reply.scores.items():
                found.setdefault(name, {})[site] = scores
        return found

    def _export(self, arm: Arm, tuned: Tuned, outcome: Outcome, scaler: Weights) -> None:
        assert outcome.model is not None, "only local training has no shared model"
        self._card = export.Card(
            labels=self._spec.labels,
            features=arm.features,
            paradigm="federated" if arm.paradigm == "personalised" else arm.paradigm,
            settings=tuned.settings,
            synthetic=any(site_data.synthetic for site_data in self._described.values()),
        )
        self._parts = {model_part(0): outcome.model, scaler_part(arm.features): scaler}
        folder = self._folder / MODEL
        export.export(folder, self._card, outcome.model, scaler, self._inputs.backbone)

    def deliver(self, found: dict[str, Any]) -> None:
        copy = partial(site_copies.for_site, found, sharing=self._cohort.sharing_scores)
        requests = [
            DeliverClassifierRequest(
                site=site, spec=self._spec, results=copy(site), card=self._card
            )
            for site in self._cohort.names
        ]
        self._cohort.exchange(
            [Envelope(request, self._parts) for request in requests], Acknowledgement
        )


def _moments_fault(envelope: Envelope[ExtractFeaturesReply]) -> str | None:
    sound = all(map(scaling.plausible, envelope.parts.values()))
    return None if sound else "moments that are misshapen or not finite"


def _best_of_each(tuned: dict[Arm, Tuned]) -> dict[Paradigm, Arm]:
    """By cross-validation, never by the test score. Untuned, it is the first that was listed."""
    ranked = sorted(tuned, key=lambda arm: -(tuned[arm].score or 0))
    paradigms = dict.fromkeys(arm.paradigm for arm in tuned)
    return {name: next(arm for arm in ranked if arm.paradigm == name) for name in paradigms}


def _first(chosen: dict[Paradigm, Arm], *wanted: Paradigm) -> Arm | None:
    return next((chosen[name] for name in wanted if name in chosen), None)
