"""Cluster adapters: small extra LoRA factors for each cluster, beside the shared ones.

They are stored with the cluster on the first axis, so a model's weights say how many it has.
"""

import math

import numpy as np

from fcpfl_app.base.values import Floats, Weights

RANK = 4
_SHARED, DOWN, UP = "lora_A", "cluster_A", "cluster_B"


def is_per_cluster(name: str) -> bool:
    return name.endswith((DOWN, UP))


def shape_of(weights: Weights) -> tuple[int, int] | None:
    """The number of cluster adapters and their rank, if there are any."""
    found = next((v.shape for k, v in weights.items() if k.endswith(DOWN) and v.ndim == 3), None)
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
        grown[layer + DOWN] = draw(random, (clusters, RANK, inputs))
        grown[layer + UP] = np.zeros((clusters, RANK, outputs), np.float32)
    return grown
