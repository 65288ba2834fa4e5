"""What differential privacy costs a recogniser, and how many patients it would take to gain.

    python -m benchmarks.noise OUT.json MANIFEST.csv

After the coordinator's warm-up of wav2vec2, each training patient's update is computed once. Every
row is then one round of `weighted` from those updates, scored greedily. A row for more patients
keeps their mean, and scales the noise down as so many would. Finished rows are skipped.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np

from baselines import METHODS
from benchmarks.tuning import score
from fcpfl_app.base.files import write_atomically
from fcpfl_app.base.values import Floats
from fcpfl_app.base.weights import flat, unflat
from fcpfl_app.config.layers import resolve
from fcpfl_app.coordinator.recognition import inputs
from fcpfl_app.coordinator.recognition.plans import noise_for, plan_for
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.splits import grouped
from fcpfl_app.privacy.noise import clipped, noisy_sum
from fcpfl_app.recognition import noisy_training, training
from fcpfl_app.speech import hardware
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.stock import WAV2VEC2

# The split, the epsilon (0 for clipping without noise), and the patients as a multiple of today's.
ROWS = [
    *(("test", epsilon, 1) for epsilon in (None, 0, 8, 3, 1)),
    *(("dev", epsilon, 1) for epsilon in (None, 0)),
    *(("dev", 8, times) for times in (3, 10, 30)),
]


def measure(out: Path, manifest: Path, backbone: str = WAV2VEC2) -> dict[str, dict[str, float]]:
    keys = {"manifest": str(manifest), "backbone": backbone, "rounds": 1, "dp-epsilon": 1}
    config = resolve([keys], METHODS)
    found = inputs.load(config, METHODS, simulated=True)
    plan = plan_for(METHODS["weighted"], config, found)
    runner = Runner(found.backbone.load(plan.spec.model, config.device), found.cache)
    recogniser, at_sites = runner.recogniser, [u for u in found.utterances if u.row.site != SERVER]
    patients = grouped((u for u in at_sites if u.row.split == "train"), lambda u: u.row.speaker)

    def examples(own: list[Utterance]) -> list[training.Example]:
        return training.examples_of(runner, own, [1.0] * len(own), plan.recipe.trim_silence)

    first = recogniser.initial_weights(0)
    start = training.train(recogniser, first, examples(found.own), plan.recipe, 0).weights

    @cache
    def change(patient: int) -> Floats:
        own = examples(patients[patient])
        return noisy_training.change_from(recogniser, start, own, plan.recipe, 0)

    def mean_change(epsilon: float, times: int) -> Floats:
        noise = noise_for(config.model_copy(update={"dp_epsilon": epsilon or 1}), METHODS, found)
        assert noise
        total = sum(clipped(change(patient), noise.clip) for patient in range(len(patients)))
        for _ in {own[0].row.site for own in patients} if epsilon else ():
            total += noisy_sum(noise, 0, flat(start).size, change) / times
        return np.asarray(total / len(patients))

    rows = json.loads(out.read_text()) if out.exists() else {}
    for split, epsilon, times in ROWS:
        name = "warm-up" if epsilon is None else f"epsilon {epsilon}, {times}x the patients"
        if (name := f"{split}: {name}") not in rows:
            moved = flat(start) + (0 if epsilon is None else mean_change(epsilon, times))
            speech = [u for u in at_sites if u.row.split == split]
            rows[name] = score(runner, unflat(moved, start), speech)
            write_atomically(out, json.dumps(rows, indent=1))
            print(name, rows[name], flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("manifest", type=Path)
    given = parser.parse_args()
    hardware.tune_memory()
    measure(given.out, given.manifest)


if __name__ == "__main__":
    main()
