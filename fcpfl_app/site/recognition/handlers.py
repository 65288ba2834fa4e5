"""What a site does for each recognition request. No handler knows which method is running."""

from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.corpus.summary import seen
from fcpfl_app.features.extraction import extract
from fcpfl_app.protocol.messages import Acknowledgement, Parts
from fcpfl_app.protocol.recognition import (
    DeliverModelRequest,
    DescribeDataReply,
    DescribeDataRequest,
    EvaluateReply,
    EvaluateRequest,
    PrepareRequest,
    RecognitionRequest,
    RouteRequest,
    TrainRequest,
    WholeModelRequest,
)
from fcpfl_app.recognition import export
from fcpfl_app.site import copies
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.node import Node
from fcpfl_app.site.recognition import models, training
from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.site.recognition.loaded import runner_for
from fcpfl_app.site.recognition.scoring import score
from fcpfl_app.speech import hardware


def handle(node: Node, request: RecognitionRequest, parts: Parts) -> Draft:
    data, spec = SiteData(node, request), request.spec.model
    match request:
        case DescribeDataRequest():
            return Draft(_describe(request, data))
        case PrepareRequest():
            _prepare(request, data)
        case RouteRequest():
            return training.route(request, data, runner_for(spec, data))
        case TrainRequest():
            return training.train(request, data, runner_for(spec, data), parts)
        case WholeModelRequest(last=False):
            models.keep_until_last(request, data, parts)
            if isinstance(request, EvaluateRequest):
                return Draft(EvaluateReply(site=request.site, complete=False))
        case EvaluateRequest():
            with models.networks_of(request, data, parts) as networks:
                return Draft(score(request, data, runner_for(spec, data), networks))
        case DeliverModelRequest():
            _keep_copy(request, data, parts)
        case _:
            raise TypeError(f"No handler for {request.wire_name}")
    return Draft(Acknowledgement(site=request.site))


def _describe(request: DescribeDataRequest, data: SiteData) -> DescribeDataReply:
    hardware.pick_device(data.device)  # a missing GPU should show now, and not hours later
    normalise = data.backbone.alphabet.normalise
    return DescribeDataReply(
        **data.described(),
        test_words=sum(len(normalise(u.row.text).split()) for u in data.splits["test"]),
        withheld_groups=[g.column for g in request.groupings if data.groups(g) is None],
        seen_texts=seen(data.used, lambda row: normalise(row.text)),
        seen_speakers=seen(data.used, lambda row: row.speaker),
    )


def _prepare(request: PrepareRequest, data: SiteData) -> None:
    runner = runner_for(request.spec.model, data)
    for split, features in request.features.items():
        clips = [utterance.clip for utterance in data.splits[split]]
        for clip in clips:
            runner.frozen_states(clip)
        extract(runner, clips, features)


def _keep_copy(request: DeliverModelRequest, data: SiteData, parts: Parts) -> None:
    folder, layout = data.node.folder_for(request), request.layout
    card = export.Card.of(request.method, request.synthetic, request.spec.model, layout)
    with models.networks_of(request, data, parts) as networks:
        files = map(networks, range(len(layout.networks)))
        export.export(folder / MODEL, card, data.backbone, files)
    copies.keep_results(folder, request.results)
