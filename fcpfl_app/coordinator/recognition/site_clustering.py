"""Finding the clusters from the sites' sums, for a coordinator that holds no speech."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.clustering.exchanges import Ask
from fcpfl_app.clustering.queries import Arrays, QueryBatch, conforms
from fcpfl_app.coordinator import masked_sum
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.privacy import aggregation
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import ClusterSumsReply, ClusterSumsRequest, RecognitionSpec

T = TypeVar("T")


class _SiteLostError(Exception):
    pass


def from_sums(
    cohort: Cohort, spec: RecognitionSpec, fit: Callable[[Ask], T], say: Callable[[str], None]
) -> T:
    """Sums over different sites do not compare, so the fit starts again when one drops out."""
    if cohort.masked:
        return fit(_masked(cohort, spec))
    sites, heard, forbidding = cohort.present(), set[str](), set[str]()

    def ask(batch: QueryBatch, given: Arrays) -> Arrays:
        requests = [
            Envelope(ClusterSumsRequest(site=site, spec=spec, batch=batch), {SHARED: given})
            for site in sites
        ]
        cohort.sidelined = set(cohort.names) - set(sites)
        replies = cohort.exchange(requests, ClusterSumsReply, partial(_fault, batch))
        forbidding.update(site for site, reply in replies.items() if reply.body.forbidden)
        if forbidding >= set(replies):
            raise InputError(
                "No hospital's policy allows cluster-sums, so the clusters cannot be found from "
                "their speech. Give the coordinator some speech of its own, or choose a method "
                "without clusters, such as weighted."
            )
        if list(replies) != sites:
            sites[:] = replies
            raise _SiteLostError
        sums = {site: reply.parts[SHARED] for site, reply in replies.items() if reply.parts}
        heard.update(site for site, arrays in sums.items() if any(a.any() for a in arrays.values()))
        return aggregation.total(sums.values(), batch.wanted)

    while True:
        try:
            fitted = fit(ask)
            for site in sorted(set(sites) - heard):
                if site in forbidding:
                    say(f"{site}: its policy forbids cluster-sums, so it gave none")
                else:
                    say(f"{site}: too few speakers stand behind its sums, so it gave none")
            return fitted
        except _SiteLostError:
            continue
        finally:
            cohort.sidelined = set()


def _masked(cohort: Cohort, spec: RecognitionSpec) -> Ask:
    """It goes on without a site that drops out, since asking again would show more of its sums."""
    sites = cohort.present()

    def ask(batch: QueryBatch, given: Arrays) -> Arrays:
        requests = [
            Envelope(ClusterSumsRequest(site=site, spec=spec, batch=batch), {SHARED: given})
            for site in sites
        ]
        total = masked_sum.total(cohort, requests)
        sites[:] = total.sites
        if not any(sums.any() for sums in total.parts[SHARED].values()):
            raise InputError(
                "Too few sites gave sums for clustering to hide them, because of their "
                "cluster-sums or min-speakers. Give the coordinator some speech of its own, or "
                "choose a method without clusters, such as weighted."
            )
        return total.parts[SHARED]

    return ask


def _fault(batch: QueryBatch, reply: Envelope[ClusterSumsReply]) -> str | None:
    sound = all(p == SHARED and conforms(sums, batch.wanted) for p, sums in reply.parts.items())
    return None if sound else "sums that are misshapen or not finite"
