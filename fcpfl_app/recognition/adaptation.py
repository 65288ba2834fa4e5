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
from fcpfl_app.base.model_folder import weights_path
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.base.weights import read_weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus import splits
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row, read_manifest
from fcpfl_app.corpus.summary import amount, fingerprint
from fcpfl_app.features.listener import Listener
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import ErrorCounts, Scored, tally
from fcpfl_app.metrics.intervals import describe
from fcpfl_app.recognition import export, fusion, training
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech import backbone as backbones
from fcpfl_app.speech.recogniser import Recogniser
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
    _check_new(out)
    card = export.read_card(model)
    slots, router = _slots(card, site), card.router
    rows = _rows(manifest, spec)
    if not (model / "backbone").is_dir():
        raise InputError(f"{model / 'backbone'} is missing. Copy the whole model folder.")
    before = [read_weights(weights_path(model, slot)) for slot in slots]
    backbone, cache = backbones.find(str(model / "backbone")), Cache(cache_root(), spec.cache_gb)
    checked = usable_rows(rows, cache, backbone).or_refuse()
    for reason, count in checked.counts.items():
        say(f"{count} left out ({reason})")
    train, test = ([u for u in checked.usable if u.row.split == s] for s in ("train", "test"))
    if not train or not any(backbone.alphabet.normalise(u.row.text) for u in test):
        raise InputError(
            f"{manifest} leaves no usable {'test' if train else 'train'} rows with text. Adapting "
            "needs a speaker to train on and another to test on: add one, or correct the split."
        )
    recipe = spec.training
    listener = Listener(Recogniser(backbone, card.model, spec.device), cache)
    with atomic_folder(out) as new:  # entered first, so that an unwritable place costs no training
        say(f"Routing {len(train)} train utterances")
        weights = router.training_weights(listener.memberships(router, [u.clip for u in train]))
        if not weights.any():
            raise InputError(
                f"No train utterance in {manifest} reaches the model's membership threshold, so "
                "nothing would be trained. Add speakers, or train a model of your own."
            )
        say(f"Scoring {len(test)} test utterances before adapting")
        old, after = _score(listener, router, before, test), list(before)
        for cluster in range(router.models):
            column, gates = router.for_model(weights, cluster)
            examples = training.examples_of(listener, train, column, recipe.trim_silence, gates)
            doing = f"training on {len(examples)} utterances" if examples else "keeps its model"
            which = f"Cluster {cluster + 1} of {router.clusters}"
            say(f"{'All clusters' if router.blended else which}: {doing}")
            if examples:
                seed = seeds.derive(spec.seed, "adapt", cluster)
                start = _trainable(listener.recogniser, before[cluster], seed)
                trained = training.train(listener.recogniser, start, examples, recipe, seed)
                after[cluster] = trained.weights
        say("Scoring after adapting")
        now = _score(listener, router, after, test)
        synthetic = card.synthetic or any(u.row.synthetic for u in checked.usable)
        results = {
            "task": "adaptation",
            "method": card.method,
            "synthetic": synthetic,
            "before": describe([old]),
            "after": describe([now]),
            "comparison": family({"after": ([now], [old])})["after"],
            "clusters": _usage(weights),
            "splits": {"train": amount(train).model_dump(), "test": amount(test).model_dump()},
            "left_out": checked.counts,
            "rows": [{"row": u.row.number, "split": u.row.split} for u in checked.usable],
            "recipe": {**recipe.model_dump(exclude={"proximal"}), "seed": spec.seed},
            "versions": {"fcpfl": __version__},
        }
        changes = {"slots": list(range(router.models)), "synthetic": synthetic}
        export.export(new / "model", card.model_copy(update=changes), backbone, after)
        write_versioned(new / RESULTS, FORMAT, results)
        _check_new(out)  # it may have appeared during training
    return results


def _check_new(out: Path) -> None:
    if out.exists() or out.is_symlink():
        raise InputError(f"{out} already exists. Choose a new folder.")


def _slots(card: export.Card, site: str | None) -> list[int]:
    if isinstance(card.slots, list):
        return card.slots
    if site is None or site not in card.slots:
        raise InputError(
            f"{card.method} gives each site its own model. Say which to start from: "
            f"add --site with one of: {', '.join(card.slots)}."
        )
    return card.slots[site]


def _rows(manifest: Path, spec: AdaptationSpec) -> list[Row]:
    """All as one hospital's. Nothing is tuned here, so no speaker is set aside for dev."""
    given = [replace(row, site=_HERE) for row in read_manifest(manifest)]
    protocol = splits.SplitSpec(
        seed=spec.seed, split_by="speaker", simulated_sites=1, server_share=0
    )
    return splits.assign(given, protocol, with_dev=False)


def _trainable(recogniser: Recogniser, model: Weights, seed: int) -> Weights:
    """An adapter that was never trained has two zero factors, and so no gradient."""
    fresh = recogniser.initial_weights(seed)
    return {k: fresh[k] if "lora_A" in k and not v.any() else v for k, v in model.items()}


def _score(
    listener: Listener, router: Router, models: Sequence[Weights], test: Sequence[Utterance]
) -> ErrorCounts:
    clips, mixture = [utterance.clip for utterance in test], fusion.Mixture()
    degrees = listener.memberships(router, clips)
    fusion.add_models(mixture, listener, router, dict(enumerate(models)), clips, degrees)
    normalise = listener.recogniser.backbone.alphabet.normalise
    scored = [
        Scored(utterance.row.speaker, normalise(utterance.row.text), hypothesis)
        for utterance, hypothesis in zip(
            test, fusion.decode(mixture, listener, len(test)), strict=True
        )
    ]
    return tally(scored, bytes.fromhex(fingerprint(test, "resampling")))


def _usage(weights: Floats) -> dict[str, Any]:
    homes = (weights > 0).sum(axis=1)
    return {
        "members": (weights > 0).sum(axis=0).tolist(),
        "weights": weights.sum(axis=0).tolist(),
        "stable": int((homes == 1).sum()),
        "boundary": int((homes > 1).sum()),
        "unused": int((homes == 0).sum()),
    }
