"""Scoring at the site: transcripts stay here, and only counts leave."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.features.first_pass import first_pass, first_posteriors
from fcpfl_app.metrics.alignment import Attempts
from fcpfl_app.metrics.counts import ErrorCounts, Scored, tally
from fcpfl_app.metrics.results.recognition import Decoding
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.recognition import ErrorSums, EvaluateReply, EvaluateRequest
from fcpfl_app.recognition import personalisation, scoring
from fcpfl_app.recognition.decoder_set import DecoderSet
from fcpfl_app.recognition.fusion import Transcription
from fcpfl_app.report import errors
from fcpfl_app.site import copies
from fcpfl_app.site.node import Simulated
from fcpfl_app.site.recognition import models
from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.site.recognition.loaded import runner_for
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.decoders import build_decoder
from fcpfl_app.speech.decoding import GREEDY
from fcpfl_app.speech.runner import Runner


def score(request: EvaluateRequest, data: SiteData, parts: Parts) -> EvaluateReply:
    """The model runs once, and each decoder reads the same posteriors."""
    if not (utterances := data.splits[request.split]):
        return EvaluateReply(site=request.site, complete=request.last)
    runner = runner_for(request.spec.model, data)
    store, held_out = models.personal_store(request, data), data.held_out_texts
    index = store.index() if request.personalised else None
    first = index.decoder if index else request.decoder
    specs = [first, *request.alternatives, *[DecoderSpec()] * request.wants_greedy]
    decoders = DecoderSet([build_decoder(s, data.backbone, held_out=held_out) for s in specs])
    if index:
        texts = personalisation.transcribe(
            store, index, runner, request.layout, utterances, decoders
        )
    elif request.pretrained:
        texts = _pretrained_texts(runner, [u.clip for u in utterances], decoders)
    else:
        transcription = _transcribe(request, data, runner, parts, decoders)
        if not request.last:
            return EvaluateReply(site=request.site, complete=False)
        texts = transcription.texts()
    scored, *others = (
        scoring.beside_references(utterances, own, data.backbone) for own in decoders.unpack(texts)
    )
    secret = resampling_secret(utterances)
    total, *counts = (tally(own, secret) for own in (scored, *others))
    if request.split == "dev":
        return EvaluateReply(
            site=request.site,
            total=total.model_copy(update={"within": None}),  # nothing on dev needs it
            alternatives=[ErrorSums.total([own]) for own in counts],
        )
    label = f"{request.trial}.{index.level}" if index else request.trial
    copies.keep_transcripts(data.node.folder_for(request), label, utterances, scored)
    _keep_errors(request, data, label, first, scored, secret)

    def of(indices: Sequence[int]) -> ErrorCounts:
        return tally([scored[at] for at in indices], secret)

    return EvaluateReply(
        site=request.site,
        total=total,
        groups={
            grouping.column: {group: of(indices) for group, indices in members.items()}
            for grouping in request.groupings
            if (members := data.groups(grouping))
        },
        prompts={kind: of(indices) for kind, indices in (data.prompts() or {}).items()},
        greedy=counts[-1] if request.wants_greedy else None,
    )


def _keep_errors(
    request: EvaluateRequest,
    data: SiteData,
    label: str,
    decoder: DecoderSpec,
    scored: Sequence[Scored],
    secret: bytes,
) -> None:
    backbone, utterances = data.backbone, data.splits["test"]
    texts = {backbone.scoring_text(u.row.text) for u in data.trained}
    subject = errors.Subject(
        label,
        Decoding.model_validate(decoder.described),
        languages.lead_metric(backbone.language),
        any(utterance.row.synthetic for utterance in utterances),
        own_training_only=not isinstance(data.node, Simulated),
    )
    page = copies.errors_page(data.node.folder_for(request), label)
    errors.write(page, Attempts(utterances, scored, texts or None, secret), subject)


def _pretrained_texts(runner: Runner, clips: Sequence[Clip], decoders: DecoderSet) -> list[str]:
    """From the cache, which the pass that measured the features has filled."""
    if decoders.decoders == [GREEDY]:
        return [found.text for found in first_pass(runner, clips)]
    backbone = runner.recogniser.backbone
    assert isinstance(backbone, CtcBackbone), "only such a model is given a beam search"
    texts = {i: decoders(found, backbone).text for i, found in first_posteriors(runner, clips)}
    return [texts[index] for index in range(len(clips))]


def _transcribe(
    request: EvaluateRequest, data: SiteData, runner: Runner, parts: Parts, decoders: DecoderSet
) -> Transcription:
    """Between messages the work so far waits on disk, since each gets a new process."""
    transcription = scoring.transcription_of(runner, request.layout, data.splits[request.split])
    transcription = replace(transcription, decoder=decoders)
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
