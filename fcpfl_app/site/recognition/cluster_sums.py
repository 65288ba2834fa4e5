"""A site's part in finding the clusters, when the coordinator holds no speech."""

from fcpfl_app.base.values import Features, Weights
from fcpfl_app.clustering.answers import answer
from fcpfl_app.protocol.messages import Add, Envelope, Sums
from fcpfl_app.site.node import Node
from fcpfl_app.site.recognition.data import SiteData, open_data


def handle(node: Node, task: Add, models: dict[int, Weights]) -> Envelope[Sums]:
    data = open_data(node, task)
    speakers = [utterance.row.speaker for utterance in data.splits["train"]]
    features = _features(task, data) if speakers else {}
    sums = answer(task.question, models.get(0, {}), features, speakers, node.min_speakers)
    return Envelope(Sums(site=task.site), {0: sums})


def _features(task: Add, data: SiteData) -> Features:
    """Kept as matrices, so that only the first of some thirty messages has to load torch."""
    key = f"matrices/{task.fingerprint}/{data.backbone.digest}"
    found = data.cache.get(task.site, key) or {}
    if missing := [name for name in task.question.features if name not in found]:
        from fcpfl_app.site.recognition.handlers import listener_for

        clips = [utterance.clip for utterance in data.splits["train"]]
        found |= listener_for(task, data).features(clips, missing)
        data.cache.put(task.site, key, found)
    return found
