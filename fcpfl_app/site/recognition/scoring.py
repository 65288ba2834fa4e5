"""Scoring at the site: transcripts stay here, and only counts leave."""

import hashlib

from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.features.first_pass import first_pass
from fcpfl_app.metrics.counts import tally
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.recognition import EvaluateReply, EvaluateRequest
from fcpfl_app.recognition import scoring
from fcpfl_app.recognition.fusion import Transcription
from fcpfl_app.site import copies
from fcpfl_app.site.recognition import models
from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.speech.runner import Runner


def score(request: EvaluateRequest, data: SiteData, runner: Runner, parts: Parts) -> EvaluateReply:
    if not (utterances := data.splits[request.split]):
        return EvaluateReply(site=request.site, complete=request.last)
    if request.pretrained:
        texts = [found.text for found in first_pass(runner, [u.clip for u in utterances])]
    else:
        transcription = _transcribe(request, data, runner, parts)
        if not request.last:
            return EvaluateReply(site=request.site, complete=False)
        texts = transcription.texts()
    scored = scoring.beside_references(utterances, texts, data.backbone)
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


def _transcribe(
    request: EvaluateRequest, data: SiteData, runner: Runner, parts: Parts
) -> Transcription:
    """Between messages the work so far waits on disk, since each gets a new process."""
    transcription = scoring.transcription_of(runner, request.layout, data.splits[request.split])
    name = hashlib.sha256(f"{request.site}/{request.run}/{request.trial}".encode()).hexdigest()
    path = data.cache.scratch(f"{name}.safetensors")
    if not request.first:
        transcription.so_far.update({int(i): found for i, found in read_weights(path).items()})
    for number, weights in models.networks_in(request, data, parts):
        transcription.add(number, weights)
    if request.last:
        path.unlink(missing_ok=True)
    else:
        write_weights(path, {str(i): found for i, found in transcription.so_far.items()})
    return transcription
