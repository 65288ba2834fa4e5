"""The speech that every contender trains on, and the one way in which they are scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jiwer
import numpy as np

from baselines import METHODS
from fcpfl_app.clustering import exchanges, fitting
from fcpfl_app.clustering.router import Router
from fcpfl_app.config.layers import resolve
from fcpfl_app.config.presets import Layer
from fcpfl_app.coordinator.recognition import inputs
from fcpfl_app.coordinator.recognition.plans import Plan, plan_for
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.features.extraction import extract
from fcpfl_app.features.names import TIMBRE
from fcpfl_app.recognition.routing import feature_catalogue
from fcpfl_app.speech import hardware
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.stock import PARAKEET


@dataclass(frozen=True)
class Speech:
    found: inputs.Inputs
    plan: Plan
    train: list[Utterance]  # the coordinator's, shuffled
    dev: list[Utterance]

    def text(self, utterance: Utterance) -> str:
        return self.found.backbone.alphabet.normalise(utterance.row.text)

    def dev_wer(self, hypotheses: Sequence[str]) -> float:
        scored = self.found.backbone.scoring_text
        said = [scored(utterance.row.text) for utterance in self.dev]
        return float(jiwer.wer(said, list(map(scored, hypotheses))))

    def first(self, share: float) -> list[Utterance]:
        return self.train[: max(1, round(min(share, 1) * len(self.train)))]


def load(keys: Layer, minutes: float = math.inf) -> Speech:
    """`minutes` bounds the training speech, and likewise the dev speech."""
    hardware.tune_memory()
    config = resolve([{"backbone": PARAKEET}, keys], METHODS)
    found = inputs.load(config, METHODS, simulated=True)
    own, dev = found.own, [u for u in found.utterances if u.row.split == "dev"]
    if not (own and dev):
        raise SystemExit(f"{config.manifest} needs server rows and dev rows for this benchmark.")
    plan = plan_for(METHODS["weighted"], config, found)
    return Speech(found, plan, _sample(own, minutes), _sample(dev, minutes))


def _sample(utterances: Sequence[Utterance], minutes: float) -> list[Utterance]:
    mixed = [utterances[at] for at in np.random.default_rng(0).permutation(len(utterances))]
    so_far = np.cumsum([utterance.clip.seconds for utterance in mixed])
    return mixed[: max(1, int((so_far <= 60 * minutes).sum()))]


def fitted_router(
    runner: Runner,
    utterances: Sequence[Utterance],
    kind: fitting.Kind,
    clusters: int,
    features: tuple[str, ...] | None = None,
) -> Router:
    settings = fitting.Settings(
        features=features,
        clusters=clusters,
        max_clusters=clusters,
        fuzzifier=None,
        threshold=None,
        seed=0,
        blended_on=(TIMBRE,),
    )
    clips = [utterance.clip for utterance in utterances]
    catalogue = feature_catalogue(runner.recogniser.backbone)
    found = extract(runner, clips, fitting.features_needed(settings, [kind], catalogue))
    ask = exchanges.own(found, [utterance.row.speaker for utterance in utterances])
    return fitting.fit(ask, settings, [kind], catalogue)[kind].router


def seconds(utterances: Sequence[Utterance]) -> float:
    return sum(utterance.clip.seconds for utterance in utterances)
