"""Scoring at the site: transcripts stay here, and only counts leave."""

from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.features.first_pass import first_pass
from fcpfl_app.metrics.counts import tally
from fcpfl_app.protocol.recognition import EvaluateReply, EvaluateRequest
from fcpfl_app.recognition import scoring
from fcpfl_app.recognition.fusion import Networks
from fcpfl_app.site import copies
from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.speech.runner import Runner


def score(
    request: EvaluateRequest, data: SiteData, runner: Runner, networks: Networks
) -> EvaluateReply:
    if not (utterances := data.splits[request.split]):
        return EvaluateReply(site=request.site)
    if request.pretrained:
        texts = [found.text for found in first_pass(runner, [u.clip for u in utterances])]
    else:
        texts = scoring.hypotheses(runner, request.layout, networks, utterances)
    scored = scoring.beside_references(utterances, texts, data.backbone.alphabet)
    if request.split == "test":
        copies.keep_transcripts(data.node.folder_for(request), request.trial, utterances, scored)
    secret = resampling_secret(utterances)
    groups = {
        grouping.column: {
            group: tally([scored[index] for index in indices], secret)
            for group, indices in members.items()
        }
        for grouping in request.groupings
        if request.split == "test" and (members := data.groups(grouping))
    }
    return EvaluateReply(site=request.site, total=tally(scored, secret), groups=groups)
