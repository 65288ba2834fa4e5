"""Adapting an exported model to a hospital that was not in the study. Nothing is sent."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fcpfl_app import __version__
from fcpfl_app.base import seeds
from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, cache_root, write_versioned
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.values import Weights
from fcpfl_app.base.writable import check_new
from fcpfl_app.corpus import splits
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row, read
from fcpfl_app.corpus.summary import amount, resampling_secret
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import ErrorCounts, tally
from fcpfl_app.metrics.intervals import describe
from fcpfl_app.recognition import export, scoring, training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships, usage_of
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech import families
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import AdaptationSpec

RESULTS, FORMAT = "adaptation.json", 1
_HERE = "local"


def adapt(
    model: Path,
    manifest: Path,
    out: Path,
    spec: AdaptationSpec,
    site: str | None,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """Write the adapted model and its results into the new folder `out`, and return the results."""
    check_new(out)
    card = export.read_card(model)
    layout, before = card.layout, export.read_networks(model, card, site)
    given = read(manifest, "asr")
    if given.encoding_warning:
        say(f"Warning: {given.encoding_warning}")
    rows = _rows(given.rows, spec)
    backbone, cache = families.exported_with(model), Cache(cache_root(), spec.cache_gb)
    checked = usable_rows(rows, cache, backbone).or_refuse()
    for reason, count in checked.counts.items():
        say(f"{count} left out ({reason})")
    train, test = ([u for u in checked.usable if u.row.split == s] for s in ("train", "test"))
    if not train or not any(backbone.scoring_text(u.row.text) for u in test):
        raise InputError(
            f"{manifest} leaves no usable {'test' if train else 'train'} rows with text. Adapting "
            "needs a speaker to train on and another to test on: add one, or correct the split."
        )
    recipe = spec.training
    runner = Runner(backbone.load(card.model, spec.device), cache)
    with atomic_folder(out) as new:  # entered first, so that an unwritable place costs no training
        say(f"Routing {len(train)} train utterances")
        weights = layout.training_weights(
            memberships(runner, layout.router, [u.clip for u in train])
        )
        if not weights.any():
            raise InputError(
                f"No train utterance in {manifest} reaches the model's membership threshold, so "
                "nothing would be trained. Add speakers, or train a model of your own."
            )
        say(f"Scoring {len(test)} test utterances before adapting")
        old, after = _score(runner, layout, before, test), list(before)
        for cluster in range(len(before)):
            column, mix = layout.for_network(weights, cluster)
            examples = training.examples_of(runner, train, column, recipe.trim_silence, mix)
            doing = f"training on {len(examples)} utterances" if examples else "keeps its model"
            which = f"Cluster {cluster + 1} of {len(before)}"
            say(f"{'All clusters' if layout.mixes_adapters else which}: {doing}")
            if examples:
                seed = seeds.derive(spec.seed, "adapt", cluster)
                start = _trainable(runner.recogniser, before[cluster], seed)
                trained = training.train(runner.recogniser, start, examples, recipe, seed)
                after[cluster] = trained.weights
        say("Scoring after adapting")
        now = _score(runner, layout, after, test)
        synthetic = card.synthetic or any(u.row.synthetic for u in checked.usable)
        results = {
            "task": "adaptation",
            "method": card.method,
            "synthetic": synthetic,
            "before": describe([old]),
            "after": describe([now]),
            "comparison": family({"after": ([now], [old])})["after"],
            "clusters": usage_of(weights),
            "splits": {"train": amount(train).model_dump(), "test": amount(test).model_dump()},
            "left_out": checked.counts,
            "rows": [{"row": u.row.number, "split": u.row.split} for u in checked.usable],
            "recipe": {**recipe.model_dump(exclude={"proximal"}), "seed": spec.seed},
            "versions": {"fcpfl": __version__},
        }
        adapted = export.Card.of(card.method, synthetic, card.model, layout)
        export.export(new / MODEL, adapted, backbone, after)
        write_versioned(new / RESULTS, FORMAT, results)
        check_new(out)  # it may have appeared during training
    return results


def _rows(rows: list[Row], spec: AdaptationSpec) -> list[Row]:
    """All as one hospital's. Nothing is tuned here, so no speaker is set aside for dev."""
    given = [replace(row, site=_HERE) for row in rows]
    protocol = splits.SplitSpec(
        seed=spec.seed, split_by="speaker", simulated_sites=1, server_share=0
    )
    return splits.assign(given, protocol, with_dev=False)


def _trainable(recogniser: Recogniser, model: Weights, seed: int) -> Weights:
    """An adapter that was never trained has two zero factors, and so no gradient."""
    fresh = recogniser.initial_weights(seed)
    return {k: fresh[k] if "lora_A" in k and not v.any() else v for k, v in model.items()}


def _score(
    runner: Runner, layout: Layout, networks: Sequence[Weights], test: Sequence[Utterance]
) -> ErrorCounts:
    texts = scoring.transcription_of(runner, layout, test).of_whole(networks)
    scored = scoring.beside_references(test, texts, runner.recogniser.backbone)
    return tally(scored, resampling_secret(test))
