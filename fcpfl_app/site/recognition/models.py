"""Putting a model together from the parts that were sent and the site's own."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.recognition import ModelRequest, WholeModelRequest
from fcpfl_app.recognition.fusion import Networks
from fcpfl_app.recognition.own_parts import OwnParts
from fcpfl_app.site.recognition.data import SiteData


def own_store(request: ModelRequest, data: SiteData) -> OwnParts:
    return OwnParts(data.node.folder_for(request), request.trial)


def with_own(request: ModelRequest, data: SiteData, parts: Parts) -> Parts:
    if request.own_round is None:
        return parts
    return parts | own_store(request, data).load(request.own_round)


def _waiting(request: WholeModelRequest, data: SiteData, part: Part) -> Path:
    name = hashlib.sha256(f"{request.site}/{request.token}".encode()).hexdigest()
    return data.cache.scratch(f"{name}-{part}.safetensors")


def keep_until_last(request: WholeModelRequest, data: SiteData, parts: Parts) -> None:
    """On disk, since each message gets a new process."""
    for part, weights in parts.items():
        write_weights(_waiting(request, data, part), weights)


@contextmanager
def networks_of(request: WholeModelRequest, data: SiteData, parts: Parts) -> Iterator[Networks]:
    """The whole model, once its last message has come."""
    layout, held = request.layout, with_own(request, data, parts)

    def read(part: Part) -> Weights:
        return held.get(part) or read_weights(_waiting(request, data, part))

    try:
        yield lambda number: layout.join({p: read(p) for p in layout.networks[number]}, number)
    finally:
        for part in {part for network in layout.networks for part in network} - set(held):
            _waiting(request, data, part).unlink(missing_ok=True)
