"""The speech that every contender trains on, and the one way in which they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import jiwer
import numpy as np

from baselines import METHODS
from fcpfl_app.clustering import exchanges, fitting
from fcpfl_app.clustering.router import Router
from fcpfl_app.config.layers import resolve
from fcpfl_app.config.presets import FORMAT_1, Layer
from fcpfl_app.coordinator.recognition import inputs
from fcpfl_app.coordinator.recognition.plans import Plan, plan_for
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.features.extraction import extract
from fcpfl_app.features.names import TIMBRE
from fcpfl_app.recognition.routing import feature_catalogue
from fcpfl_app.speech import hardware
from fcpfl_app.speech.runner import Runner


@dataclass(frozen=True)
class Speech:
    found: inputs.Inputs
    plan: Plan
    train: list[Utterance]  # the coordinator's, shuffled
    dev: list[Utterance]

    def text(self, utterance: Utterance) -> str:
        return self.found.backbone.alphabet.normalise(utterance.row.text)

    def dev_wer(self, hypotheses: Sequence[str]) -> float:
        return float(jiwer.wer([self.text(u) for u in self.dev], list(hypotheses)))

    def first(self, share: float) -> list[Utterance]:
        return self.train[: max(1, round(min(share, 1) * len(self.train)))]


def load(keys: Layer) -> Speech:
    hardware.tune_memory()
    config = resolve([FORMAT_1, keys], METHODS)  # the peers are recipes for wav2vec2
    found = inputs.load(config, METHODS, simulated=True)
    own, dev = found.own, [u for u in found.utterances if u.row.split == "dev"]
    if not (own and dev):
        raise SystemExit(f"{config.manifest} needs server rows and dev rows for this benchmark.")
    train = [own[index] for index in np.random.default_rng(0).permutation(len(own))]
    return Speech(found, plan_for(METHODS["weighted"], config, found), train, dev)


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
