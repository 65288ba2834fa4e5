"""Transcribing with a routed model, and Eq. 7: a weighted sum of the networks' posteriors.

A CTC model's are summed for each frame. Whisper's are summed for each token that it writes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoding import GREEDY, Decoder, Hypothesis
from fcpfl_app.speech.recogniser import TokenRecogniser, check_shapes
from fcpfl_app.speech.runner import Runner


@dataclass(frozen=True)
class Transcription:
    """It takes one network at a time, so that a large CTC model never has to be whole."""

    runner: Runner
    layout: Layout
    clips: Sequence[Clip]
    memberships: Floats
    decoder: Decoder = GREEDY
    # By clip: the sum of posteriors, or the text as UTF-8 where one network decides alone.
    # Networks that must run together wait here instead, by number, each as one flat array.
    so_far: dict[int, NDArray[Any]] = field(default_factory=dict)
    hypotheses: dict[int, Hypothesis] = field(default_factory=dict)  # all, after `of_whole`

    @property
    def _runs_together(self) -> bool:
        return self.layout.fuses_posteriors and isinstance(self.runner.recogniser, TokenRecogniser)

    def add(self, network: int, weights: Weights) -> None:
        """A network runs only on the clips in which it has a share."""
        if self._runs_together:
            self.so_far[network] = _flat(weights, self.runner.recogniser.pretrained)
            return
        by_cluster = self.layout.router.fusion_weights(self.memberships)
        shares, mix = self.layout.for_network(by_cluster, network)
        members = np.flatnonzero(shares).tolist()
        clips, mix = [self.clips[index] for index in members], mix[members]
        if self.layout.fuses_posteriors:
            for at, posteriors in self.runner.posteriors(weights, clips, mix):
                share = np.float32(shares[index := members[at]])
                self.so_far[index] = self.so_far.get(index, 0) + share * posteriors
        else:
            for at, found in self.runner.recognise(weights, clips, mix, self.decoder):
                self.hypotheses[members[at]] = found.hypothesis
                self.so_far[members[at]] = np.frombuffer(found.hypothesis.text.encode(), np.uint8)

    def texts(self) -> list[str]:
        """Once every network has been added."""
        if self._runs_together:
            like, numbers = self.runner.recogniser.pretrained, range(len(self.layout.networks))
            return self._together([_shaped(self.so_far[number], like) for number in numbers])
        found, backbone = (
            map(self.so_far.__getitem__, range(len(self.clips))),
            self.runner.recogniser.backbone,
        )
        if not self.layout.fuses_posteriors:
            return [text.tobytes().decode() for text in found]
        assert isinstance(backbone, CtcBackbone), "only such a model gave the posteriors"
        self.hypotheses.update(enumerate(self.decoder(each, backbone) for each in found))
        return self._decoded()

    def _decoded(self) -> list[str]:
        return [self.hypotheses[index].text for index in range(len(self.clips))]

    def of_whole(self, networks: Sequence[Weights]) -> list[str]:
        if self._runs_together:
            return self._together(networks)
        for number, weights in enumerate(networks):
            self.add(number, weights)
        return self.texts()

    def _together(self, networks: Sequence[Weights]) -> list[str]:
        shares = self.layout.router.fusion_weights(self.memberships)
        for involved in np.unique(shares > 0, axis=0):
            members = np.flatnonzero(((shares > 0) == involved).all(axis=1)).tolist()
            chosen, clips = list(compress(networks, involved)), [self.clips[i] for i in members]
            for at, heard in self.runner.fuse(chosen, clips, shares[members][:, involved]):
                self.hypotheses[members[at]] = heard
        return self._decoded()


def _flat(weights: Weights, like: Weights) -> Floats:
    check_shapes(weights, like)
    return np.concatenate([weights[name].ravel() for name in like])


def _shaped(flat: Floats, like: Weights) -> Weights:
    parts = np.split(flat, np.cumsum([value.size for value in like.values()])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(like, parts, strict=True)}
