"""A site's part in finding the clusters, when the coordinator holds no speech."""

from fcpfl_app.base.parts import SHARED
from fcpfl_app.base.values import Features
from fcpfl_app.clustering.answers import answer
from fcpfl_app.corpus.summary import sound_key
from fcpfl_app.privacy.release import Contribution
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.recognition import ClusterSumsReply, ClusterSumsRequest
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.node import Node
from fcpfl_app.site.recognition.data import SiteData


def handle(node: Node, request: ClusterSumsRequest, parts: Parts) -> Draft:
    if not node.gives_cluster_sums:
        return Draft(ClusterSumsReply(site=request.site, forbidden=True))
    data = SiteData(node, request)
    speakers = [utterance.row.speaker for utterance in data.splits["train"]]
    features = _features(request, data) if speakers else {}
    sums = answer(request.batch, parts.get(SHARED, {}), features, speakers, node.minimum)
    contribution = Contribution(sums, len(set(speakers)))
    return Draft(ClusterSumsReply(site=request.site), {SHARED: contribution})


def _features(request: ClusterSumsRequest, data: SiteData) -> Features:
    """Kept as matrices, so that only the first message has to run the backbone."""
    key = f"matrices/{data.fingerprint}/{sound_key(data.used)}/{data.backbone.digest}"
    found = data.cache.get(request.site, key) or {}
    if missing := [name for name in request.batch.features if name not in found]:
        from fcpfl_app.features.extraction import extract
        from fcpfl_app.site.recognition.loaded import runner_for

        clips = [utterance.clip for utterance in data.splits["train"]]
        found |= extract(runner_for(request.spec.model, data), clips, missing)
        data.cache.put(request.site, key, found)
    return found
