"""What a site does for each kind of task. No handler knows which method is running."""

import numpy as np

from fcpfl_app.asr import hardware, training
from fcpfl_app.asr.listener import Listener
from fcpfl_app.asr.recogniser import Recogniser
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.summary import amount, fingerprint, seen
from fcpfl_app.federation.messages import (
    Census,
    Deliver,
    Done,
    Parcel,
    Prepare,
    Recognition,
    Reply,
    Route,
    Score,
    Survey,
    Train,
    Update,
    Usage,
)
from fcpfl_app.site import copies
from fcpfl_app.site.holdings import Holdings, open_holdings
from fcpfl_app.site.node import Node
from fcpfl_app.site.scoring import score
from fcpfl_app.values import Floats, Weights

# Simulated sites share a process, and so this. It carries nothing from one to the next: every
# task loads its own weights over the frozen backbone.
_loaded: dict[tuple[str, ...], Recogniser] = {}


def handle(node: Node, task: Recognition, models: dict[int, Weights]) -> Parcel[Reply]:
    holdings = open_holdings(node, task)
    if isinstance(task, Survey):
        return Parcel(_survey(task, holdings))
    if isinstance(task, Deliver):
        copies.keep_recogniser(node.folder_for(task), task, holdings.backbone, models)
        return Parcel(Done(site=task.site))
    listener = listener_for(task, holdings)
    match task:
        case Prepare():
            for split, features in task.features.items():
                clips = [utterance.clip for utterance in holdings.splits[split]]
                for clip in clips:
                    listener.lowered(clip)
                listener.features(clips, features)
            return Parcel(Done(site=task.site))
        case Route():
            return Parcel(_route(task, holdings, listener))
        case Train():
            return _train(task, holdings, listener, models)
        case Score():
            return Parcel(score(task, holdings, listener, models))
    raise TypeError(f"No handler for {type(task).__name__}")


def listener_for(task: Recognition, holdings: Holdings) -> Listener:
    spec = task.setting.model
    key = (holdings.backbone.digest, spec.model_dump_json(), holdings.device)
    if key not in _loaded:
        _loaded.clear()
        hardware.release_memory()
        _loaded[key] = Recogniser(holdings.backbone, spec, holdings.device)
    return Listener(_loaded[key], holdings.cache)


def _survey(task: Survey, holdings: Holdings) -> Census:
    hardware.pick_device(holdings.device)
    used = [utterance for part in holdings.splits.values() for utterance in part]
    normalise = holdings.backbone.alphabet.normalise
    return Census(
        site=task.site,
        splits={name: amount(part) for name, part in holdings.splits.items()},
        left_out=holdings.left_out,
        withheld=holdings.withheld,
        test_words=sum(len(normalise(u.row.text).split()) for u in holdings.splits["test"]),
        withheld_groups=[g.column for g in task.groupings if holdings.groups(g) is None],
        seen_texts=seen(used, lambda row: normalise(row.text)),
        seen_speakers=seen(used, lambda row: row.speaker),
        synthetic=any(utterance.row.synthetic for utterance in used),
        fingerprint=fingerprint(used, "resume"),
    )


def _training_weights(router: Router, holdings: Holdings, listener: Listener) -> Floats:
    train = holdings.splits["train"]
    weights = router.training_weights(listener.memberships(router, [u.clip for u in train]))
    for column in weights.T:
        if not holdings.enough(train[index] for index in np.flatnonzero(column)):
            column[:] = 0
    if router.blended:  # its rows sum to 1, so a shortfall would give a withheld share away
        totals = weights.sum(axis=1, keepdims=True)
        weights /= np.where(totals > 0, totals, 1)
    return weights


def _route(task: Route, holdings: Holdings, listener: Listener) -> Usage:
    weights = _training_weights(task.router, holdings, listener)
    homes = (weights > 0).sum(axis=1)
    return Usage(
        site=task.site,
        weights=weights.sum(axis=0).tolist(),
        members=(weights > 0).sum(axis=0).tolist(),
        stable=int((homes == 1).sum()),
        boundary=int((homes > 1).sum()),
        unused=int((homes == 0).sum()),
    )


def _train(
    task: Train, holdings: Holdings, listener: Listener, models: dict[int, Weights]
) -> Parcel[Update]:
    router = Router() if task.trains_on_all else task.router
    weights = _training_weights(router, holdings, listener)
    updates, loss, total = {}, 0.0, 0.0
    for cluster, seed in sorted(task.seeds.items()):
        column, gates = router.for_model(weights, 0 if task.trains_on_all else cluster)
        examples = training.examples_of(
            listener, holdings.splits["train"], column, task.recipe.trim_silence, gates
        )
        trained = training.train(listener.recogniser, models[cluster], examples, task.recipe, seed)
        updates[cluster] = trained.weights
        loss, total = loss + trained.loss, total + float(column.sum())
    return Parcel(Update(site=task.site, loss=loss, weight=total), updates)
