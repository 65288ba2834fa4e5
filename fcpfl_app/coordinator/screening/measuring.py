"""The sites' features are extracted, and their moments give the shared scalers."""

from collections.abc import Mapping

from fcpfl_app.base.errors import RunError
from fcpfl_app.coordinator import masked_sum
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.corpus import targets
from fcpfl_app.protocol import shapes
from fcpfl_app.protocol.messages import POOLED, Envelope, Parts
from fcpfl_app.protocol.screening import (
    ExtractFeaturesReply,
    ExtractFeaturesRequest,
    ScreeningSpec,
    scaler_part,
)
from fcpfl_app.screening import scaling

_SECONDS = {True: 15.0, False: 120.0}  # between reports of progress, by whether simulated


def moments(cohort: Cohort, spec: ScreeningSpec, progress: Progress) -> dict[str, Parts]:
    """By site. Under masks there is only their sum."""
    asked = ExtractFeaturesRequest(site=POOLED, spec=spec, seconds=_SECONDS[cohort.simulated])
    allowed, pending = asked.returns({}), cohort.names
    latest: dict[str, Envelope[ExtractFeaturesReply]] = {}

    def fault(reply: Envelope[ExtractFeaturesReply]) -> str | None:
        sound = all(
            part in allowed and shapes.fit(own, allowed[part]) and scaling.plausible(own)
            for part, own in reply.parts.items()
        )
        return None if sound else "moments that are misshapen or not finite"

    while pending:
        requests = (
            asked.model_copy(update={"site": s, "moments": not cohort.masked}) for s in pending
        )
        replies = cohort.exchange(map(Envelope, requests), ExtractFeaturesReply, fault)
        for site, reply in replies.items():
            if site in latest and reply.body.done <= latest[site].body.done:
                raise RunError(f"Site {site!r} cannot keep its features. Raise its cache-gb.")
        latest |= replies
        pending = [site for site, r in replies.items() if r.body.done < r.body.total]
        done = sum(reply.body.done for reply in latest.values())
        total = sum(reply.body.total for reply in latest.values())
        progress.update(activity=f"Sites have measured {done} of {total} recordings")
    found = {site: latest[site].parts for site in sorted(latest) if latest[site].parts}
    if cohort.masked and (ready := {s: r.body for s, r in latest.items() if r.body.widths}):
        found = {POOLED: _masked(cohort, asked, ready)}
    if not found:
        raise RunError("No site with training rows has measured them. Resume when one is back.")
    return found


def _masked(
    cohort: Cohort, asked: ExtractFeaturesRequest, ready: Mapping[str, ExtractFeaturesReply]
) -> Parts:
    widths = next(iter(ready.values())).widths
    requests = (asked.model_copy(update={"site": site, "widths": widths}) for site in ready)
    summed = masked_sum.total(cohort, list(map(Envelope, requests))).parts
    if not all(map(scaling.plausible, summed.values())):
        raise RunError("The features' summed moments are impossible. Masks hide whose they are.")
    return summed


def scalers(
    spec: ScreeningSpec, by_site: Mapping[str, Parts], left_out: Mapping[str, int]
) -> Parts:
    """Those of all sites, and those without each site that is left out in turn, by its place."""
    found = {
        scaler_part(name, place): scaling.fit(
            [own[scaler_part(name)] for site, own in by_site.items() if site != absent]
        )
        for name in spec.feature_sets
        for absent, place in [(None, 0), *left_out.items()]
    }
    if spec.target and not found[scaler_part(spec.feature_sets[0])][scaling.SCORE][1]:
        raise targets.constant(spec.target, "The sites have")
    return found
