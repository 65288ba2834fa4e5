"""Recognition's sums under secure aggregation: the clusters' usage, and each round's updates."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from flwr.app import Message

from fcpfl_app.base.errors import RunError
from fcpfl_app.coordinator import masked_sum
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.recognition.model import EVERYONE, FederatedModel, arrays_of
from fcpfl_app.coordinator.recognition.momentum import Momentum
from fcpfl_app.coordinator.recognition.plans import Plan
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.privacy import aggregation
from fcpfl_app.privacy.terms import TOTALS, Term
from fcpfl_app.protocol.messages import POOLED, Envelope, Masking, Parts
from fcpfl_app.protocol.privacy import OfferReply
from fcpfl_app.protocol.recognition import RouteReply, RouteRequest, TrainRequest
from fcpfl_app.recognition.layout import Layout


def summed_usage(cohort: Cohort, plan: Plan, layout: Layout) -> RouteReply:
    requests = [RouteRequest(site=site, spec=plan.spec, layout=layout) for site in cohort.present()]
    sums = masked_sum.total(cohort, list(map(Envelope, requests))).parts[TOTALS]
    if any((values < 0).any() for values in sums.values()):
        raise RunError("The sites' summed memberships are impossible. Masks hide whose are wrong.")
    return RouteReply(
        site=POOLED,
        weights=sums["weights"].tolist(),
        members=[round(count) for count in sums["members"]],
        **{kind: round(sums[kind][0]) for kind in ("stable", "boundary", "unused")},
    )


@dataclass
class _Sum:
    masking: Masking
    layout: list[Term]
    notes: masked_sum.Sealed = field(default_factory=dict)


class MaskedRound:
    """Networks that travel together are one sum. Every site is asked for all, in one order."""

    def __init__(self, setup: Setup, sites: Collection[str]) -> None:
        self._setup, self._cohort = setup, setup.cohort
        self._maskings = masked_sum.maskings(setup.cohort, sites)
        self._sums: dict[int, _Sum] = {}  # by their first network

    def masked(self, request: TrainRequest, parts: Parts) -> TrainRequest:
        if (first := min(request.seeds)) not in self._sums:
            self._sums[first] = _Sum(next(self._maskings), request.terms(parts))
        return request.model_copy(update={"masking": self._sums[first].masking})

    def average(
        self, replies: Iterable[Message], model: FederatedModel, momentum: Momentum
    ) -> float | None:
        """Move `model` on, and give the mean loss. Each site has checked its own update."""
        loss = weight = 0.0
        momentum.begin_round()
        for total in self._totals(replies):
            own = total.parts.pop(TOTALS)
            loss, weight = loss + float(own["loss"][0]), weight + float(own["weight"][0])
            most = sum(self._setup.usage[site].utterances for site in total.sites)
            for part, sums in total.parts.items():
                if not aggregation.weight_of(sums):
                    name = f"cluster {part.number + 1}" if part.owner == "cluster" else "the model"
                    self._cohort.say_once(
                        f"{self._setup.trial}: too few sites trained {name} to hide their updates, "
                        "so it keeps its weights"
                    )
                    continue
                if not aggregation.weighs_at_most(sums, most + 1e-3):
                    raise RunError(
                        "The sites' summed weight is impossible. Masks hide whose it is."
                    )
                average = aggregation.Average(start := model.weights(EVERYONE, part))
                average.add_terms(sums)
                model.held[EVERYONE, part] = arrays_of(
                    momentum.carry(part, start, average.result())
                )
        return loss / weight if weight else None

    def _totals(self, replies: Iterable[Message]) -> Iterator[masked_sum.Total]:
        def open_for(site: str) -> _Sum:
            return next(each for each in self._sums.values() if site not in each.notes)

        def fault(reply: Envelope[OfferReply]) -> str | None:
            return masked_sum.offer_fault(open_for(reply.body.site).masking, reply)

        for reply in self._cohort.read(replies, OfferReply, fault):
            open_for(reply.body.site).notes[reply.body.site] = reply.body.notes
        present = set(self._cohort.names)
        for each in self._sums.values():  # a site that has hung is not waited for again
            notes = {site: notes for site, notes in each.notes.items() if site in present}
            total = masked_sum.finish(self._cohort, each.masking, each.layout, notes)
            present = set(total.sites)
            yield total
