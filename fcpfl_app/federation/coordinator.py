"""What the coordinator does with its own speech: the warm-up and the clustering."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fcpfl_app import seeds
from fcpfl_app.asr import hardware, training
from fcpfl_app.asr.listener import Listener
from fcpfl_app.asr.recogniser import Recogniser
from fcpfl_app.clustering import exchanges, fitting
from fcpfl_app.clustering.router import Clustering
from fcpfl_app.config import Config
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.features.names import ELEVEN, Features
from fcpfl_app.federation.checkpoints import Checkpoints, Round, State
from fcpfl_app.federation.inputs import Inputs
from fcpfl_app.federation.progress import Progress
from fcpfl_app.federation.strategy import Plan
from fcpfl_app.values import Weights


class Coordinator:
    def __init__(self, config: Config, inputs: Inputs, progress: Progress, store: Path) -> None:
        self._config, self._inputs, self._progress, self._store = config, inputs, progress, store
        self._clips = [utterance.clip for utterance in inputs.own]
        self._features: Features = {}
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

    def warm_up_store(self, plan: Plan) -> Checkpoints:
        """Named by all that determines the warm-up and its score, so that methods share it."""
        identity = [
            plan.setting.model.model_dump(exclude={"backbone"}),
            plan.recipe.model_dump(exclude={"epochs", "proximal"}),
            [self._config.warmup_epochs, plan.seed, plan.setting.backbone_digest],
            fingerprint(self._inputs.utterances, "warm-up"),
            [utterance.row.site for utterance in self._inputs.utterances],
        ]
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
        return Checkpoints(self._store / f"warm-up-{name}")

    def warm_up(self, plan: Plan) -> Checkpoints:
        store = self.warm_up_store(plan)
        if store.state():
            return store
        epochs, loss, seconds = self._config.warmup_epochs, None, 0.0
        with self._listening(plan) as listener:
            weights = listener.recogniser.initial_weights(seeds.derive(plan.seed, "adapters"))
            if epochs:
                self._lower(listener)
                began = time.monotonic()
                recipe = plan.recipe.model_copy(update={"epochs": epochs, "proximal": 0.0})
                examples = training.examples_of(
                    listener, self._inputs.own, [1.0] * len(self._clips), recipe.trim_silence
                )
                with self._progress.step(store.folder, "Warming up") as reached:
                    seed = seeds.derive(plan.seed, "warm-up")
                    trained = training.train(
                        listener.recogniser, weights, examples, recipe, seed, reached
                    )
                weights, loss = trained.weights, trained.loss / len(examples)
                seconds = time.monotonic() - began
        store.save(
            State(history=[Round(round=0, loss=loss, dev_wer=None)], seconds=seconds), [weights]
        )
        return store

    def cluster(self, plan: Plan) -> Clustering:
        kind = fitting.kind_of(plan.method)
        if kind is None:
            return Clustering()
        if not self._features:
            activity = "Finding clusters in the coordinator's speech"
            with self._listening(plan) as listener:
                self._lower(listener)
                with self._progress.step("clusters", activity, may_be_cached=True):
                    self._features = listener.features(self._clips, [*ELEVEN, "chardiv"])
        key = (kind, plan.seed)
        if key not in self._clusterings:
            self._clusterings[key] = self._fit(kind, plan)
        return self._clusterings[key]

    def _fit(self, kind: fitting.Kind, plan: Plan) -> Clustering:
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
        ask = exchanges.own(self._features, [u.row.speaker for u in self._inputs.own])
        widths = fitting.widths_of(self._inputs.backbone.config)
        return fitting.fit(ask, settings, [kind], widths)[kind]
