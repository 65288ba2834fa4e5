"""Which of a model's networks travel together, so that no message grows with the clusters."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from fcpfl_app.coordinator import waves
from fcpfl_app.coordinator.recognition.model import EVERYONE, FederatedModel
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.speech.spec import ModelSpec


@dataclass(frozen=True)
class Shipment:
    site: str
    networks: list[int]
    parts: Parts
    last: bool  # for that site


def shipments(
    model: FederatedModel,
    spec: ModelSpec,
    wanted: Mapping[str, Sequence[int]],
    have_own: Collection[str],
) -> Iterator[Shipment]:
    """The networks that each site wants, without the parts that sites in `have_own` hold."""
    networks = model.layout.networks
    fit = waves.IN_FLIGHT_BYTES // (model.network_bytes * max(1, len(wanted)))
    size = 1 if spec.tuning == "full" else max(1, fit)
    for first in range(0, len(networks), size):
        decoded = cache(model.weights)  # once, if all sites get the same
        for site, numbers in wanted.items():
            if sent := [number for number in numbers if first <= number < first + size]:
                parts = {
                    part: model.weights(site, part) if model.sites else decoded(EVERYONE, part)
                    for number in sent
                    for part in networks[number]
                    if part.may_leave or site not in have_own
                }
                yield Shipment(site, sent, parts, sent[-1] == numbers[-1])


def whole_model(
    model: FederatedModel, spec: ModelSpec, sites: Sequence[str], have_own: Collection[str]
) -> Iterator[Shipment]:
    return shipments(model, spec, dict.fromkeys(sites, range(len(model.layout.networks))), have_own)
