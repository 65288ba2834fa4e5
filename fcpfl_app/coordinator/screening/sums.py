"""Trees and calibration, which need only sums over the sites, with masks or without."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.coordinator import masked_sum
from fcpfl_app.coordinator.screening.members import Members, loads
from fcpfl_app.protocol import shapes
from fcpfl_app.protocol.messages import Envelope, Parts, Reply, Request
from fcpfl_app.protocol.screening import (
    SPLITS,
    SUMS,
    CalibrateRequest,
    Candidate,
    Job,
    SumGradientsRequest,
    model_part,
)
from fcpfl_app.screening import calibration
from fcpfl_app.screening.growing import Grower
from fcpfl_app.screening.histograms import BINS
from fcpfl_app.screening.scaling import LABELS


def _total(members: Members, envelopes: Sequence[Envelope[Request]]) -> Parts:
    """A part that no site has enough speakers for is all zeros."""
    allowed = {e.body.site: e.body.returns(e.parts) for e in envelopes}
    if members.cohort.masked:
        return masked_sum.total(members.cohort, envelopes).parts

    def fault(reply: Envelope[Reply]) -> str | None:
        own = allowed[reply.body.site]
        sound = all(
            part in own and shapes.fit(arrays, own[part]) and _finite(arrays)
            for part, arrays in reply.parts.items()
        )
        return None if sound else "sums that are misshapen or not finite"

    total: Parts = {
        part: {name: np.zeros(shapes.exact(shape)) for name, shape in arrays.items()}
        for part, arrays in {p: a for own in allowed.values() for p, a in own.items()}.items()
    }
    for reply in members.cohort.exchange(envelopes, envelopes[0].body.reply, fault).values():
        for part, arrays in reply.parts.items():
            for name, array in arrays.items():
                total[part][name] += array
    return total


def _finite(arrays: Weights) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())


def grow(
    members: Members, jobs: Mapping[int, Job], reached: Callable[[float], None]
) -> dict[int, Weights]:
    """Each job's trees. One exchange grows a level of them all."""
    outputs = members.spec.outputs
    growers = {at: Grower(job.settings, outputs) for at, job in jobs.items()}

    def size(at: int) -> int:
        nodes, width = int(growers[at].splits.shape[1]) + 1, members.width(jobs[at])
        return 2 * outputs * nodes * width * BINS * 8 * len(members.described)

    while active := [at for at in jobs if growers[at].steps_done < jobs[at].settings.steps]:
        for load in loads(active, size):
            total = _total(members, _requests(members, {at: jobs[at] for at in load}, growers))
            for at in load:
                if (histogram := total[model_part(at)][SUMS])[1].min() < -1e-6:
                    raise RunError("The sites' summed curvature is below zero, which cannot be.")
                growers[at].add(histogram)
        reached(min(growers[at].steps_done / jobs[at].settings.steps for at in active))
    return {at: grower.forest for at, grower in growers.items()}


def _requests(
    members: Members, jobs: Mapping[int, Job], growers: Mapping[int, Grower]
) -> list[Envelope[Request]]:
    found: list[Envelope[Request]] = []
    for site in members.training():
        if own := {at: job for at, job in jobs.items() if job.without != members.place(site)}:
            parts: Parts = {
                model_part(at): {**growers[at].forest, SPLITS: growers[at].splits.astype("f")}
                for at in own
            }
            request = SumGradientsRequest(site=site, spec=members.spec, jobs=own)
            found.append(Envelope(request, parts | members.scalers_for(own.values())))
    if set(jobs) - {at for envelope in found for _, at in envelope.parts}:
        raise RunError("No site that can train is left. Resume when one is back.")
    return found


def calibrate(
    members: Members, candidate: Candidate, by_fold: Sequence[Weights]
) -> calibration.Calibration:
    parts = {model_part(fold): model for fold, model in enumerate(by_fold)}
    parts |= members.scalers_for([candidate])

    def summed(point: Floats) -> Weights:
        requests = (
            CalibrateRequest(
                site=site,
                spec=members.spec,
                features=candidate.features,
                model=candidate.settings.model,
                point=point.tolist(),
            )
            for site in members.training()
        )
        return _total(members, [Envelope(request, parts) for request in requests])[model_part(0)]

    return calibration.fit(summed, members.scalers[candidate.scaler][LABELS])
