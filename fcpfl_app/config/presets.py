"""The settings of each paper."""

from collections.abc import Mapping
from typing import Any

from fcpfl_app.speech.stock import WAV2VEC2

Layer = Mapping[str, Any]
# Keys that a stored config of format 2 may lack, with the behaviour from before each one.
FORMAT_2: Layer = {
    "plus-features": "mfcc",
    "cluster-search": "long",
    "secure-aggregation": False,
    "leave-one-site-out": False,
    "vad": False,
    "fill-gpu": False,
    "half-updates": False,
}
# The defaults that a config of format 1 was written under, where today's differ.
FORMAT_1: Layer = {
    "backbone": WAV2VEC2,
    "language": "none",
    "decoder": "greedy",
    "rounds": 1,
    "batch-seconds": 8.0,
    "layer-drop": 0.1,
    "augmentation": "none",
    "models": "xgboost,mlp",
    **FORMAT_2,
}
PRESETS: dict[str, Layer] = {
    "none": {},
    "paper": {
        "backbone": "facebook/data2vec-audio-large-960h",
        "tuning": "full",
        "frozen-layers": 0,
        "learning-rate": 1e-5,
        "warmup-epochs": 10,
        "rounds": 10,
        "local-epochs": 10,
        "clusters": 5,
        "server-share": 0.5,
        "trim-silence": False,
        "decoder": "greedy",
        "augmentation": "none",
    },
}
# What "auto" is under the paper's preset. A number from an earlier layer stays, as it always has.
PAPER_AUTO: Layer = {"batch-seconds": 8.0, "layer-drop": 0.1}
# The defaults of a run with dp-epsilon, by task. Every further model or round needs more noise.
WITH_NOISE: dict[str, Layer] = {
    "asr": {"method": "weighted", "max-rounds": 2},
    "screening": {
        "feature-sets": "egemaps",
        "models": "mlp",
        "paradigms": "local,federated,personalised",
        "trials": 0,
        "test-seeds": 1,
    },
}
DEMO: Layer = {"backbone": WAV2VEC2, "rounds": 1}  # small and quick
SCREENING_PRESETS: dict[str, Layer] = {
    "none": {},
    "paper": {
        "feature-sets": "egemaps,rhythm,combined,wav2vec,wav2vec-pca",
        "models": "xgboost,mlp",
        "trials": 100,
        "trials-at-once": 10,
        "tuning-repeats": 3,
        "test-seeds": 10,
    },
}
