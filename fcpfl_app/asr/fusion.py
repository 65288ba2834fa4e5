"""Fused inference (Eq. 7): a weighted sum of the cluster models' frame posteriors."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.asr.listener import Listener
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.values import Floats, Weights

Mixture = dict[int, Floats]  # by the clip's index


def add_cluster(
    mixture: Mixture, listener: Listener, model: Weights, clips: Sequence[Clip], shares: Floats
) -> None:
    """Add one model's part. It runs only on the clips in which it has a share."""
    members = np.flatnonzero(shares).tolist()
    for at, posteriors, _ in listener.run(model, [clips[index] for index in members]):
        index = members[at]
        mixture[index] = mixture.get(index, 0) + np.float32(shares[index]) * posteriors


def decode(mixture: Mixture, listener: Listener, count: int) -> list[str]:
    alphabet = listener.recogniser.backbone.alphabet
    return [alphabet.decode(mixture[index].argmax(axis=1).tolist()) for index in range(count)]
