"""The warm-up and the clustering: on the coordinator's speech, or without any, at the sites."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.clustering import exchanges, fitting
from fcpfl_app.clustering.router import Clustering
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition import site_warm_up
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, Round, State
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.inputs import Inputs
from fcpfl_app.coordinator.recognition.plans import Plan
from fcpfl_app.coordinator.recognition.site_clustering import from_sums
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.features.extraction import extract
from fcpfl_app.recognition import training
from fcpfl_app.recognition.method import kind_of
from fcpfl_app.recognition.routing import feature_catalogue
from fcpfl_app.speech import hardware
from fcpfl_app.speech.runner import Runner


def _named_by(spec: Value, *but: str) -> dict[str, Any]:
    """A field that is added with a default leaves the names of stored warm-ups as they are."""
    return spec.model_dump(exclude=set(but), exclude_defaults=True)


class Preparation:
    def __init__(
        self, config: Config, inputs: Inputs, enrolment: Enrolment, progress: Progress, store: Path
    ) -> None:
        self._enrolment = enrolment
        self._config, self._inputs, self._progress, self._store = config, inputs, progress, store
        self._clips = [utterance.clip for utterance in inputs.own]
        self._clusterings: dict[tuple[fitting.Kind, int], Clustering] = {}
        self._cached: set[str] = set()

    @contextmanager
    def _running(self, plan: Plan) -> Iterator[Runner]:
        """The backbone is loaded only while in use: a simulation's sites need the memory."""
        backbone, device = self._inputs.backbone, self._config.device
        runner = Runner(backbone.load(plan.spec.model, device), self._inputs.cache)
        try:
            yield runner
        finally:
            del runner.recogniser
            hardware.release_memory()

    def _run_frozen_stage(self, runner: Runner) -> None:
        if runner.recogniser.frozen_key in self._cached:
            return
        self._cached.add(runner.recogniser.frozen_key)
        activity = "Running the frozen layers on the coordinator's speech"
        with self._progress.step("own speech", activity, may_be_cached=True) as reached:
            for done, clip in enumerate(self._clips, 1):
                runner.frozen_states(clip)
                reached(done / len(self._clips))

    def untrained(self, plan: Plan) -> Weights:
        with self._running(plan) as runner:
            return runner.recogniser.pretrained

    def warm_up_epochs(self, plan: Plan) -> int:
        return self._config.warmup_epochs - plan.head_start

    def warm_up_store(self, plan: Plan) -> Checkpoints:
        """Named by all that determines the warm-up and its score, so that methods share it."""
        identity = [
            _named_by(plan.spec.model, "backbone"),
            _named_by(plan.recipe, "epochs", "proximal"),
            [self.warm_up_epochs(plan), plan.seed, plan.spec.backbone_digest],
            fingerprint(self._inputs.utterances, "warm-up"),
            [utterance.row.site for utterance in self._inputs.utterances],
        ]
        if not self._clips:  # real sites split their own rows, and a sweep can change how
            identity.append(_named_by(plan.spec.splits))
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
        return Checkpoints(self._store / f"warm-up-{name}")

    def warm_up(self, plan: Plan) -> Checkpoints:
        store = self.warm_up_store(plan)
        if store.state():
            return store
        epochs, state = (
            self.warm_up_epochs(plan),
            State(history=[Round(round=0, loss=None, dev_wer=None)]),
        )
        with self._running(plan) as runner:
            weights = runner.recogniser.initial_weights(seeds.derive(plan.seed, "adapters"))
            if epochs and self._clips:
                state, weights = self._warm_up_here(runner, plan, weights, store)
        so_far = Checkpoints(store.folder / "at-sites")
        if epochs and not self._clips:
            state, weights = site_warm_up.warm_up(
                self._enrolment, plan, weights, epochs, so_far, self._progress
            )
        store.save(state, [weights])
        if so_far.folder.exists():
            shutil.rmtree(so_far.folder)
        return store

    def _warm_up_here(
        self, runner: Runner, plan: Plan, start: Weights, store: Checkpoints
    ) -> tuple[State, Weights]:
        self._run_frozen_stage(runner)
        began = time.monotonic()
        recipe = plan.recipe.model_copy(
            update={"epochs": self.warm_up_epochs(plan), "proximal": 0.0}
        )
        ones = [1.0] * len(self._clips)
        examples = training.examples_of(runner, self._inputs.own, ones, recipe.trim_silence)
        with self._progress.step(store.folder, "Warming up") as reached:
            seed = seeds.derive(plan.seed, "warm-up")
            trained = training.train(runner.recogniser, start, examples, recipe, seed, reached)
        history = [Round(round=0, loss=trained.loss / len(examples), dev_wer=None)]
        return State(history=history, seconds=time.monotonic() - began), trained.weights

    def cluster(self, plan: Plan, others: Sequence[Plan] = ()) -> Clustering:
        """The routers of `others` with the same seed are fitted in the same exchanges."""
        kind = kind_of(plan.method)
        if kind is None:
            return Clustering()
        if (kind, plan.seed) not in self._clusterings:
            kinds = (kind_of(other.method) for other in others if other.seed == plan.seed)
            fitted = self._fit({kind, *filter(None, kinds)}, plan)
            self._clusterings.update({(k, plan.seed): found for k, found in fitted.items()})
        return self._clusterings[kind, plan.seed]

    def _fit(self, kinds: set[fitting.Kind], plan: Plan) -> dict[fitting.Kind, Clustering]:
        config = self._config
        settings = fitting.Settings(
            features=config.feature_names,
            clusters=None if config.clusters == "auto" else config.clusters,
            max_clusters=config.max_clusters,
            fuzzifier=None if config.fuzzifier == "auto" else config.fuzzifier,
            threshold=None
            if config.membership_threshold == "auto"
            else config.membership_threshold,
            seed=seeds.derive(plan.seed, "clusters"),
            blended_on=config.plus_feature_names,
            short=config.cluster_search == "short" and not self._clips,
        )
        catalogue, cohort = feature_catalogue(self._inputs.backbone), self._enrolment.cohort
        fit = partial(fitting.fit, settings=settings, kinds=kinds, catalogue=catalogue)
        if not self._clips:
            activity, before = "Finding clusters from the sites' sums", cohort.exchanges
            with self._progress.step("clusters", activity, may_be_cached=True):
                fitted = from_sums(cohort, plan.spec, fit, self._progress.say)
            self._progress.say(f"Finding the clusters took {cohort.exchanges - before} exchanges")
            return fitted
        with self._running(plan) as runner:
            self._run_frozen_stage(runner)
            activity = "Finding clusters in the coordinator's speech"
            with self._progress.step("clusters", activity, may_be_cached=True) as reached:
                needed = fitting.features_needed(settings, kinds, catalogue)
                features = extract(runner, self._clips, needed, reached)
                return fit(exchanges.own(features, [u.row.speaker for u in self._inputs.own]))
