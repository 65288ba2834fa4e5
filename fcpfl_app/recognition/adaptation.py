"""Adapting a recogniser to several patients, and scoring it on others. Nothing is sent."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, cache_root
from fcpfl_app.base.writable import check_new
from fcpfl_app.corpus import dev_rows, sound_doubts, splits
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import ErrorCounts, Scored, tally
from fcpfl_app.metrics.intervals import UNITS, describe
from fcpfl_app.recognition import adapted_folder, evaluation, local_rounds
from fcpfl_app.recognition.local_rounds import Networks, Rounds, Say
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import AdaptationSpec

_HERE = "local"


def adapt(
    model: SavedModel, rows: list[Row], out: Path, spec: AdaptationSpec, rounds: Rounds, say: Say
) -> dict[str, Any]:
    """Write the adapted model and its results into the new folder `out`, and return the results."""
    layout, cache = model.card.layout, Cache(cache_root(), spec.cache_gb)
    checked = _split(model, rows, cache, spec.seed, with_dev=rounds.patience is not None)
    for warning in sound_doubts.warnings(checked):
        say(warning)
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

    def transcribe(networks: Networks, utterances: Sequence[Utterance]) -> list[Scored]:
        return evaluation.transcribe_all(runner, layout, networks, utterances, [decoder])[0]

    def on_dev(networks: Networks) -> ErrorCounts:
        return tally(transcribe(networks, dev), resampling_secret(dev))

    def compare(old: Sequence[Scored], now: Sequence[Scored]) -> dict[str, Any]:
        first, second = ([tally(items, resampling_secret(test))] for items in (old, now))
        comparison = family({"after": (second, first)}, UNITS[model.lead_metric])["after"]
        return {"before": describe(first), "after": describe(second), "comparison": comparison}

    with atomic_folder(out) as new:  # entered first, so that an unwritable place costs no training
        say(f"Routing {len(train)} train utterances")
        weights = local_rounds.routed(runner, layout, train)
        local_rounds.check_routed(weights, train)
        say(f"Scoring {len(test)} test utterances before adapting")
        old = transcribe(before, test)
        each_round = local_rounds.each_round(runner, layout, before, train, weights, spec, say)
        if dev:
            after, course = _best_on_dev(each_round, rounds, on_dev, model.lead_metric, say)
        else:
            last = 1 if rounds.patience else rounds.most
            after = next(islice(each_round, last - 1, None))
            course = {"best_round": last, "stopped": "no dev" if rounds.patience else "fixed"}
        say("Scoring after adapting")
        heard = {model.backbone.scoring_text(u.row.text) for u in train}
        used = {"train": train, "dev": dev, "test": test}
        results = {
            **adapted_folder.common_results(model, checked, used, weights, spec),
            **adapted_folder.changes(old, transcribe(after, test), heard, compare),
            "history": [],
            **course,
        }
        adapted_folder.write(new, model, after, results)
        check_new(out)  # it may have appeared during training
    return results


def _split(
    model: SavedModel, rows: list[Row], cache: Cache, seed: int, *, with_dev: bool
) -> CheckedRows:
    """All as one hospital's. Dev rows come out of training, so the test rows never change."""
    spec = splits.SplitSpec(
        seed=seed, split_by="speaker", simulated_sites=1, server_share=0, dev_from_train=with_dev
    )
    try:
        assigned = splits.assign([replace(row, site=_HERE) for row in rows], spec, with_dev=False)
    except splits.SpeakerInTwoSplits as error:
        raise InputError(
            f"{error} Adapting to several patients always splits by speaker. To train and test on "
            "one patient, give only that patient's rows."
        ) from error
    return dev_rows.set_aside(usable_rows(assigned, cache, model.backbone).or_refuse(), spec)[0]


def _have_words(model: SavedModel, utterances: Sequence[Utterance]) -> bool:
    return any(model.backbone.scoring_text(u.row.text) for u in utterances)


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
