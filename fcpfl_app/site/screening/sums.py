"""A site's terms in the sums that grow trees and calibrate a shared classifier."""

from functools import cache

import numpy as np

from fcpfl_app.base.parts import Part
from fcpfl_app.privacy.release import Contribution
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.screening import (
    SPLITS,
    SUMS,
    CalibrateReply,
    CalibrateRequest,
    SumGradientsReply,
    SumGradientsRequest,
    model_part,
    scaler_part,
)
from fcpfl_app.protocol.wire import ProtocolError
from fcpfl_app.screening import calibration, forest, histograms
from fcpfl_app.screening.cases import Cases, Integers
from fcpfl_app.screening.names import FeatureSet
from fcpfl_app.screening.table import TEST
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.screening.data import SiteData
from fcpfl_app.site.screening.margins import held_out

_MOST_SPLITS = 2**8 - 1  # in a tree. Any deeper, and nearly every branch would be a few people.


def of_gradients(request: SumGradientsRequest, data: SiteData, parts: Parts) -> Draft:
    outputs, found = request.spec.outputs, {}

    @cache
    def prepared(name: FeatureSet, scaler: Part, fold: int) -> tuple[Cases, Integers]:
        table = data.table(name)
        cases = table.cases(table.training(fold), parts[scaler], outputs, weigh_alike=True)
        return cases, histograms.binned(cases.values)

    for number, job in request.jobs.items():
        cases, bins = prepared(job.features, job.scaler, job.fold)
        if not len(bins):
            continue
        trees = dict(parts[model_part(number)])
        splits = trees.pop(SPLITS).astype(int)
        if splits.shape[1] > _MOST_SPLITS or not forest.sound(trees, bins.shape[1], outputs):
            raise ProtocolError("The trees are damaged, or too deep.")
        margins = forest.margins(trees, bins.astype(np.float32), outputs)
        pairs = histograms.gradient_pairs(cases, margins, job.settings.class_weight_exponent)
        sums = histograms.summed(bins, pairs, cases.speakers, splits, data.node.minimum)
        found[model_part(number)] = Contribution({SUMS: sums}, len(np.unique(cases.speakers)))
    return Draft(SumGradientsReply(site=request.site), found)


def for_calibration(request: CalibrateRequest, data: SiteData, parts: Parts) -> Draft:
    table, folds = data.table(request.features), range(request.spec.folds)
    models = {fold: parts[model_part(fold)] for fold in folds}
    scaler, outputs = parts[scaler_part(request.features)], request.spec.outputs
    rows, margins = held_out(table, request.model, models, scaler, outputs)
    sums = calibration.derivatives(np.array(request.point), margins, table.labels[rows])
    term = Contribution(sums, table.people(table.training(TEST)))
    return Draft(CalibrateReply(site=request.site), {model_part(0): term})
