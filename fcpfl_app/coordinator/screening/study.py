"""A screening study, from enrolling the sites to the exported classifier."""

import itertools
import json
from functools import partial
from pathlib import Path
from typing import Any

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.config.keys import Config
from fcpfl_app.config.specs import split_spec
from fcpfl_app.coordinator import protection, run_folder, site_copies
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.enrolment import omissions
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.screening import inputs, measuring, results, sums
from fcpfl_app.coordinator.screening.evaluation import are_whole, evaluate
from fcpfl_app.coordinator.screening.members import Members
from fcpfl_app.coordinator.screening.training import Trainer
from fcpfl_app.coordinator.screening.tuning import Arm, Tuned, Tuner
from fcpfl_app.corpus import sound_doubts
from fcpfl_app.corpus.checks import check_labels
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.targets import numeric_labels
from fcpfl_app.metrics.results import ScreeningResults
from fcpfl_app.protocol.messages import Acknowledgement, Envelope, Parts
from fcpfl_app.protocol.screening import (
    Candidate,
    DeliverClassifierRequest,
    DescribeRecordingsReply,
    DescribeRecordingsRequest,
    EvaluateBaselinesReply,
    EvaluateBaselinesRequest,
    RecordVerdictRequest,
    ScreeningSpec,
    model_part,
    scaler_part,
)
from fcpfl_app.screening import export
from fcpfl_app.screening.extraction import Tools
from fcpfl_app.screening.names import Paradigm
from fcpfl_app.screening.scaling import SCORE
from fcpfl_app.screening.table import TEST


class ScreeningStudy:
    def __init__(self, nodes: NodeDirectory, config: Config) -> None:
        self._config, self._progress, self._folder = config, nodes.progress, Path(config.out)
        self._inputs = inputs.load(config, simulated=bool(nodes.simulated))
        self._cohort = Cohort(nodes, config, self._inputs.site_names)
        self._tools = self._inputs.tools
        self._spec = ScreeningSpec(
            splits=split_spec(config),
            folds=config.folds,
            feature_sets=config.feature_set_names,
            backbone=config.backbone,
            target=config.target,
            sentence_model=config.sentence_model,
            **_named(self._tools),
            device=config.device,
            cache_gb=config.cache_gb,
        )
        self._described: dict[str, DescribeRecordingsReply] = {}
        self._card: export.Card | None = None
        self._parts: Parts = {}

    def run(self) -> dict[str, Any]:
        config, progress = self._config, self._progress
        self._enrol()
        self._progress.update(activity="Sites are measuring features")
        moments = measuring.moments(self._cohort, self._spec, progress)
        left_out = self._left_out(moments)
        places = {site: at for at, site in enumerate(self._described, 1) if site in left_out}
        scalers = measuring.scalers(self._spec, moments, places)
        members = Members(self._cohort, self._spec, self._described, moments, scalers)
        grid = itertools.product(
            config.feature_set_names, config.model_names, self._inputs.paradigms
        )
        tuner = Tuner(Trainer(members), list(itertools.starmap(Arm, grid)), config)
        per_trial = config.folds * config.tuning_repeats
        progress.plan({b: len(b) * per_trial for b in tuner.batches} | {"test": config.test_seeds})
        findings = self._test(members, tuner.run(progress), list(places.values()))
        privacy = {"privacy": protection.results(self._cohort, config)}
        found = results.assemble(config, members, findings) | privacy
        self._conclude(
            members, findings, ScreeningResults.model_validate(found | {"incidents": []})
        )
        return found

    def _left_out(self, moments: dict[str, Parts]) -> list[str]:
        """The sites that are each tested with a model that the others trained."""
        config = self._config
        if not config.leave_one_site_out or "federated" not in self._inputs.paradigms:
            return []
        if self._cohort.masked or config.dp_epsilon:
            self._progress.say("No site is left out in turn, since that would weaken its privacy.")
            return []
        tested = (site for site, data in self._described.items() if data.splits["test"].speakers)
        return [site for site in tested if set(moments) - {site}]

    def _test(
        self, members: Members, tuned: dict[Arm, Tuned], left_out: list[int]
    ) -> results.Findings:
        config, chosen = self._config, _best_of_each(tuned)
        own = _first(chosen, "personalised", "local")
        shared = _first(chosen, "federated", "personalised", "centralised")
        test_seeds = [seeds.derive(config.seed, "test", n) for n in range(config.test_seeds)]

        def candidate(arm: Arm, **more: Any) -> Candidate:
            settings = tuned[arm].settings
            return Candidate(
                features=arm.features,
                paradigm=arm.paradigm,
                settings=settings,
                folds=[TEST],
                **more,
            )

        # Under noise, a model for each fold would spend more epsilon.
        calibrates = not (config.target or config.dp_epsilon)
        candidates = [
            candidate(
                arm,
                seeds=test_seeds,
                explain=arm in (own, shared),
                keep=arm == own,
                calibrate=calibrates and arm in (own, shared),
            )
            for arm in tuned
        ] + [candidate(chosen["federated"], seeds=test_seeds[:1], without=at) for at in left_out]
        trainer = Trainer(members).with_noise(config, candidates)
        with self._progress.step(
            "test", "Training the tuned models, and scoring on test"
        ) as reached:
            candidates, models = trainer.run(candidates, reached)
            for at, found in enumerate(candidates):
                if found.calibrate and not found.keep:  # what a site keeps, it calibrates itself
                    fitted = sums.calibrate(members, found, [models[n] for n in found.fold_models])
                    candidates[at] = found.model_copy(
                        update={"calibration": fitted, "fold_models": []}
                    )
            outcomes = evaluate(members, candidates, models, self._inputs.groupings)
        away = {site: s for outcome in outcomes[len(tuned) :] for site, s in outcome.scores.items()}
        by_arm = dict(zip(tuned, outcomes, strict=False))
        return results.Findings(tuned, chosen, by_arm, away, self._baselines(members), own, shared)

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
        if not self._spec.target:
            check_labels(labels, "The sites have")
        self._choose_transcripts()
        self._spec = self._spec.model_copy(update={"labels": labels, **_named(self._tools)})
        fingerprints = {f"the data of site {s}": r.fingerprint for s, r in self._described.items()}
        fingerprints["the set of sites"] = json.dumps(cohort.names)
        fingerprints["the backbone"] = self._spec.backbone_digest or ""
        if self._spec.sentence_digest:
            fingerprints["the sentence model"] = self._spec.sentence_digest
        run_folder.check_data(self._folder, fingerprints)
        run_folder.begin(self._folder, self._config, fingerprints, self._inputs.rows.usable)
        for doubt in sound_doubts.warnings(self._inputs.rows):
            say(doubt)
        if warning := numeric_labels(labels):
            say(f"Warning: {warning}")
        if spare := sum(u.row.site == SERVER for u in self._inputs.rows.usable):
            say(f"coordinator: {spare} rows go unused, since screening trains only at the sites")
        for name, site_data in self._described.items():
            counts = ", ".join(f"{n.speakers} {split}" for split, n in site_data.splits.items())
            held = f"; labels {', '.join(site_data.labels)}" if labels else ""
            say(f"{name}: {counts} speakers{held}")
            for line in omissions(site_data):
                say(line)

    def _choose_transcripts(self) -> None:
        def lacking(whole: str) -> str:
            sites = (site for site, data in self._described.items() if not getattr(data, whole))
            return next((f"A row at {site}" for site in sites), "")

        if not self._tools.source and (
            source := inputs.source_of(self._config, lacking("all_typed"), lacking("all_recorded"))
        ):
            self._tools = inputs.tools_for(self._config, source)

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

    def _baselines(self, members: Members) -> dict[str, EvaluateBaselinesReply]:
        def fault(reply: Envelope[EvaluateBaselinesReply]) -> str | None:
            whole = partial(are_whole, seeds=1, scored=bool(self._spec.target), on_test=True)
            return None if all(map(whole, reply.body.scores.values())) else "misshapen baselines"

        scaler = members.scalers[scaler_part(self._spec.feature_sets[0])]
        mean = scaler[SCORE][0] if self._spec.target else None
        requests = [
            EvaluateBaselinesRequest(site=site, spec=self._spec, mean=mean)
            for site in self._cohort.names
        ]
        return self._cohort.ask(requests, EvaluateBaselinesReply, fault)

    def _conclude(
        self, members: Members, findings: results.Findings, found: ScreeningResults
    ) -> None:
        """Export the shared model. Each model carries its verdict, for `predict` to repeat."""
        if findings.own:
            beats = found.beats_baselines(findings.own.paradigm)
            requests = [
                RecordVerdictRequest(site=site, spec=self._spec, beats_baselines=beats)
                for site in self._cohort.names
            ]
            self._cohort.ask(requests, Acknowledgement)
        if not (arm := findings.shared):
            return
        outcome, scored = findings.outcomes[arm], arm.paradigm != "personalised"
        assert outcome.model is not None, "only local training has no shared model"
        self._card = self._spec.card(
            arm.features,
            arm.paradigm if scored else "federated",
            outcome.candidate.settings,
            outcome.candidate.calibration,
            found.synthetic,
        ).model_copy(
            update={"beats_baselines": found.beats_baselines(arm.paradigm) if scored else None}
        )
        scaler = members.scalers[part := outcome.candidate.scaler]
        self._parts = {model_part(0): outcome.model, part: scaler}
        export.export(self._folder / MODEL, self._card, outcome.model, scaler, self._tools)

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


def _named(tools: Tools) -> dict[str, Any]:
    """The fields of the spec by which a site finds the same tools."""
    return {
        "backbone_digest": tools.backbone and tools.backbone.digest,
        "transcripts": tools.source,
        "sentence_digest": tools.sentences and tools.sentences.digest,
    }


def _best_of_each(tuned: dict[Arm, Tuned]) -> dict[Paradigm, Arm]:
    """By cross-validation, never by the test score. Untuned, it is the first that was listed."""
    ranked = sorted(tuned, key=lambda arm: -(tuned[arm].score or 0))
    paradigms = dict.fromkeys(arm.paradigm for arm in tuned)
    return {name: next(arm for arm in ranked if arm.paradigm == name) for name in paradigms}


def _first(chosen: dict[Paradigm, Arm], *wanted: Paradigm) -> Arm | None:
    return next((chosen[name] for name in wanted if name in chosen), None)
