"""Transcribing with a routed model, and Eq. 7: a weighted sum of the networks' posteriors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoding import GREEDY, Decoder
from fcpfl_app.speech.runner import Runner

Networks = Callable[[int], Weights]  # by number, so that only one need be in memory


def transcribe(
    runner: Runner,
    layout: Layout,
    networks: Networks,
    clips: Sequence[Clip],
    memberships: Floats,
    decoder: Decoder = GREEDY,
) -> list[str]:
    """Each network runs only on the clips in which it has a share."""
    if layout.fuses_posteriors:
        backbone = runner.recogniser.backbone
        assert isinstance(backbone, CtcBackbone), "a run checks this before it starts"
        mixtures = fuse(runner, layout, networks, clips, memberships)
        return [decoder(posteriors, backbone).text for posteriors in mixtures]
    texts = {}
    for network, members, _, mix in _members(layout, memberships):
        own = [clips[index] for index in members]
        for at, found in runner.recognise(networks(network), own, mix, decoder):
            texts[members[at]] = found.hypothesis.text
    return [texts[index] for index in range(len(clips))]


def fuse(
    runner: Runner, layout: Layout, networks: Networks, clips: Sequence[Clip], memberships: Floats
) -> list[Floats]:
    sums: dict[int, Floats] = {}
    for network, members, shares, mix in _members(layout, memberships):
        own = [clips[index] for index in members]
        for at, posteriors in runner.posteriors(networks(network), own, mix):
            sums[members[at]] = sums.get(members[at], 0) + np.float32(shares[at]) * posteriors
    return [sums[index] for index in range(len(clips))]


def _members(
    layout: Layout, memberships: Floats
) -> Iterator[tuple[int, list[int], Floats, Floats]]:
    """Each network that has clips, with their indices, their shares in it and their mix."""
    by_cluster = layout.router.fusion_weights(memberships)
    for network in range(len(layout.networks)):
        shares, mix = layout.for_network(by_cluster, network)
        if members := np.flatnonzero(shares).tolist():
            yield network, members, shares[members], mix[members]
