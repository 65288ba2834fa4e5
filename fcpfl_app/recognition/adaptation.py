"""Adapting a recogniser to a hospital that was not in the study. Nothing is sent."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from fcpfl_app import __version__
from fcpfl_app.base import seeds
from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, cache_root, write_versioned
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.base.writable import check_new
from fcpfl_app.corpus import dev_rows, splits
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.summary import amount, resampling_secret
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import ErrorCounts, tally
from fcpfl_app.metrics.intervals import UNITS, describe
from fcpfl_app.recognition import evaluation, export, training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships, usage_of
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import AdaptationSpec

RESULTS, FORMAT = "adaptation.json", 1
_HERE = "local"
Say = Callable[[str], None]
Networks = Sequence[Weights]


@dataclass(frozen=True)
class Rounds:
    most: int
    patience: int | None = None  # rounds without a gain on dev that end training. None runs all.


def adapt(
    model: SavedModel, rows: list[Row], out: Path, spec: AdaptationSpec, rounds: Rounds, say: Say
) -> dict[str, Any]:
    """Write the adapted model and its results into the new folder `out`, and return the results."""
    card, layout, cache = model.card, model.card.layout, Cache(cache_root(), spec.cache_gb)
    checked = _split(model, rows, cache, spec.seed, with_dev=rounds.patience is not None)
    for reason, number in checked.counts.items():
        say(f"{number} left out ({reason})")
    train, dev, test = (
        [u for u in checked.usable if u.row.split == split] for split in ("train", "dev", "test")
    )
    if not train or not _have_words(model, test):
        raise InputError(
            f"{rows[0].manifest} leaves no usable {'test' if train else 'train'} rows with text. "
            "Adapting needs a speaker to train on and another to test on: add one, or correct the "
            "split."
        )
    dev = dev if rounds.patience and _have_words(model, dev) else []
    decoder = model.decoder(held_out=[u.row.text for u in (*dev, *test)])
    recogniser, before = model.load(spec.device)
    runner = Runner(recogniser, cache)

    def score(networks: Networks, utterances: Sequence[Utterance]) -> ErrorCounts:
        (scored,) = evaluation.transcribe_all(runner, layout, networks, utterances, [decoder])
        return tally(scored, resampling_secret(utterances))

    with atomic_folder(out) as new:  # entered first, so that an unwritable place costs no training
        say(f"Routing {len(train)} train utterances")
        weights = layout.training_weights(
            memberships(runner, layout.router, [u.clip for u in train])
        )
        if not weights.any():
            raise InputError(
                f"No train utterance in {rows[0].manifest} reaches the model's membership "
                "threshold, so nothing would be trained. Add speakers, or train a new model."
            )
        say(f"Scoring {len(test)} test utterances before adapting")
        old = score(before, test)
        each_round = _each_round(runner, layout, before, train, weights, spec, say)
        if dev:
            after, course = _best_on_dev(
                each_round, rounds, lambda networks: score(networks, dev), model.lead_metric, say
            )
        else:
            last = 1 if rounds.patience else rounds.most
            after = next(islice(each_round, last - 1, None))
            course = {"best_round": last, "stopped": "no dev" if rounds.patience else "fixed"}
        say("Scoring after adapting")
        now = score(after, test)
        synthetic = card.synthetic or any(u.row.synthetic for u in checked.usable)
        used = {"train": train, "dev": dev, "test": test}
        results = {
            "task": "adaptation",
            "method": card.method,
            "synthetic": synthetic,
            "before": describe([old]),
            "after": describe([now]),
            "comparison": family({"after": ([now], [old])}, UNITS[model.lead_metric])["after"],
            **model.describe(),
            "history": [],
            **course,
            "clusters": usage_of(weights),
            "splits": {name: amount(own).model_dump() for name, own in used.items() if own},
            "left_out": checked.counts,
            "rows": [{"row": u.row.number, "split": u.row.split} for u in checked.usable],
            "recipe": {**spec.training.model_dump(exclude={"proximal"}), "seed": spec.seed},
            "versions": {"fcpfl": __version__},
        }
        adapted = export.Card.of(card.method, synthetic, card.model, layout, decoder=card.decoder)
        export.export(new / MODEL, adapted, model.backbone, after)
        write_versioned(new / RESULTS, FORMAT, results)
        check_new(out)  # it may have appeared during training
    return results


def _split(
    model: SavedModel, rows: list[Row], cache: Cache, seed: int, *, with_dev: bool
) -> CheckedRows:
    """All as one hospital's. Dev rows come out of training, so the test rows never change."""
    spec = splits.SplitSpec(
        seed=seed, split_by="speaker", simulated_sites=1, server_share=0, dev_from_train=with_dev
    )
    assigned = splits.assign([replace(row, site=_HERE) for row in rows], spec, with_dev=False)
    return dev_rows.set_aside(usable_rows(assigned, cache, model.backbone).or_refuse(), spec)[0]


def _have_words(model: SavedModel, utterances: Sequence[Utterance]) -> bool:
    return any(model.backbone.scoring_text(u.row.text) for u in utterances)


def _each_round(
    runner: Runner,
    layout: Layout,
    networks: Networks,
    train: Sequence[Utterance],
    weights: Floats,
    spec: AdaptationSpec,
    say: Say,
) -> Iterator[Networks]:
    """The model after round 1, 2 and so on, without end."""
    recipe = spec.training
    for number in count(1):
        networks = list(networks)
        for cluster, start in enumerate(networks):
            column, mix = layout.for_network(weights, cluster)
            examples = training.examples_of(runner, train, column, recipe.trim_silence, mix)
            doing = f"training on {len(examples)} utterances" if examples else "keeps its model"
            which = f", cluster {cluster + 1} of {len(networks)}" * (len(networks) > 1)
            say(f"Round {number}{which}: {doing}")
            if examples:
                seed = seeds.derive(spec.seed, "adapt", cluster, *[number] * (number > 1))
                trainable = _trainable(runner.recogniser, start, seed)
                trained = training.train(runner.recogniser, trainable, examples, recipe, seed)
                networks[cluster] = trained.weights
        yield networks


def _best_on_dev(
    each_round: Iterator[Networks],
    rounds: Rounds,
    score: Callable[[Networks], ErrorCounts],
    metric: str,
    say: Say,
) -> tuple[Networks, dict[str, Any]]:
    """The earliest of the best rounds, and the results' fields on how training went."""
    history: list[dict[str, Any]] = []
    best: Networks = ()
    best_round, stopped, to_beat = 0, "limit", (math.inf, math.inf)
    for number, networks in enumerate(islice(each_round, rounds.most), 1):
        found = describe([score(networks)])
        history.append({"round": number, "dev_wer": found["wer"], "dev_cer": found["cer"]})
        say(f"Round {number}: dev {metric.upper()} {found[metric]:.3f}")
        # A few dev rows often tie on words, and characters then tell the rounds apart.
        if (rates := (found[metric], found["cer"])) < to_beat:
            best, best_round, to_beat = networks, number, rates
        elif number - best_round == rounds.patience:
            stopped = "no gain"
            break
    return best, {"history": history, "best_round": best_round, "stopped": stopped}


def _trainable(recogniser: Recogniser, model: Weights, seed: int) -> Weights:
    """An adapter that was never trained has two zero factors, and so no gradient."""
    fresh = recogniser.initial_weights(seed)
    return {k: fresh[k] if "lora_A" in k and not v.any() else v for k, v in model.items()}
