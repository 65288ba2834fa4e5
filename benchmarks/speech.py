"""The speech that every contender trains on, and the one way in which they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import jiwer
import numpy as np

from baselines import METHODS
from fcpfl_app.config import resolve
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.federation import inputs
from fcpfl_app.federation.plans import plan_for
from fcpfl_app.federation.strategy import Plan

CLUSTERS = 5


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


def load(manifest: str, backbone: str) -> Speech:
    config = resolve([{"manifest": manifest, "backbone": backbone}], METHODS)
    found = inputs.load(config, METHODS, simulated=True)
    own, dev = found.own, [u for u in found.utterances if u.row.split == "dev"]
    if not (own and dev):
        raise SystemExit(f"{manifest} needs server rows and dev rows for this benchmark.")
    train = [own[index] for index in np.random.default_rng(0).permutation(len(own))]
    return Speech(found, plan_for(METHODS["weighted"], config, found), train, dev)


def seconds(utterances: Sequence[Utterance]) -> float:
    return sum(utterance.clip.seconds for utterance in utterances)
