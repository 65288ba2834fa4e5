"""The warm-up and the clustering: on the coordinator's speech, or without any, at the sites."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Weights
from fcpfl_app.clustering import exchanges, fitting
from fcpfl_app.clustering.router import Clustering
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition import site_warm_up
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, Round, State
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.inputs import Inputs
from fcpfl_app.coordinator.recognition.strategy import Plan
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.features.listener import Listener
from fcpfl_app.recognition import training
from fcpfl_app.recognition.method import kind_of
from fcpfl_app.recognition.routing import feature_catalogue
from fcpfl_app.speech import hardware
from fcpfl_app.speech.recogniser import Recogniser


class Preparation:
    def __init__(
        self, config: Config, inputs: Inputs, members: Enrolment, progress: Progress, store: Path
    ) -> None:
        self._members = members
        self._config, self._inputs, self._progress, self._store = config, inputs, progress, store
        self._clips = [utterance.clip for utterance in inputs.own]
        self._clusterings: dict[tuple[fitting.Kind, int], Clustering] = {}
        self._lowered: set[str] = set()

    @contextmanager
    def _listening(self, plan: Plan) -> Iterator[Listener]:
        """The backbone is loaded only while in use: a simulation's sites need the memory."""
        recogniser = Recogniser(self._inputs.backbone, plan.setting.model, self._config.device)
        listener = Listener(recogniser, self._inputs.cache)
        del recogniser
        try:
            yield listener
        finally:
            del listener.recogniser
            hardware.release_memory()

    def _lower(self, listener: Listener) -> None:
        if listener.recogniser.frozen_key in self._lowered:
            return
        self._lowered.add(listener.recogniser.frozen_key)
        activity = "Running the frozen layers on the coordinator's speech"
        with self._progress.step("own speech", activity, may_be_cached=True) as reached:
            for done, clip in enumerate(self._clips, 1):
                listener.lowered(clip)
                reached(done / len(self._clips))

    def untrained(self, plan: Plan) -> Weights:
        with self._listening(plan) as listener:
            return listener.recogniser.pretrained

    def warm_up_epochs(self, plan: Plan) -> int:
        return self._config.warmup_epochs - plan.head_start

    def warm_up_store(self, plan: Plan) -> Checkpoints:
        """Named by all that determines the warm-up and its score, so that methods share it."""
        identity = [
            plan.setting.model.model_dump(exclude={"backbone"}),
            plan.recipe.model_dump(exclude={"epochs", "proximal"}),
            [self.warm_up_epochs(plan), plan.seed, plan.setting.backbone_digest],
            fingerprint(self._inputs.utterances, "warm-up"),
            [utterance.row.site for utterance in self._inputs.utterances],
        ]
        if not self._clips:  # real sites split their own rows, and a sweep can change how
            identity.append(plan.setting.protocol.model_dump())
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
        with self._listening(plan) as listener:
            weights = listener.recogniser.initial_weights(seeds.derive(plan.seed, "adapters"))
            if epochs and self._clips:
                state, weights = self._warm_up_here(listener, plan, weights, store)
        so_far = Checkpoints(store.folder / "at-sites")
        if epochs and not self._clips:
            state, weights = site_warm_up.warm_up(
                self._members, plan, weights, epochs, so_far, self._progress
            )
        store.save(state, [weights])
        if so_far.folder.exists():
            shutil.rmtree(so_far.folder)
        return store

    def _warm_up_here(
        self, listener: Listener, plan: Plan, start: Weights, store: Checkpoints
    ) -> tuple[State, Weights]:
        self._lower(listener)
        began = time.monotonic()
        recipe = plan.recipe.model_copy(
            update={"epochs": self.warm_up_epochs(plan), "proximal": 0.0}
        )
        ones = [1.0] * len(self._clips)
        examples = training.examples_of(listener, self._inputs.own, ones, recipe.trim_silence)
        with self._progress.step(store.folder, "Warming up") as reached:
            seed = seeds.derive(plan.seed, "warm-up")
            trained = training.train(listener.recogniser, start, examples, recipe, seed, reached)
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
        )
        catalogue, sites = feature_catalogue(self._inputs.backbone.config), self._members.sites
        fit = partial(fitting.fit, settings=settings, kinds=kinds, catalogue=catalogue)
        if not self._clips:
            activity, before = "Finding clusters from the sites' sums", sites.exchanges
            with self._progress.step("clusters", activity, may_be_cached=True):
                fitted = site_warm_up.from_sums(sites, plan.setting, fit, self._progress.say)
            self._progress.say(f"Finding the clusters took {sites.exchanges - before} exchanges")
            return fitted
        with self._listening(plan) as listener:
            self._lower(listener)
            activity = "Finding clusters in the coordinator's speech"
            with self._progress.step("clusters", activity, may_be_cached=True):
                needed = fitting.features_needed(settings, kinds, catalogue)
                features = listener.features(self._clips, needed)
                return fit(exchanges.own(features, [u.row.speaker for u in self._inputs.own]))
