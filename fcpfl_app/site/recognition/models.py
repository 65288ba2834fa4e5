"""Putting a model together from the parts that were sent and the site's own."""

from collections.abc import Iterator

from fcpfl_app.base.values import Weights
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.recognition import ModelRequest, WholeModelRequest
from fcpfl_app.recognition.own_parts import OwnParts
from fcpfl_app.recognition.personal_store import PersonalStore
from fcpfl_app.site.recognition.data import SiteData


def own_store(request: ModelRequest, data: SiteData) -> OwnParts:
    return OwnParts(data.node.folder_for(request), request.trial)


def personal_store(request: ModelRequest, data: SiteData) -> PersonalStore:
    return PersonalStore(data.node.folder_for(request), request.trial)


def with_own(request: ModelRequest, data: SiteData, parts: Parts) -> Parts:
    if request.own_round is None:
        return parts
    return parts | own_store(request, data).load(request.own_round)


def networks_in(
    request: WholeModelRequest, data: SiteData, parts: Parts
) -> Iterator[tuple[int, Weights]]:
    held = with_own(request, data, parts)
    return ((number, request.layout.join(held, number)) for number in request.networks)
