"""Short trials of Parakeet's training settings, scored on speech that they did not train on.

    python -m benchmarks.tuning OUT.jsonl A.csv B.csv
    python -m benchmarks.tuning OUT.jsonl A.csv B.csv --trial rate=1e-3 --trial rank=4,dropout=0.1

Each trial trains on a few minutes of each corpus in turn, and is scored on that corpus. No test
row is read, and finished trials are skipped. Without --trial, eight trials vary seven settings at
once (a fractional factorial design), so that each value of a setting is tried four times.
"""

import argparse
import json
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import jiwer
import numpy as np
import torch

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.files import cache_root
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.config.keys import AUGMENTATIONS
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import SERVER, read_manifest
from fcpfl_app.recognition import training
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech import families, hardware
from fcpfl_app.speech.batches import by_length
from fcpfl_app.speech.ctc import ctc_losses
from fcpfl_app.speech.decoding import GREEDY
from fcpfl_app.speech.parakeet.recogniser import ParakeetRecogniser
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import ModelSpec, TrainingSpec

BACKBONE = "nvidia/parakeet-ctc-0.6b"
SCORED_MINUTES = 2.5
FOUR = "q_proj+v_proj+o_proj+linear2"
FACTORS = {
    "layers": (FOUR, f"{FOUR}+k_proj+linear1"),
    "rank": (8, 32),
    "rate": (5e-4, 1.5e-3),
    "speed": (0, 1),
    "masks": (0, 1),
    "noise": (0, 1),
    "frozen": (0, 12),
}


@dataclass(frozen=True)
class Trial:
    minutes: float = 2.0  # of training speech; 0 scores the untrained model
    epochs: int = 2
    rate: float = 5e-4
    batch: float = 8.0
    rank: int = 16
    frozen: int = 0
    layers: str = FOUR
    dropout: float = 0.0
    drop: float = 0.0  # layer drop
    trim: int = 1
    masks: int = 0
    speed: int = 0
    noise: int = 0
    rounds: int = 0  # above 0, the sites train apart and their models are averaged
    momentum: str = "0"  # each of these is tried on the last round's server step

    @classmethod
    def parse(cls, text: str) -> "Trial":
        pairs = (item.split("=") for item in text.split(",") if item)
        return replace(cls(), **{key: type(getattr(cls, key))(value) for key, value in pairs})


def design() -> list[Trial]:
    rows = [(a, b, c, a ^ b, a ^ c, b ^ c, a ^ b ^ c) for a, b, c in product((0, 1), repeat=3)]
    return [
        Trial(**{name: FACTORS[name][level] for name, level in zip(FACTORS, row, strict=True)})
        for row in rows
    ]


def effects(done: list[dict]) -> None:
    """For each value of each setting, the mean over the four trials that had it."""
    done = [line for line in done if Trial(**line["trial"]) in design()]
    for name, values in FACTORS.items():
        for value in values:
            found = [line["scores"] for line in done if line["trial"][name] == value]
            means = [
                f"{corpus} {key} {np.mean([scores[corpus][key] for scores in found]):.3f}"
                for corpus in found[0]
                for key in ("wer", "loss")
            ]
            print(f"{name}={value}", *means, sep="\t")


def first_minutes(utterances: list[Utterance], minutes: float) -> list[Utterance]:
    ends = np.cumsum([utterance.clip.seconds for utterance in utterances])
    return utterances[: np.searchsorted(ends, 60 * minutes)]


def divided(manifest: Path, cache: Cache) -> tuple[list[Utterance], list[Utterance]]:
    """The sites' speech to train on and to score. Train rows make up for too few dev rows."""
    rows = [row for row in read_manifest(manifest) if row.site != SERVER and row.split != "test"]
    usable = usable_rows(rows, cache, families.find(BACKBONE)).usable
    shuffled = [usable[index] for index in np.random.default_rng(0).permutation(len(usable))]
    ordered = sorted(shuffled, key=lambda utterance: utterance.row.split != "dev")
    scored = first_minutes(ordered, SCORED_MINUTES)
    return [u for u in ordered[len(scored) :] if u.row.split == "train"], scored


@lru_cache(maxsize=1)
def loaded(rank: int, frozen: int, layers: str) -> ParakeetRecogniser:
    loaded.cache_clear()
    hardware.release_memory()
    family = type("Adapted", (ParakeetRecogniser,), {"adapted": tuple(layers.split("+"))})
    spec = ModelSpec(backbone=BACKBONE, tuning="lora", frozen_layers=frozen, lora_rank=rank)
    return family(families.find(BACKBONE), spec, "auto")


def trained(runner: Runner, trial: Trial, speech: list[Utterance]) -> dict[str, Weights]:
    """By the server's momentum."""
    recipe = TrainingSpec(
        epochs=trial.epochs,
        learning_rate=trial.rate,
        batch_seconds=trial.batch,
        dropout=trial.dropout,
        layer_drop=trial.drop,
        trim_silence=bool(trial.trim),
        precision="auto",
        augmentation=tuple(name for name in AUGMENTATIONS if getattr(trial, name)),
    )

    def epoch(start: Weights, part: list[Utterance], seed: int) -> Weights:
        examples = training.examples_of(runner, part, [1] * len(part), recipe.trim_silence)
        return training.train(runner.recogniser, start, examples, recipe, seed).weights

    models = [runner.recogniser.initial_weights(0)]
    if not trial.rounds:
        return {"0": epoch(models[0], speech, 0) if speech else models[0]}
    sites = [[u for u in speech if u.row.site == s] for s in sorted({u.row.site for u in speech})]
    for number in range(trial.rounds):
        own = [epoch(models[-1], site, number) for site in sites]
        shares = [len(site) / len(speech) for site in sites]
        models.append({k: sum(s * w[k] for s, w in zip(shares, own, strict=True)) for k in own[0]})
    earlier, before, last = models[-3:]
    return {
        beta: {k: last[k] + float(beta) * (before[k] - earlier[k]) for k in last}
        for beta in trial.momentum.split("+")
    }


@torch.no_grad()
def score(
    runner: Runner, weights: Weights, speech: list[Utterance], mix: Floats | None = None
) -> dict[str, float]:
    """Greedy WER, and the CTC loss for each word, which is far less noisy."""
    recogniser, backbone = runner.recogniser, runner.recogniser.backbone
    recogniser.load(weights)
    bf16, loss, said, heard = hardware.trains_in_bf16("auto", recogniser.device), 0.0, [], []
    for indices in by_length([utterance.clip.seconds for utterance in speech], 32):
        batch = [speech[index] for index in indices]
        texts = [backbone.alphabet.normalise(utterance.row.text) for utterance in batch]
        states = [runner.frozen_states(utterance.clip) for utterance in batch]
        with torch.autocast(recogniser.device.type, torch.bfloat16, enabled=bf16):
            output = recogniser.forward(states, None if mix is None else mix[indices])
        output = replace(output, logits=output.logits.float())
        targets = [backbone.target(t, u.clip.samples) for t, u in zip(texts, batch, strict=True)]
        loss += ctc_losses(output, targets, backbone.blank).sum().item()
        said += texts
        heard += [GREEDY(posteriors, backbone).text for posteriors in output.posteriors()]
    words = sum(len(text.split()) for text in said)
    rates = {"wer": jiwer.wer(said, heard), "cer": jiwer.cer(said, heard), "loss": loss / words}
    return {key: round(value, 3) for key, value in rates.items()} | {"words": words}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--trial", type=Trial.parse, action="append")
    arguments, cache = parser.parse_args(), Cache(cache_root(), 20)
    hardware.tune_memory()
    corpora = {path.parent.name: divided(path, cache) for path in arguments.manifests}
    arguments.out.touch()

    def done() -> list[dict]:
        return [json.loads(line) for line in arguments.out.read_text().splitlines()]

    for trial in arguments.trial or design():
        if asdict(trial) in [line["trial"] for line in done()]:
            continue
        runner, scores = Runner(loaded(trial.rank, trial.frozen, trial.layers), cache), {}
        for name, (train, scored) in corpora.items():
            models = trained(runner, trial, first_minutes(train, trial.minutes))
            for beta, weights in models.items():
                scores[f"{name} {beta}" if trial.rounds else name] = score(runner, weights, scored)
        with arguments.out.open("a") as out:
            print(json.dumps({"trial": asdict(trial), "scores": scores}), file=out)
        del runner
    if not arguments.trial:
        effects(done())


if __name__ == "__main__":
    main()
