"""A site's part in finding the clusters, when the coordinator holds no speech."""

from fcpfl_app.clustering.answers import answer
from fcpfl_app.features.names import Features
from fcpfl_app.federation.messages import Add, Parcel, Sums
from fcpfl_app.site.holdings import Holdings, open_holdings
from fcpfl_app.site.node import Node
from fcpfl_app.values import Weights


def handle(node: Node, task: Add, models: dict[int, Weights]) -> Parcel[Sums]:
    holdings = open_holdings(node, task)
    speakers = [utterance.row.speaker for utterance in holdings.splits["train"]]
    features = _features(task, holdings) if speakers else {}
    sums = answer(task.question, models.get(0, {}), features, speakers, node.min_speakers)
    return Parcel(Sums(site=task.site), {0: sums})


def _features(task: Add, holdings: Holdings) -> Features:
    """Kept as matrices, so that only the first of some thirty messages has to load torch."""
    key = f"matrices/{task.fingerprint}/{holdings.backbone.digest}"
    found = holdings.cache.get(task.site, key) or {}
    if missing := [name for name in task.question.features if name not in found]:
        from fcpfl_app.site.handlers import listener_for

        clips = [utterance.clip for utterance in holdings.splits["train"]]
        found |= listener_for(task, holdings).features(clips, missing)
        holdings.cache.put(task.site, key, found)
    return found
