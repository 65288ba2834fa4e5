"""What a site does for each recognition request. No handler knows which method is running."""

import logging
import shutil
from collections import deque

from fcpfl_app.base.model_folder import MODEL, weights_path
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.corpus import row_languages
from fcpfl_app.corpus.summary import seen
from fcpfl_app.features.extraction import extract
from fcpfl_app.features.first_pass import first_posteriors
from fcpfl_app.protocol.messages import Acknowledgement, Parts
from fcpfl_app.protocol.recognition import (
    DeliverModelRequest,
    DescribeDataReply,
    DescribeDataRequest,
    EvaluateRequest,
    PersonaliseRequest,
    PrepareRequest,
    RecognitionRequest,
    RouteRequest,
    TrainRequest,
)
from fcpfl_app.recognition import export, own_model
from fcpfl_app.site import copies
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.node import Node
from fcpfl_app.site.recognition import language_model, models, training
from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.site.recognition.loaded import runner_for
from fcpfl_app.site.recognition.personalising import personalise
from fcpfl_app.site.recognition.scoring import score
from fcpfl_app.speech import hardware

log = logging.getLogger("flwr")


def handle(node: Node, request: RecognitionRequest, parts: Parts) -> Draft:
    data, spec = SiteData(node, request), request.spec.model
    match request:
        case DescribeDataRequest():
            node.check_memory(data.backbone, spec.tuning, request.spec.device)
            return Draft(_describe(request, data))
        case PrepareRequest():
            _prepare(request, data)
        case RouteRequest():
            return training.route(request, data)
        case TrainRequest():
            return training.train(request, data, runner_for(spec, data), parts)
        case EvaluateRequest():
            return Draft(score(request, data, parts))
        case PersonaliseRequest():
            return Draft(personalise(request, data, parts))
        case DeliverModelRequest():
            _keep_copy(request, data, parts)
        case _:
            raise TypeError(f"No handler for {request.wire_name}")
    return Draft(Acknowledgement(site=request.site))


def _describe(request: DescribeDataRequest, data: SiteData) -> DescribeDataReply:
    hardware.pick_device(data.device)  # a missing GPU should show now, and not hours later
    if warning := row_languages.warning((u.row for u in data.own.usable), data.backbone.language):
        log.warning("%s", warning)  # in the site's own log
    normalise, known = data.backbone.scoring_text, [*data.trained, *data.splits["test"]]
    return DescribeDataReply(
        **data.described(),
        test_words=sum(len(normalise(u.row.text).split()) for u in data.splits["test"]),
        dev_words=sum(len(normalise(u.row.text).split()) for u in data.splits["dev"]),
        dev_from_train=data.dev_from_train,
        lacks_language_model=language_model.lacks(request.language_model),
        withheld_groups=[g.column for g in request.groupings if data.groups(g) is None],
        seen_texts=seen(known, lambda row: normalise(row.text)),
        seen_speakers=seen(known, lambda row: row.speaker),
    )


def _prepare(request: PrepareRequest, data: SiteData) -> None:
    runner = runner_for(request.spec.model, data)
    for split, features in request.features.items():
        clips = [utterance.clip for utterance in data.splits[split]]
        for clip in clips:
            runner.frozen_states(clip)
        if split in request.posteriors:
            deque(first_posteriors(runner, clips), maxlen=0)
        extract(runner, clips, features)


def _keep_copy(request: DeliverModelRequest, data: SiteData, parts: Parts) -> None:
    folder, layout = data.node.folder_for(request), request.layout
    incoming = folder / ".incoming"
    for number, weights in models.networks_in(request, data, parts):
        write_weights(weights_path(incoming, number), weights)
    if request.last:
        card = export.Card.of(
            request.method,
            request.synthetic,
            request.spec.model,
            layout,
            decoder=request.decoder,
            vad=request.vad,
        )
        files = (read_weights(weights_path(incoming, n)) for n in range(len(layout.networks)))
        export.export(folder / MODEL, card, data.backbone, files)
        shutil.rmtree(incoming)
        copies.keep_results(folder, request.results)
        if request.personalised:
            own_model.write(folder, request.trial, folder / MODEL)
