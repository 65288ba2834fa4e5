"""What a site does for each screening request."""

from functools import partial

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.model_folder import MODEL, OWN_MODEL, is_exported
from fcpfl_app.base.values import Weights
from fcpfl_app.privacy.minimum import speakers_by
from fcpfl_app.privacy.release import Contribution, weighted
from fcpfl_app.protocol.messages import Acknowledgement, Parts
from fcpfl_app.protocol.screening import (
    CalibrateRequest,
    DeliverClassifierRequest,
    DescribeRecordingsReply,
    DescribeRecordingsRequest,
    EvaluateBaselinesRequest,
    EvaluateClassifiersRequest,
    ExtractFeaturesReply,
    ExtractFeaturesRequest,
    FitReply,
    FitRequest,
    RecordVerdictRequest,
    ScreeningRequest,
    SumGradientsRequest,
    model_part,
    scaler_part,
)
from fcpfl_app.screening import export, extraction, mlp, references
from fcpfl_app.screening.cases import Cases
from fcpfl_app.screening.learners import LEARNERS
from fcpfl_app.screening.table import TEST
from fcpfl_app.site import copies
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.node import Node
from fcpfl_app.site.screening import sums
from fcpfl_app.site.screening.baselines import score_baselines
from fcpfl_app.site.screening.data import SiteData
from fcpfl_app.site.screening.scoring import evaluate


def handle(node: Node, request: ScreeningRequest, parts: Parts) -> Draft:
    data = SiteData(node, request)
    match request:
        case DescribeRecordingsRequest():
            return Draft(_describe(request, data))
        case ExtractFeaturesRequest():
            return _extract(request, data)
        case FitRequest():
            return _fit(request, data, parts)
        case SumGradientsRequest():
            return sums.of_gradients(request, data, parts)
        case CalibrateRequest():
            return sums.for_calibration(request, data, parts)
        case RecordVerdictRequest():
            if is_exported(own := node.folder_for(request) / OWN_MODEL):
                export.record_verdict(own, request.beats_baselines)
            return Draft(Acknowledgement(site=request.site))
        case EvaluateClassifiersRequest():
            return Draft(evaluate(request, data, parts))
        case EvaluateBaselinesRequest():
            return Draft(score_baselines(request, data))
        case DeliverClassifierRequest():
            folder = node.folder_for(request)
            if card := request.card:
                model, scaler = parts[model_part(0)], parts[scaler_part(card.features)]
                export.export(folder / MODEL, card, model, scaler, data.tools)
            copies.keep_results(folder, request.results)
            return Draft(Acknowledgement(site=request.site))
    raise TypeError(f"No handler for {request.wire_name}")


def _describe(request: DescribeRecordingsRequest, data: SiteData) -> DescribeRecordingsReply:
    extraction.require(request.spec.feature_sets)
    _ = data.tools  # a missing one, or a bad age, should show now and not hours later
    for utterance in data.rows.used:
        references.age_of(utterance.row)
    labels = speakers_by((u for u in data.rows.own.usable if u.row.label), lambda row: row.label)
    return DescribeRecordingsReply(
        **data.rows.described(),
        labels=dict(sorted(labels.items())),
        all_typed=all(utterance.row.text for utterance in data.rows.used),
        all_recorded=all(utterance.row.recorded for utterance in data.rows.used),
    )


def _extract(request: ExtractFeaturesRequest, data: SiteData) -> Draft:
    done, total, moments = data.measure(request.seconds), len(data.rows.used), {}
    widths = {}
    if done == total and data.rows.splits["train"]:
        for name in request.spec.feature_sets:
            table = data.table(name)
            found = table.moments(name, request.spec.outputs)
            moments[scaler_part(name)] = Contribution(found, table.people(table.training(TEST)))
            widths[name] = len(found["sums"])
    reply = ExtractFeaturesReply(site=request.site, done=done, total=total, widths=widths)
    return Draft(reply, moments if request.moments else {})


def _fit(request: FitRequest, data: SiteData, parts: Parts) -> Draft:
    updates = {}
    for number, job in request.jobs.items():
        table, learner = data.table(job.features), LEARNERS[job.settings.model]
        rows = table.training(job.fold)
        if not data.node.minimum.met(table.people(rows)):
            continue  # the release step would withhold it
        cases = table.cases(
            rows, parts[job.scaler], request.spec.outputs, job.settings.by_histograms
        )
        steps = learner.steps_in_round(job.settings, request.round)
        seed = seeds.derive(job.seed, request.site, job.fold, request.round)
        part = model_part(number)
        if request.noise:
            update = weighted(_with_noise(request, number, data, parts, cases), table.people(rows))
        else:
            trained = learner.train(
                parts[part], cases, job.settings, steps, seed, data.node.minimum
            )
            update = weighted(trained, len(cases.labels))
        updates[part] = Contribution(update, table.people(rows))
    return Draft(FitReply(site=request.site), updates)


def _with_noise(
    request: FitRequest, number: int, data: SiteData, parts: Parts, cases: Cases
) -> Weights:
    noise, job, part = request.noise, request.jobs[number], model_part(number)
    assert noise
    weights = np.array(request.label_weights)
    train = partial(mlp.train_with_noise, parts[part], cases, job.settings, weights, noise)
    alone = request.model_copy(update={"jobs": {number: job}})
    steps = mlp.noisy_steps(job.settings, noise.rate)
    return data.node.budget(request).once(alone, parts, steps, train)
