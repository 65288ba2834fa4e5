"""What a site does for each kind of task. No handler knows which method is running."""

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.summary import amount, fingerprint, seen
from fcpfl_app.features.listener import Listener
from fcpfl_app.protocol.messages import (
    Census,
    Deliver,
    Done,
    Envelope,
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
from fcpfl_app.recognition import training
from fcpfl_app.site import copies
from fcpfl_app.site.node import Node
from fcpfl_app.site.recognition.data import SiteData, open_data
from fcpfl_app.site.recognition.scoring import score
from fcpfl_app.speech import hardware
from fcpfl_app.speech.recogniser import Recogniser

# Simulated sites share a process, and so this. It carries nothing from one to the next: every
# task loads its own weights over the frozen backbone.
_loaded: dict[tuple[str, ...], Recogniser] = {}


def handle(node: Node, task: Recognition, models: dict[int, Weights]) -> Envelope[Reply]:
    data = open_data(node, task)
    if isinstance(task, Survey):
        return Envelope(_survey(task, data))
    if isinstance(task, Deliver):
        copies.keep_recogniser(node.folder_for(task), task, data.backbone, models)
        return Envelope(Done(site=task.site))
    listener = listener_for(task, data)
    match task:
        case Prepare():
            for split, features in task.features.items():
                clips = [utterance.clip for utterance in data.splits[split]]
                for clip in clips:
                    listener.lowered(clip)
                listener.features(clips, features)
            return Envelope(Done(site=task.site))
        case Route():
            return Envelope(_route(task, data, listener))
        case Train():
            return _train(task, data, listener, models)
        case Score():
            return Envelope(score(task, data, listener, models))
    raise TypeError(f"No handler for {type(task).__name__}")


def listener_for(task: Recognition, data: SiteData) -> Listener:
    spec = task.setting.model
    key = (data.backbone.digest, spec.model_dump_json(), data.device)
    if key not in _loaded:
        _loaded.clear()
        hardware.release_memory()
        _loaded[key] = Recogniser(data.backbone, spec, data.device)
    return Listener(_loaded[key], data.cache)


def _survey(task: Survey, data: SiteData) -> Census:
    hardware.pick_device(data.device)
    used = [utterance for part in data.splits.values() for utterance in part]
    normalise = data.backbone.alphabet.normalise
    return Census(
        site=task.site,
        splits={name: amount(part) for name, part in data.splits.items()},
        left_out=data.left_out,
        withheld=data.withheld,
        test_words=sum(len(normalise(u.row.text).split()) for u in data.splits["test"]),
        withheld_groups=[g.column for g in task.groupings if data.groups(g) is None],
        seen_texts=seen(used, lambda row: normalise(row.text)),
        seen_speakers=seen(used, lambda row: row.speaker),
        synthetic=any(utterance.row.synthetic for utterance in used),
        fingerprint=fingerprint(used, "resume"),
    )


def _training_weights(router: Router, data: SiteData, listener: Listener) -> Floats:
    train = data.splits["train"]
    weights = router.training_weights(listener.memberships(router, [u.clip for u in train]))
    for column in weights.T:
        if not data.enough(train[index] for index in np.flatnonzero(column)):
            column[:] = 0
    if router.blended:  # its rows sum to 1, so a shortfall would give a withheld share away
        totals = weights.sum(axis=1, keepdims=True)
        weights /= np.where(totals > 0, totals, 1)
    return weights


def _route(task: Route, data: SiteData, listener: Listener) -> Usage:
    weights = _training_weights(task.router, data, listener)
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
    task: Train, data: SiteData, listener: Listener, models: dict[int, Weights]
) -> Envelope[Update]:
    router = Router() if task.trains_on_all else task.router
    weights = _training_weights(router, data, listener)
    updates, loss, total = {}, 0.0, 0.0
    for cluster, seed in sorted(task.seeds.items()):
        column, gates = router.for_model(weights, 0 if task.trains_on_all else cluster)
        examples = training.examples_of(
            listener, data.splits["train"], column, task.recipe.trim_silence, gates
        )
        trained = training.train(listener.recogniser, models[cluster], examples, task.recipe, seed)
        updates[cluster] = trained.weights
        loss, total = loss + trained.loss, total + float(column.sum())
    return Envelope(Update(site=task.site, loss=loss, weight=total), updates)
