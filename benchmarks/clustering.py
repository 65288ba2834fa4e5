"""What the short search for clusters loses against the long one.

    python -m benchmarks.clustering MANIFEST.csv [--split-by utterance] [--seeds 10]

Both run on wav2vec2's features of the sites' training rows. Agreement is the adjusted Rand index
with the long search. The long search under another seed shows how much chance alone moves it.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from baselines import METHODS
from fcpfl_app.base.values import Features
from fcpfl_app.clustering import exchanges, fitting
from fcpfl_app.clustering.router import Clustering
from fcpfl_app.config.layers import resolve
from fcpfl_app.coordinator.recognition import inputs
from fcpfl_app.coordinator.recognition.plans import plan_for
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.features.extraction import extract
from fcpfl_app.features.names import TIMBRE
from fcpfl_app.recognition.routing import feature_catalogue
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.stock import WAV2VEC2

Speech = tuple[Features, list[str], fitting.FeatureCatalogue]


def speech_of(manifest: Path, split_by: str, backbone: str = WAV2VEC2) -> Speech:
    keys = {"manifest": str(manifest), "backbone": backbone, "split-by": split_by}
    config = resolve([keys], METHODS)
    found = inputs.load(config, METHODS, simulated=True)
    plan = plan_for(METHODS["fcpfl"], config, found)
    own = [u for u in found.utterances if u.row.split == "train" and u.row.site != SERVER]
    runner = Runner(found.backbone.load(plan.spec.model, "cpu"), found.cache)
    catalogue = feature_catalogue(found.backbone)
    features = extract(runner, [u.clip for u in own], [*catalogue.candidates, TIMBRE])
    return features, [u.row.speaker for u in own], catalogue


def compare(speech: Speech, kind: fitting.Kind, seeds: int) -> dict[str, dict[str, float]]:
    features, speakers, catalogue = speech

    def fit(seed: int, short: bool) -> Clustering:
        settings = fitting.Settings(
            **dict.fromkeys(("features", "clusters", "fuzzifier", "threshold")),
            max_clusters=5,
            seed=seed,
            blended_on=(TIMBRE,),
            short=short,
        )
        return fitting.fit(exchanges.own(features, speakers), settings, [kind], catalogue)[kind]

    def labels(found: Clustering) -> list[int]:
        return list(found.router.memberships(features, len(speakers)).argmax(axis=1))

    long = [fit(seed, short=False) for seed in range(seeds)]
    rivals = {
        "short": [fit(seed, short=True) for seed in range(seeds)],
        "long, another seed": [*long[1:], long[0]],
    }
    rows = {}
    for name, fits in rivals.items():
        pairs = list(zip(long, fits, strict=True))
        each = {
            "agreement": [adjusted_rand_score(labels(a), labels(b)) for a, b in pairs],
            "same features": [{*a.router.features} == {*b.router.features} for a, b in pairs],
            "same count": [a.router.clusters == b.router.clusters for a, b in pairs],
        }
        rows[name] = {key: round(float(np.mean(values)), 2) for key, values in each.items()}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--split-by", default="speaker")
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    speech = speech_of(given.manifest, given.split_by)
    print("fcpfl", compare(speech, "fuzzy", given.seeds))
    print("fcpfl-plus", compare(speech, "blended", given.seeds))


if __name__ == "__main__":
    main()
