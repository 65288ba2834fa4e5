"""Fused inference (Eq. 7): a weighted sum of the cluster models' frame posteriors."""

from collections.abc import Mapping, Sequence

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.features.listener import Listener

Mixture = dict[int, Floats]  # by the clip's index


def add_models(
    mixture: Mixture,
    listener: Listener,
    router: Router,
    models: Mapping[int, Weights],
    clips: Sequence[Clip],
    degrees: Floats,
) -> None:
    """Add these models' parts. Each runs only on the clips in which it has a share."""
    by_cluster = router.fusion_weights(degrees)
    for place, model in sorted(models.items()):
        shares, gates = router.for_model(by_cluster, place)
        members = np.flatnonzero(shares).tolist()
        for at, posteriors, _ in listener.run(model, [clips[i] for i in members], gates[members]):
            index = members[at]
            mixture[index] = mixture.get(index, 0) + np.float32(shares[index]) * posteriors


def decode(mixture: Mixture, listener: Listener, count: int) -> list[str]:
    alphabet = listener.recogniser.backbone.alphabet
    return [alphabet.decode(mixture[index].argmax(axis=1).tolist()) for index in range(count)]
