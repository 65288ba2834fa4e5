"""What Flower's bagging loses against a correct merge: python benchmarks/bagging.py MANIFEST

Both get the same features, splits, seeds and trees per site. Only the merge differs.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import xgboost
from sklearn.metrics import f1_score

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.files import cache_root
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.corpus.splits import SplitSpec
from fcpfl_app.launch.environment import SWITCHES
from fcpfl_app.privacy.minimum import NO_MINIMUM
from fcpfl_app.privacy.release import weighted
from fcpfl_app.screening import boosting, forest, scaling, usable
from fcpfl_app.screening.cases import Cases
from fcpfl_app.screening.extraction import Extractor, Tools
from fcpfl_app.screening.names import Settings

ROUNDS, SPLITS = 20, 5
SETTINGS = Settings(model="xgboost", steps=ROUNDS, learning_rate=0.3, rounds=ROUNDS)
Site = tuple[Cases, Cases]  # train and test


def sites_of(manifest: Path, seed: int) -> list[Site]:
    cache = Cache(cache_root(), 20)
    protocol = SplitSpec(seed=seed, split_by="speaker", simulated_sites=3, server_share=0)
    used = usable.prepared(read_manifest(manifest, "screening"), protocol, cache).usable
    extractor = Extractor(cache, Tools(), "cpu")
    values = np.array([extractor.vector(u.clip, "egemaps") for u in used])
    names, labels = np.unique([u.row.label for u in used], return_inverse=True)
    site, train = (
        np.array([u.row.site for u in used]),
        np.array([u.row.split == "train" for u in used]),
    )
    values = scaling.apply(scaling.fit([scaling.moments(values[train], "egemaps")]), values)

    def cases(name: str, training: bool) -> Cases:
        rows = (site == name) & (train == training)
        return Cases(values[rows], labels[rows], np.flatnonzero(rows), len(names))

    return [(cases(name, True), cases(name, False)) for name in np.unique(site)]


def correct(sites: list[Site]) -> tuple[int, list[Floats]]:
    trees, model = boosting.Boosting(), forest.empty()
    for _ in range(ROUNDS):
        updates = [
            weighted(trees.train(model, train, SETTINGS, 1, 0, NO_MINIMUM), len(train.labels))
            for train, _ in sites
        ]
        model = trees.merge(model, updates)
    return len(model["size"]), [trees.margins(model, t.values, t.classes) for _, t in sites]


def flowers(sites: list[Site]) -> tuple[int, list[Floats]]:
    from flwr.serverapp.strategy.strategy_utils import aggregate_bagging

    options, model = boosting.parameters(SETTINGS, sites[0][0].classes, 0), b""
    for _ in range(ROUNDS):
        start = model
        for train, _ in sites:
            data = xgboost.DMatrix(
                boosting.on_grid(train.values), train.labels, weight=train.weights(1)
            )
            booster = xgboost.train(options, data, 1, xgb_model=bytearray(start) or None)
            newest = booster[booster.num_boosted_rounds() - 1 :]
            model = aggregate_bagging(model, bytes(newest.save_raw("json")))
    final = xgboost.Booster(options, model_file=bytearray(model))
    kept = len(json.loads(model)["learner"]["gradient_booster"]["model"]["trees"])
    return kept, [final.predict(xgboost.DMatrix(boosting.on_grid(t.values))) for _, t in sites]


def main(manifest: Path) -> None:
    os.environ.update(SWITCHES)
    splits = [sites_of(manifest, seed) for seed in range(SPLITS)]
    for merge in (correct, flowers):
        scores = []
        for sites in splits:
            kept, outputs = merge(sites)
            each = [
                f1_score(t.labels, o.argmax(axis=1), labels=np.unique(t.labels), average="macro")
                for (_, t), o in zip(sites, outputs, strict=True)
            ]
            scores.append(
                np.average(each, weights=[len(a.labels) + len(b.labels) for a, b in sites])
            )
        print(
            f"{merge.__name__}: {kept} trees, macro-F1 {np.mean(scores):.2f}", np.round(scores, 2)
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
