"""What other ways of routing would gain for `fcpfl-plus`, beside tuning its baselines.

    python -m benchmarks.routing OUT.jsonl MANIFEST.csv [--trial routing=speaker] [--frozen 8]

Each trial runs rounds on wav2vec2 in one process. It is scored greedily on the sites' dev rows and
on a fifth of their training rows, which it does not train on. No test row is used, and finished
trials are skipped.
"""

import argparse
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from baselines import METHODS
from benchmarks.tuning import score
from fcpfl_app.base import seeds
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.clustering import exchanges, fitting
from fcpfl_app.config.layers import resolve
from fcpfl_app.coordinator.recognition import inputs
from fcpfl_app.coordinator.recognition.plans import plan_for
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.features.extraction import extract
from fcpfl_app.features.first_pass import first_posteriors
from fcpfl_app.features.names import TIMBRE
from fcpfl_app.recognition import training
from fcpfl_app.speech import adapters, hardware
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.stock import WAV2VEC2

CLUSTERS = 3


@dataclass(frozen=True)
class Trial:
    # "none", "timbre", "confidence", either with "-mean" for its speaker's mean, or "speaker"
    routing: str = "none"
    shared_first: int = 0  # rounds before the cluster adapters are added
    proximal: float = 0.0
    momentum: float = 0.0
    rounds: int = 6
    seed: int = 0

    @classmethod
    def parse(cls, text: str) -> "Trial":
        pairs = (item.split("=") for item in text.split(",") if item)
        return replace(cls(), **{key: type(getattr(cls, key))(value) for key, value in pairs})


TRIALS = [
    Trial(),
    Trial("speaker"),
    Trial("timbre"),
    Trial("timbre-mean"),
    Trial("confidence"),
    Trial("timbre", shared_first=3),
    Trial(proximal=0.1),
    Trial(proximal=1.0),
    Trial(momentum=0.5),
]


class Bench:
    def __init__(
        self, manifest: Path, frozen: int = 0, backbone: str = WAV2VEC2, precision: str = "auto"
    ) -> None:
        keys = {"manifest": str(manifest), "backbone": backbone, "split-by": "utterance"}
        config = resolve([keys | {"frozen-layers": frozen, "precision": precision}], METHODS)
        found = inputs.load(config, METHODS, simulated=True)
        plan = plan_for(METHODS["weighted"], config, found)
        self.recipe, self.own = plan.recipe, found.own
        self.runner = Runner(found.backbone.load(plan.spec.model, config.device), found.cache)
        self.speech = [
            u for u in found.utterances if u.row.site != SERVER and u.row.split != "test"
        ]
        self.speakers = np.array([u.row.speaker for u in self.speech])
        self.sites = np.array([u.row.site for u in self.speech])
        self.trains = np.array([u.row.split == "train" for u in self.speech])
        self.trains[np.flatnonzero(self.trains)[::5]] = False

    @cached_property
    def warm_up(self) -> Weights:
        recogniser, trim = self.runner.recogniser, self.recipe.trim_silence
        examples = training.examples_of(self.runner, self.own, [1] * len(self.own), trim)
        return training.train(
            recogniser, recogniser.initial_weights(0), examples, self.recipe, 0
        ).weights

    def feature(self, name: str) -> Floats:
        clips = [utterance.clip for utterance in self.speech]
        if name == TIMBRE:
            return extract(self.runner, clips, [TIMBRE])[TIMBRE]
        found, blank = np.zeros((len(clips), 1)), self.runner.recogniser.backbone.blank
        for index, posteriors in first_posteriors(self.runner, clips):
            written = posteriors[posteriors.argmax(axis=1) != blank]
            found[index] = written.max(axis=1).mean() if len(written) else 0  # it heard nothing
        return found

    def mix(self, routing: str) -> Floats:
        """Each utterance's share in each cluster."""
        if routing == "none":
            return np.empty((len(self.speech), 0))
        if routing == "speaker":  # known from the manifest, so no routing can part them better
            return np.equal.outer(self.speakers, np.unique(self.speakers)).astype(float)
        name = routing.removesuffix("-mean")
        values = self.feature(name)
        for speaker in np.unique(self.speakers) if name != routing else ():
            theirs = self.speakers == speaker
            values[theirs] = values[theirs & self.trains].mean(axis=0)
        settings = fitting.Settings(
            features=(name,),
            clusters=CLUSTERS,
            max_clusters=CLUSTERS,
            fuzzifier=None,
            threshold=None,
            seed=0,
            blended_on=(name,),
        )
        # The search describes its clusters by some single number, which plays no part in them.
        seconds = np.array([[utterance.clip.seconds] for utterance in self.speech])
        features = {name: values[self.trains], "seconds": seconds[self.trains]}
        widths = {key: own.shape[1] for key, own in features.items()}
        catalogue = fitting.FeatureCatalogue(widths, ("seconds",), ("seconds",))
        ask = exchanges.own(features, self.speakers[self.trains].tolist())
        router = fitting.fit(ask, settings, ["blended"], catalogue)["blended"].router
        return router.fusion_weights(router.memberships({name: values}, len(values)))

    def round(self, start: Weights, mix: Floats, trial: Trial, number: int) -> Weights:
        recipe, models, sums = self.recipe.model_copy(update={"proximal": trial.proximal}), [], []
        for site in np.unique(self.sites):
            rows = np.flatnonzero(self.trains & (self.sites == site))
            speech, ones = [self.speech[row] for row in rows], np.ones(len(rows))
            examples = training.examples_of(
                self.runner, speech, ones, recipe.trim_silence, mix[rows]
            )
            seed = seeds.derive(trial.seed, site, number)
            trained = training.train(self.runner.recogniser, start, examples, recipe, seed)
            shared, by_cluster = adapters.unstack(trained.weights)
            models.append([shared, *by_cluster])
            sums.append([len(rows), *mix[rows].sum(axis=0)])
        shared, *by_cluster = map(averaged, zip(*models, strict=True), np.transpose(sums))
        return adapters.stack(shared, by_cluster)

    def run(self, trial: Trial) -> dict[str, float]:
        mix, model, step = self.mix(trial.routing), self.warm_up, {}
        for number in range(trial.rounds):
            if number == trial.shared_first and mix.shape[1]:
                model = adapters.with_clusters(model, mix.shape[1], trial.seed)
            new = self.round(
                model, mix if number >= trial.shared_first else mix[:, :0], trial, number
            )
            step = {k: new[k] - model[k] + trial.momentum * step.get(k, 0) for k in new}
            model = {k: model[k] + step[k] for k in new}
        rows = np.flatnonzero(~self.trains)
        return score(self.runner, model, [self.speech[row] for row in rows], mix[rows])


def averaged(models: tuple[Weights, ...], weights: Floats) -> Weights:
    return {
        name: np.average([model[name] for model in models], 0, weights).astype(np.float32)
        for name in models[0]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--trial", type=Trial.parse, action="append")
    parser.add_argument("--frozen", type=int, default=0, help="layers; one OUT for each value")
    parser.add_argument("--precision", default="auto", help="likewise")
    arguments = parser.parse_args()
    hardware.tune_memory()
    arguments.out.touch()
    done = [json.loads(line)["trial"] for line in arguments.out.read_text().splitlines()]
    bench = Bench(arguments.manifest, arguments.frozen, precision=arguments.precision)
    for trial in arguments.trial or TRIALS:
        if asdict(trial) not in done:
            line = json.dumps({"trial": asdict(trial), "score": bench.run(trial)})
            with arguments.out.open("a") as out:
                print(line, file=out)


if __name__ == "__main__":
    main()
