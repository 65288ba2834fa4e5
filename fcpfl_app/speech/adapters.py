"""Cluster adapters: small extra LoRA factors for each cluster, beside the shared ones.

A recogniser runs them stacked, with the cluster on the first axis, and they are stored that way.
As parts of a federated model, each stands alone.
"""

import math
from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.values import Floats, Weights

RANK = 4
_SHARED, _DOWN, _UP = "lora_A", "cluster_A", "cluster_B"


def stack(base: Weights, by_cluster: Sequence[Weights]) -> Weights:
    names = by_cluster[0] if by_cluster else ()
    return base | {name: np.stack([each[name] for each in by_cluster]) for name in names}


def unstack(weights: Weights) -> tuple[Weights, list[Weights]]:
    stacked = {name: value for name, value in weights.items() if name.endswith((_DOWN, _UP))}
    clusters, _ = shape_of(weights) or (0, 0)
    return (
        {name: value for name, value in weights.items() if name not in stacked},
        [{name: value[k] for name, value in stacked.items()} for k in range(clusters)],
    )


def merged(weights: Weights, mix: Floats) -> Weights:
    """With one cluster adapter, which at a share of 1 computes what all of them do at `mix`."""
    found = dict(weights)
    for name, value in weights.items():
        if name.endswith((_DOWN, _UP)):
            scaled = value * mix[:, None, None] if name.endswith(_UP) else value
            found[name] = scaled.reshape(1, -1, value.shape[2]).astype(np.float32)
    return found


def shape_of(weights: Weights) -> tuple[int, int] | None:
    """The number of cluster adapters and their rank, if there are any."""
    found = next((v.shape for k, v in weights.items() if k.endswith(_DOWN) and v.ndim == 3), None)
    return found and (found[0], found[1])


def draw(random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """LoRA's random factor, as peft draws it."""
    bound = 1 / math.sqrt(shape[-1])
    return random.uniform(-bound, bound, shape).astype(np.float32)


def with_clusters(weights: Weights, clusters: int, seed: int) -> Weights:
    """The same model, with cluster adapters that do nothing yet."""
    random, grown = np.random.default_rng(seed), dict(weights)
    for layer in sorted(name.removesuffix(_SHARED) for name in weights if name.endswith(_SHARED)):
        inputs, outputs = weights[layer + _SHARED].shape[1], len(weights[f"{layer}lora_B"])
        grown[layer + _DOWN] = draw(random, (clusters, RANK, inputs))
        grown[layer + _UP] = np.zeros((clusters, RANK, outputs), np.float32)
    return grown
